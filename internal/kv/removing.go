package kv

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/task"
)

// ValueKind says what a value of the task bucket is.
type ValueKind int

// The kinds of value.
const (
	UnreadableValue ValueKind = iota
	TaskValue
	CancelledKeyValue
	LockValue
	DuplicateListValue
	CallValue
	// Tombstone is what the KV API leaves in place of a value that an operator has deleted.
	Tombstone
	// RemovedValue has been removed before, and NATS has brought it back.
	RemovedValue
)

// Value is one value of the task bucket.
type Value struct {
	Kind ValueKind
	// Name is the record key, or the name of the lock or the list.
	Name     string
	Seq      uint64
	StoredAt time.Time

	Task *task.Task
	Lock task.Lock
	Call task.CallRecord
	// Target is that of a lock which has outlived its task.
	Target string

	key string
}

// RemovalMark is what one removal leaves for the next. The zero value is for the first.
type RemovalMark struct {
	// reached is how far each part of the removals had come.
	reached [removalParts]uint64
	// reconnects is the connection's count, and created when the bucket was.
	reconnects uint64
	created    time.Time
}

// Removal removes values from a stretch of the task bucket, in such a way that they stay removed (see removals.go).
// Each value must be given to Keep, Remove or Skip, in the order of their sequences and with none left out.
type Removal struct {
	// FromStart is true if the stretch must begin at the oldest value, wherever the last one ended.
	FromStart bool

	store *Store
	mark  *RemovalMark
	// parts starts as the stored removals. A part's keys are copied before its first change.
	parts   removals
	changed [removalParts]bool
	// through and at are those of the last value that has been judged.
	through uint64
	at      time.Time
	doomed  []uint64
}

// BeginRemoval reads what has been removed so far. It asks for a new start if NATS may have brought values back, and if
// the bucket is a new one or a part has been lost: a part must list every key that stays, even those passed before.
func (s *Store) BeginRemoval(ctx context.Context, mark *RemovalMark) (*Removal, error) {
	reconnects := s.removalLog.reconnects()
	stored, err := s.removalLog.load(ctx)
	if err != nil {
		return nil, err
	}
	bucket, err := s.Tasks.Describe(ctx)
	if err != nil {
		return nil, err
	}
	fromStart := reconnects != mark.reconnects || !bucket.Created.Equal(mark.created)
	for i, part := range stored {
		fromStart = fromStart || part.Through < mark.reached[i]
	}
	if fromStart {
		*mark = RemovalMark{reconnects: reconnects, created: bucket.Created}
	}
	return &Removal{FromStart: fromStart, store: s, mark: mark, parts: *stored}, nil
}

// Next returns the first value at or after a sequence, or nil.
func (r *Removal) Next(ctx context.Context, from uint64) (*Value, error) {
	tasks := r.store.Tasks
	m, err := tasks.next(ctx, ">", from)
	if m == nil {
		return nil, tasks.failed("read", err)
	}
	v := &Value{key: tasks.key(m.Subject), Seq: m.Sequence, StoredAt: m.Time}
	_, v.Name, _ = strings.Cut(v.key, ".")
	switch {
	case r.parts.covers(v.key, m):
		v.Kind = RemovedValue
	case isTombstone(m):
		v.Kind = Tombstone
	case strings.HasPrefix(v.key, duplicatesPrefix):
		v.Kind = DuplicateListValue
	case strings.HasPrefix(v.key, callPrefix):
		v.Kind = CallValue
		v.Call, _ = callOf(m) // a damaged one stops identical calls until its retention ends
	case strings.HasPrefix(v.key, lockPrefix):
		v.Target = m.Header.Get(targetHeader)
		v.Lock, err = lockOf(m)
		if err == nil {
			v.Kind = LockValue
		}
	case strings.HasPrefix(v.key, taskPrefix):
		v.Task, err = task.Decode(v.Name, m.Sequence, m.Data)
		if _, cancelled := errors.AsType[*task.CancelledKey](err); cancelled {
			v.Kind = CancelledKeyValue
		} else if err == nil {
			v.Kind = TaskValue
		}
	}
	return v, nil
}

// Skip notes that a value has been dealt with. By itself, that is for one that has been replaced.
func (r *Removal) Skip(v *Value) {
	r.through = v.Seq
	r.at = v.StoredAt
}

// Keep notes that a value stays.
func (r *Removal) Keep(v *Value) {
	r.Skip(v)
	hash := hashOf(v.key)
	i, listed := slices.BinarySearch(r.parts[hash.part()].Kept, hash)
	if listed && v.Seq <= r.parts[hash.part()].Through {
		return
	}
	part := r.edit(hash)
	if !listed {
		part.Kept = slices.Insert(part.Kept, i, hash)
	}
}

// Remove notes that a value goes.
func (r *Removal) Remove(v *Value) {
	if v.Kind == RemovedValue {
		r.doomed = append(r.doomed, v.Seq) // the parts say so already
		return
	}
	r.Skip(v)
	r.remove(v.key, v.Seq)
}

// RemoveTask notes that a task goes after all, which has been kept.
func (r *Removal) RemoveTask(t *task.Task) { r.remove(taskPrefix+t.RecordKey(), t.KVRevision) }

// RemoveLock notes that a lock goes after all, which has been kept.
func (r *Removal) RemoveLock(name string, lock task.Lock) { r.remove(lockPrefix+name, lock.KVRevision) }

// Doomed lists the sequences of the values that go.
func (r *Removal) Doomed() []uint64 { return r.doomed }

func (r *Removal) remove(key string, seq uint64) {
	hash := hashOf(key)
	part := r.edit(hash)
	if i, listed := slices.BinarySearch(part.Kept, hash); listed {
		part.Kept = slices.Delete(part.Kept, i, i+1)
	}
	r.doomed = append(r.doomed, seq)
}

// edit returns the part of a key, to be changed and stored.
func (r *Removal) edit(hash keyHash) *removalPart {
	part := &r.parts[hash.part()]
	if !r.changed[hash.part()] {
		part.Kept = slices.Clone(part.Kept)
		r.changed[hash.part()] = true
	}
	return part
}

// CarryOut stores the parts that have changed, and only then deletes. It fails with task.ErrConflict if
// another worker has stored one of them since this removal began, for that one may know of newer values.
func (r *Removal) CarryOut(ctx context.Context) error {
	for i := range r.parts {
		if !r.changed[i] {
			continue
		}
		part := &r.parts[i]
		part.Through = max(part.Through, r.through)
		part.At = clock.Later(part.At, r.at)
		if err := r.store.removalLog.save(ctx, i, part); err != nil {
			return err
		}
	}
	for _, seq := range r.doomed {
		if err := r.store.Tasks.remove(ctx, seq); err != nil {
			return r.store.Tasks.failed("remove from", err)
		}
	}
	for i, part := range r.parts {
		r.mark.reached[i] = part.Through
	}
	return nil
}

// HasRemovals reports whether any Removal has been carried out on this store.
func (s *Store) HasRemovals(ctx context.Context) (bool, error) {
	state, err := s.removals.State(ctx)
	return state.Msgs > 0, err
}

// RemoveRevision deletes one revision of a task's record. After a crash, the one that it replaced may come back.
func (s *Store) RemoveRevision(ctx context.Context, t *task.Task) error {
	return s.Tasks.failed("remove from", s.Tasks.remove(ctx, t.KVRevision))
}

// HasRevision reports whether a task's record is still the one that it was loaded from.
func (s *Store) HasRevision(ctx context.Context, t *task.Task) (bool, error) {
	m, err := s.Tasks.at(ctx, t.KVRevision)
	return m != nil, s.Tasks.failed("read", err)
}
