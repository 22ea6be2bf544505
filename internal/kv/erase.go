package kv

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// A stored message cannot be changed, so an erased task's verdicts are deleted. But the check for lost records
// and a repair go by verdicts, and a subscriber must not get a task's final verdict twice. So the erased verdict
// takes their place as a repeat, on a subject of its own: with wire.ErasedToken in place of its status.

// PublishErased stores the verdict of an erased task, once. Its record must be stored first.
func (s *Store) PublishErased(ctx context.Context, t *task.Task) error {
	v := t.Verdict()
	if err := s.replaceIfUnread(ctx, v); err != nil {
		return err
	}
	v.Repeat = true
	if err := s.pushOutRepeats(ctx, v); err != nil {
		return err
	}
	return s.publishErased(ctx, v, 0)
}

// pushOutRepeats stores the answers to a key's repeats again, erased, if they fill their subject. NATS has then
// dropped older ones with no mark in its files, and those would come back after a crash if the subject had room.
func (s *Store) pushOutRepeats(ctx context.Context, erased wire.Verdict) error {
	key := joinKey(erased.Agent, erased.Target, wire.RepeatToken, erased.Task)
	last, err := s.Verdicts.last(ctx, key)
	if last == nil {
		return s.Verdicts.failed("read", err)
	}
	var answers []wire.Verdict
	for stored, err := range convert(s.Verdicts.read(ctx, key, Range{}), s.storedVerdictOf) {
		if err != nil {
			return err
		}
		answer, _ := stored.Decode() // one that is damaged takes up a place all the same
		answers = append(answers, answer)
	}
	if len(answers) < maxAnswers {
		return nil
	}
	for _, answer := range answers {
		if answer.Erased {
			continue
		}
		erased.IntentSeq = answer.IntentSeq
		data, err := Encode(erased)
		if err != nil {
			return err
		}
		if err := s.Verdicts.put(ctx, key, nil, data); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) publishErased(ctx context.Context, v wire.Verdict, expect uint64) error {
	data, err := Encode(v)
	if err != nil {
		return err
	}
	_, err = s.Verdicts.compareAndSet(ctx, verdictKey(v), withRevision(v.Revision), data, expect)
	if errors.Is(err, task.ErrConflict) {
		return nil
	}
	return err
}

// replaceIfUnread stores the erased verdict after the final one, if a subscriber may have yet to get that.
// Others then get the task twice, as after any redelivery, which is better than one that never gets it.
func (s *Store) replaceIfUnread(ctx context.Context, v wire.Verdict) error {
	final, err := s.Verdicts.last(ctx, verdictKey(v))
	if final == nil || final.Header.Get(whoseHeader) == "" {
		return s.Verdicts.failed("read", err)
	}
	unread := false
	consumers := s.Verdicts.ListConsumers(ctx)
	for c := range consumers.Info() {
		isBehind := c.AckFloor.Stream < final.Sequence && (c.NumPending > 0 || c.NumAckPending > 0)
		unread = unread || c.Config.Durable != "" && isBehind
	}
	if err := consumers.Err(); err != nil || !unread {
		return s.Verdicts.failed("list the subscribers of", err)
	}
	return s.publishErased(ctx, v, final.Sequence)
}

// RemoveFootprint deletes a footprint's messages, apart from its intents.
func (s *Store) RemoveFootprint(ctx context.Context, f Footprint) error {
	// The verdicts go first, since the dead letter of an invalid intent may be all that leads to its verdict.
	if err := s.Verdicts.removeAll(ctx, f.Verdicts); err != nil {
		return err
	}
	return errors.Join(s.Reviews.removeAll(ctx, f.Reviews), s.DeadLetters.removeAll(ctx, f.DeadLetters))
}

func (st *Stream) removeAll(ctx context.Context, seqs []uint64) error {
	for _, seq := range seqs {
		if err := st.remove(ctx, seq); err != nil {
			return st.failed("remove from", err)
		}
	}
	return nil
}

// RemoveResponse deletes the response that is kept for a task, if there is one.
func (s *Store) RemoveResponse(ctx context.Context, t *task.Task) error {
	stream, err := s.JS.Stream(ctx, responseStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	if err == nil {
		err = stream.Purge(ctx, jetstream.WithPurgeSubject(responsePrefix+joinKey(t.Agent, t.RecordKey())))
	}
	return responsesFailed(err)
}

// ForgetResource takes the id of a task's resource out of the task's lock. The next create then waits out
// the lookup's lag, as it does after one whose id never became known.
func (s *Store) ForgetResource(ctx context.Context, t *task.Task) error {
	if t.Lock == "" || t.Resource.ID == "" {
		return nil
	}
	m, err := s.Tasks.last(ctx, lockPrefix+t.Lock)
	if err != nil {
		return s.Tasks.failed("read", err)
	}
	lock, err := lockOf(m)
	if err != nil {
		return fmt.Errorf("key %s of the task bucket: %w", lockPrefix+t.Lock, err)
	}
	if lock.Made.ID != t.Resource.ID {
		return nil
	}
	lock.Made.ID = ""
	if target := m.Header.Get(targetHeader); target != "" {
		return s.SaveFreeLock(ctx, t.Lock, target, lock)
	}
	return s.SaveLock(ctx, t.Lock, &lock)
}
