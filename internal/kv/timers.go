package kv

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// StoredTimer is a timer and the sequence of its message. A task has at most one, under its id.
type StoredTimer struct {
	task.Timer
	Seq uint64
	// Damaged is true if the value cannot be read. Then the timer has only its Task, which is the key.
	Damaged bool
}

func (s *Store) timerOf(m *Message) StoredTimer {
	id := s.timers.key(m.Subject)
	stored := StoredTimer{Seq: m.Sequence}
	err := json.Unmarshal(m.Data, &stored.Timer)
	if err != nil || stored.Task != id || !wire.ValidName(stored.Target) {
		stored.Timer = task.Timer{Task: id}
		stored.Damaged = true
	}
	return stored
}

// SetTimer stores a task's timer, in place of any that it has.
func (s *Store) SetTimer(ctx context.Context, t task.Timer) error {
	data, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return s.timers.put(ctx, t.Task, nil, data)
}

// ClearTimer removes a task's timer, if it has one.
func (s *Store) ClearTimer(ctx context.Context, taskID string) error {
	return s.timers.removeKey(ctx, taskID)
}

// FollowTimers calls take for every timer that is stored, now or later. When it returns, the caller
// must forget them all and follow them again.
func (s *Store) FollowTimers(ctx context.Context, take func(StoredTimer)) error {
	return s.timers.tail(ctx, func(m *Message) { take(s.timerOf(m)) })
}

// TimerAt returns the timer with a sequence, or nil if it has been replaced or removed.
func (s *Store) TimerAt(ctx context.Context, seq uint64) (*StoredTimer, error) {
	m, err := s.timers.at(ctx, seq)
	if m == nil {
		return nil, s.timers.failed("read", err)
	}
	return new(s.timerOf(m)), nil
}

// DecideByTimer stores the decision of a timer that is due. Workers that do so at the same moment store it once.
func (s *Store) DecideByTimer(ctx context.Context, t StoredTimer) error {
	// With the sequence in the message id, a timer that is set again for the same time fires again.
	fired := t.Fired()
	return s.decide(ctx, fired, fmt.Sprint(fired.ID, "/", t.Seq))
}

// RemoveTimer spares a timer that has replaced this one.
func (s *Store) RemoveTimer(ctx context.Context, t StoredTimer) error {
	return s.timers.failed("remove from", s.timers.remove(ctx, t.Seq))
}

// ReviewsWithoutTimer yields a timer that is due for each entry of the review queue, from a sequence on, that
// the first release stored. Its Seq is that of the entry.
func (s *Store) ReviewsWithoutTimer(ctx context.Context, from uint64) iter.Seq2[StoredTimer, error] {
	return convert(s.Reviews.read(ctx, "", Range{From: from, HeadersOnly: true}), func(m *Message) (StoredTimer, bool) {
		v := queueEntryOf(Reviews, m).Verdict
		timer := task.Timer{Task: v.Task, Target: v.Target, At: m.Time.UTC()}
		return StoredTimer{Timer: timer, Seq: m.Sequence}, m.Header.Get(timerHeader) == ""
	})
}
