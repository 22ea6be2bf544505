package kv

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/writeproof/writeproof/internal/task"
)

// sweepLength is how many values the janitor judges before it stores what it has decided.
const sweepLength = 2000

// pass goes through the values that are older than the retention.
func (j *janitor) pass(ctx context.Context, retention time.Duration) error {
	w := walk{retention: retention, began: time.Now(), search: returnSearch{Store: j.Store}}
	for !w.ended {
		err := j.sweepOn(ctx, &w)
		if errors.Is(err, task.ErrConflict) {
			return nil // another janitor is at work
		} else if err != nil {
			return err
		}
	}
	return nil
}

// walk is how far a pass has come.
type walk struct {
	retention time.Duration
	began     time.Time
	// next is the sequence to go on at. It is 0 at the start, which is the janitor's cursor.
	next uint64
	// again is the first value that the next pass must come back to, or 0.
	again uint64
	ended bool

	search returnSearch
}

// sweepOn judges the next stretch of values, and removes those that nothing needs.
func (j *janitor) sweepOn(ctx context.Context, w *walk) error {
	if err := j.beginSweep(ctx, w); err != nil {
		return err
	}
	if err := j.judgeStretch(ctx, w); err != nil {
		return err
	}
	returned, err := w.search.finish(ctx)
	if err != nil {
		return err
	}
	for _, t := range returned {
		if err := j.forgetReturned(ctx, t); err != nil {
			return err
		}
		j.sweep.remove(taskPrefix+t.RecordKey(), t.KVRevision)
		w.again = 1 // its lock, which has been passed, is free now
	}
	if err := j.sweep.carryOut(ctx, j.Tasks); err != nil {
		for _, seq := range j.sweep.doomed {
			j.cursor = min(j.cursor, seq) // a lock goes with its task, and may be behind the cursor
		}
		return err
	}
	j.cursor = cmp.Or(w.again, w.next)
	for i, part := range j.sweep.parts {
		j.reached[i] = part.Through
	}
	return nil
}

// beginSweep reads the removals. It goes back to the oldest value if NATS may have brought some back, and if
// the bucket is a new one or a part has been lost: a part must list every key that stays, even those passed before.
func (j *janitor) beginSweep(ctx context.Context, w *walk) error {
	reconnects := j.removalLog.reconnects()
	stored, err := j.removalLog.load(ctx)
	if err != nil {
		return err
	}
	bucket, err := j.Tasks.Describe(ctx)
	if err != nil {
		return err
	}
	afresh := reconnects != j.reconnects || !bucket.Created.Equal(j.created)
	for i, part := range stored {
		afresh = afresh || part.Through < j.reached[i]
	}
	if afresh {
		j.cursor, j.reached = 0, [removalParts]uint64{}
		j.reconnects, j.created = reconnects, bucket.Created
		w.next, w.again = 0, 0
	}
	w.next = cmp.Or(w.next, j.cursor)
	j.sweep = sweep{parts: *stored}
	return nil
}

// judgeStretch notes in the sweep what becomes of each of the next values.
func (j *janitor) judgeStretch(ctx context.Context, w *walk) error {
	for range sweepLength {
		m, err := j.Tasks.next(ctx, ">", w.next)
		if m == nil {
			w.ended = true
			return j.Tasks.failed("read", err)
		}
		key := j.Tasks.key(m.Subject)
		if j.sweep.parts.covers(key, m) {
			j.sweep.doomed = append(j.sweep.doomed, m.Sequence)
			w.next = m.Sequence + 1
			continue
		}
		fate, err := j.judge(ctx, key, m, w)
		switch {
		case errors.Is(err, errNotYet) || errors.Is(err, task.ErrConflict):
			w.ended = true
			return nil
		case err != nil:
			return err
		case fate == goes:
			j.sweep.remove(key, m.Sequence)
		case fate == staysForNow:
			w.again = cmp.Or(w.again, m.Sequence)
			j.sweep.keep(key, m.Sequence)
		case fate == stays:
			j.sweep.keep(key, m.Sequence)
		}
		j.sweep.through, j.sweep.at = m.Sequence, m.Time
		w.next = m.Sequence + 1
	}
	return nil
}

// sweep is what the janitor has decided about a stretch of the task bucket, and has not yet carried out.
type sweep struct {
	// parts starts as the stored removals. A part's keys are copied before its first change.
	parts   removals
	changed [removalParts]bool
	// through and at are those of the last value that has been judged.
	through uint64
	at      time.Time
	// doomed holds the sequences of the values to delete.
	doomed []uint64
}

// edit returns the part of a key, to be changed and stored.
func (s *sweep) edit(hash keyHash) *removalPart {
	part := &s.parts[hash.part()]
	if !s.changed[hash.part()] {
		part.Kept = slices.Clone(part.Kept)
		s.changed[hash.part()] = true
	}
	return part
}

// keep notes that a key's value at a sequence stays.
func (s *sweep) keep(key string, seq uint64) {
	hash := hashOf(key)
	i, listed := slices.BinarySearch(s.parts[hash.part()].Kept, hash)
	if listed && seq <= s.parts[hash.part()].Through {
		return
	}
	part := s.edit(hash)
	if !listed {
		part.Kept = slices.Insert(part.Kept, i, hash)
	}
}

// remove notes that a key goes, with its value at a sequence that the sweep has reached.
func (s *sweep) remove(key string, seq uint64) {
	hash := hashOf(key)
	part := s.edit(hash)
	if i, listed := slices.BinarySearch(part.Kept, hash); listed {
		part.Kept = slices.Delete(part.Kept, i, i+1)
	}
	s.doomed = append(s.doomed, seq)
}

// carryOut stores the parts that have changed, and only then deletes. It fails with task.ErrConflict if
// another janitor has stored one of them since this sweep began, for that one may know of newer values.
func (s *sweep) carryOut(ctx context.Context, tasks *Stream) error {
	for i := range s.parts {
		if !s.changed[i] {
			continue
		}
		part := &s.parts[i]
		part.Through = max(part.Through, s.through)
		if s.at.After(part.At) {
			part.At = s.at
		}
		if err := tasks.removals.save(ctx, i, part); err != nil {
			return err
		}
	}
	for _, seq := range s.doomed {
		if err := tasks.remove(ctx, seq); err != nil {
			return tasks.failed("remove from", err)
		}
	}
	return nil
}
