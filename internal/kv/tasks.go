package kv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/internal/limit"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	taskPrefix = "t."
	lockPrefix = "l."
	// targetHeader names the target of a lock that has outlived its task.
	targetHeader = "Writeproof-Target"
)

// Load reads the task under a record key. It fails with task.ErrMissing only if there certainly is none.
func (s *Store) Load(ctx context.Context, slot string) (*task.Task, error) {
	m, err := s.Tasks.last(ctx, taskPrefix+slot)
	if err == nil && m != nil {
		err = limit.Reserve(ctx, m.Data)
	}
	return taskOf(slot, m, err)
}

// taskOf makes a task of the result of a read.
func taskOf(slot string, m *Message, err error) (*task.Task, error) {
	switch {
	case err != nil:
		return nil, fmt.Errorf("read a task from bucket %s: %w", TaskBucket, err)
	case m == nil || isTombstone(m):
		return nil, task.ErrMissing
	}
	return task.Decode(slot, m.Sequence, m.Data)
}

// Save stores a task if its record is still the one that it was loaded from.
func (s *Store) Save(ctx context.Context, t *task.Task) error {
	if t.KVRevision == 0 {
		if err := s.awaitCheck(ctx); err != nil {
			return err
		}
	}
	data, err := t.Encode()
	if err != nil {
		return err
	}
	header := withUser(withRevision(t.Revision), t.Intent.User)
	if refusedAtOnce(t) {
		s.uncharged.mark(header, t.Agent, data)
	}
	return s.saveValue(ctx, taskPrefix+t.RecordKey(), header, data, &t.KVRevision)
}

// LoadLock reads a lock. One that is not stored names no task.
func (s *Store) LoadLock(ctx context.Context, name string) (task.Lock, error) {
	m, err := s.Tasks.last(ctx, lockPrefix+name)
	if err != nil {
		return task.Lock{}, fmt.Errorf("read a lock from bucket %s: %w", TaskBucket, err)
	}
	return lockOf(m)
}

func lockOf(m *Message) (lock task.Lock, err error) {
	if m != nil && !isTombstone(m) {
		lock.KVRevision = m.Sequence
		err = task.Unmarshal(m.Data, m.Sequence, &lock, &lock.Format)
	}
	return lock, err
}

// SaveLock stores a lock if it is still the one that was loaded.
func (s *Store) SaveLock(ctx context.Context, name string, lock *task.Lock) error {
	return s.saveLock(ctx, name, nil, lock)
}

// SaveFreeLock is SaveLock for a lock that has outlived its task, and so has no record to name its target.
func (s *Store) SaveFreeLock(ctx context.Context, name, target string, lock task.Lock) error {
	return s.saveLock(ctx, name, nats.Header{targetHeader: {target}}, &lock)
}

func (s *Store) saveLock(ctx context.Context, name string, header nats.Header, lock *task.Lock) error {
	lock.Format = task.Format
	data, err := json.Marshal(lock)
	if err != nil {
		return err
	}
	return s.saveValue(ctx, lockPrefix+name, header, data, &lock.KVRevision)
}

// saveValue replaces the value whose sequence is in revision, and puts the new sequence there.
func (s *Store) saveValue(ctx context.Context, key string, header nats.Header, data []byte, revision *uint64) error {
	seq, err := s.Tasks.compareAndSet(ctx, key, header, data, *revision)
	if err == nil {
		*revision = seq
	}
	return err
}

// Entry is one task's record, which may be unreadable.
type Entry struct {
	Slot     string
	Stored   uint64
	StoredAt time.Time
	// Task is nil if Err says why the record cannot be read.
	Task *task.Task
	Err  error
}

// entryOf reads a stored message, and reports false if it is no task's record.
func (s *Store) entryOf(m *Message) (Entry, bool) {
	e := Entry{Stored: m.Sequence, StoredAt: m.Time}
	var isTask bool
	e.Slot, isTask = strings.CutPrefix(s.Tasks.key(m.Subject), taskPrefix)
	if !isTask || isTombstone(m) {
		return e, false
	}
	e.Task, e.Err = task.Decode(e.Slot, m.Sequence, m.Data)
	return e, !errors.Is(e.Err, task.ErrMissing) // a cancelled key has no task
}

// Records yields a range of the task records, the one that changed longest ago first. A task that
// changes meanwhile may come twice.
func (s *Store) Records(ctx context.Context, r Range) iter.Seq2[Entry, error] {
	return convert(s.Tasks.read(ctx, "", r), s.entryOf)
}
