package kv

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/groupcommit"
)

// Stream is one of the store's streams or buckets. Its methods take keys: a key is what follows the
// stream's prefix in a subject, and may have wildcards wherever it is used to read.
type Stream struct {
	jetstream.Stream
	name, prefix string
	js           jetstream.JetStream
	// group is nil if each write goes alone.
	group *groupcommit.Writer
	// unreadable maps a key to the sequence of its value, if NATS seems unable to read that.
	unreadable sync.Map
	// These keep what was deleted from coming back after a crash: removals in the task bucket, and rollsUp elsewhere.
	removals *removalLog
	rollsUp  bool
	tally    tally
}

func (st *Stream) subject(key string) string { return st.prefix + key }

func (st *Stream) key(subject string) string { return strings.TrimPrefix(subject, st.prefix) }

func (st *Stream) isTaskBucket() bool { return st.removals != nil }

// exists is false only for an auxiliary stream in a store that was opened before a worker made it.
func (st *Stream) exists() bool { return st.Stream != nil }

// last returns the last message under a key, or nil if there is none.
func (st *Stream) last(ctx context.Context, key string) (*Message, error) {
	m, removed, err := st.lastOrRemoved(ctx, key)
	if removed {
		return nil, nil
	}
	return m, err
}

// lastOrRemoved is last, but also gives a value that has been removed and that NATS still has.
func (st *Stream) lastOrRemoved(ctx context.Context, key string) (m *Message, removed bool, err error) {
	m, err = st.lastInNATS(ctx, key)
	if err == nil {
		removed, err = st.isRemoved(ctx, m)
	}
	if err != nil {
		return nil, false, err
	}
	return m, removed, nil
}

func (st *Stream) lastInNATS(ctx context.Context, key string) (*Message, error) {
	if !st.exists() {
		return nil, ErrNotSetUp
	}
	if m, err := orNil(st.GetLastMsgForSubject(ctx, st.subject(key))); m != nil || err != nil {
		return m, err
	}
	return st.standIn(ctx, key)
}

// next returns the first message under a key at or after a sequence, or nil if there is none.
func (st *Stream) next(ctx context.Context, key string, from uint64) (*Message, error) {
	if !st.exists() {
		return nil, ErrNotSetUp
	}
	return orNil(st.GetMsg(ctx, max(from, 1), jetstream.WithGetMsgSubject(st.subject(key))))
}

// at returns the message with a sequence, or nil if it is gone.
func (st *Stream) at(ctx context.Context, seq uint64) (*Message, error) {
	return orNil(st.GetMsg(ctx, seq))
}

// remove deletes one message, if it is still there. On a stream that keeps one message per key this
// is a compare-and-delete. In the task bucket, removing a value that has replaced another is for the janitor.
func (st *Stream) remove(ctx context.Context, seq uint64) error {
	err := st.DeleteMsg(ctx, seq)
	if err == nil {
		st.tally.keys.Add(-1)
		return nil
	}
	if m, readErr := st.at(ctx, seq); readErr == nil && m == nil {
		return nil
	}
	return err
}

// removeKey deletes the message that a key holds now, if any.
func (st *Stream) removeKey(ctx context.Context, key string) error {
	m, err := st.last(ctx, key)
	if err == nil && m != nil {
		err = st.remove(ctx, m.Sequence)
	}
	return st.failed("remove from", err)
}

// write stores a message and returns its sequence. The message may be sent twice, so a conflict may be
// one with itself.
func (st *Stream) write(ctx context.Context, m *nats.Msg) (uint64, error) {
	if st.group == nil {
		return st.publish(ctx, m)
	}
	return st.group.Write(ctx, m)
}

func (st *Stream) publish(ctx context.Context, m *nats.Msg) (uint64, error) {
	ack, err := st.js.PublishMsg(ctx, m)
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// put stores a message without a condition. It may be stored twice, unless it has a Nats-Msg-Id.
func (st *Stream) put(ctx context.Context, key string, header nats.Header, data []byte) error {
	m := &nats.Msg{Subject: st.subject(key), Header: nats.Header{}, Data: data}
	maps.Copy(m.Header, header)
	st.rollUp(m)
	_, err := st.write(ctx, m)
	return st.failed("write to", err)
}

// fresh returns a new handle, whose CachedInfo is current. Calling Info on the shared handle would
// change it, which is not safe for concurrent use.
func (st *Stream) fresh(ctx context.Context) (jetstream.Stream, error) {
	handle, err := st.js.Stream(ctx, st.name)
	return handle, st.failed("read", err)
}

// listSubjects is Describe with a count for each subject that a key matches.
func (st *Stream) listSubjects(ctx context.Context, key string) (*jetstream.StreamInfo, error) {
	handle, err := st.fresh(ctx)
	if err != nil {
		return nil, err
	}
	info, err := handle.Info(ctx, jetstream.WithSubjectFilter(st.subject(key)))
	return info, st.failed("read", err)
}

// Describe asks the server for the stream's settings and state.
func (st *Stream) Describe(ctx context.Context) (*jetstream.StreamInfo, error) {
	handle, err := st.fresh(ctx)
	if err != nil {
		return nil, err
	}
	return handle.CachedInfo(), nil
}

// State asks the server how many messages the stream holds, and under which sequences.
func (st *Stream) State(ctx context.Context) (jetstream.StreamState, error) {
	handle, err := st.fresh(ctx)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	return handle.CachedInfo().State, nil
}

// failed adds the stream's name to an error, which may be nil.
func (st *Stream) failed(verb string, err error) error {
	if err == nil {
		return nil
	}
	if bucket, ok := strings.CutPrefix(st.name, "KV_"); ok {
		return fmt.Errorf("%s bucket %s: %w", verb, bucket, err)
	}
	return fmt.Errorf("%s stream %s: %w", verb, st.name, err)
}

// Message is a stored message.
type Message = jetstream.RawStreamMsg

func orNil(m *Message, err error) (*Message, error) {
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return m, err
}
