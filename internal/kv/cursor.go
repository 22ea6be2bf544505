package kv

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"
)

// NotifyBucket holds one key, which says how far people have been notified.
const NotifyBucket = "writeproof_notify"

const cursorKey = "state"

// NotifyCursor is the value through which workers take turns at notifying people.
type NotifyCursor struct{ bucket *Stream }

// OpenNotifyCursor creates the bucket if it is missing.
func (s *Store) OpenNotifyCursor(ctx context.Context, replicas int) (*NotifyCursor, error) {
	name := s.ns.Name(NotifyBucket)
	bucket := &Stream{name: "KV_" + name, prefix: "$KV." + name + ".", js: s.JS}
	_, err := s.JS.CreateOrUpdateKeyValue(ctx, jetstream.KeyValueConfig{
		Bucket: name, Description: "How far people have been notified", Replicas: replicas, MaxBytes: 1 << 20,
	})
	if err == nil {
		bucket.Stream, err = s.JS.Stream(ctx, bucket.name)
	}
	return &NotifyCursor{bucket}, bucket.failed("set up", err)
}

// Load returns the value and its revision, which is zero if there is none. A value that NATS cannot read is empty.
func (c *NotifyCursor) Load(ctx context.Context) (data []byte, revision uint64, err error) {
	m, err := c.bucket.last(ctx, cursorKey)
	if m == nil || isTombstone(m) {
		return nil, 0, c.bucket.failed("read", err)
	}
	return m.Data, m.Sequence, nil
}

// Save replaces the value at a revision and returns the new revision, or fails with task.ErrConflict.
func (c *NotifyCursor) Save(ctx context.Context, data []byte, revision uint64) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return c.bucket.compareAndSet(ctx, cursorKey, nil, data, revision)
}
