package kv

import (
	"container/heap"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/task"
)

// A timer is one message, under its task's id. Every worker follows the stream and fires each timer
// that is due, so none depends on the worker that set it. Firing twice is harmless.

const (
	// reloadTimersEvery is how often a worker reads all timers afresh. That frees the memory of those
	// that were replaced or cancelled long before they were due.
	reloadTimersEvery = 10 * time.Minute
	// maxFiring is how many timers are fired at once.
	maxFiring = 32
	// refireAfter is the delay before a timer that could not be fired is tried again.
	refireAfter = time.Second
	// reviewScanPause is the pause between two searches for review entries that have no timer.
	reviewScanPause = 2 * time.Second
)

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

// RunTimers turns each timer that is due into a decision, until the context ends.
func (s *Store) RunTimers(ctx context.Context) {
	var reviews sync.WaitGroup
	defer reviews.Wait()
	reviews.Go(func() {
		var from uint64
		s.repeat(ctx, reviewScanPause, "cannot search the review queue for tasks without a timer", func() error { return s.fireForOldReviews(ctx, &from) })
	})
	s.repeat(ctx, refireAfter/4, "cannot fire timers", func() error { return s.followTimers(ctx) })
}

// followTimers reads the timers into a heap, keeps it up to date, and fires them. It returns when the
// heap must be built again.
func (s *Store) followTimers(ctx context.Context) error {
	following, stop := context.WithTimeout(ctx, reloadTimersEvery)
	arrivals, ended := make(chan dueTime, bodiesPerFetch), make(chan error, 1)
	var follower sync.WaitGroup
	defer follower.Wait()
	defer stop()
	follower.Go(func() {
		ended <- s.timers.tail(following, func(m *Message) {
			var t task.Timer
			_ = json.Unmarshal(m.Data, &t) // an unreadable timer is due at once, and is then removed
			select {
			case arrivals <- dueTime{t.At.UnixMicro(), m.Sequence}:
			case <-following.Done():
			}
		})
	})

	var pending dueTimes
	// Timers go by the wall clock and Go's do not, so the alarm is never set for more than a second.
	alarm := time.NewTimer(time.Second)
	for {
		select {
		case err := <-ended:
			return err
		case due := <-arrivals:
			heap.Push(&pending, due)
		case <-alarm.C:
			s.fireDue(ctx, &pending)
		}
		wait := time.Second
		if len(pending) > 0 {
			wait = min(wait, time.Until(time.UnixMicro(pending[0].micros)))
		}
		alarm.Reset(wait)
	}
}

// fireDue fires some of the timers that are due. Those that fail go back on the heap.
func (s *Store) fireDue(ctx context.Context, pending *dueTimes) {
	var due []uint64
	for now := time.Now().UnixMicro(); len(due) < maxFiring && len(*pending) > 0 && (*pending)[0].micros < now; {
		due = append(due, heap.Pop(pending).(dueTime).seq)
	}
	errs := make([]error, len(due))
	var group sync.WaitGroup
	for i, seq := range due {
		group.Go(func() { errs[i] = s.fire(ctx, seq) })
	}
	group.Wait()
	var failure error
	for i, err := range errs {
		if err != nil {
			failure = err
			heap.Push(pending, dueTime{time.Now().Add(refireAfter).UnixMicro(), due[i]})
		}
	}
	if failure != nil && clock.Sleep(ctx, refireAfter) == nil {
		s.log.Warn().Err(failure).Msg("cannot fire a timer; trying again")
	}
}

// fire stores the timer's decision and only then removes the timer, so a crash between the two loses
// nothing. Removing by sequence spares a timer that has replaced this one.
func (s *Store) fire(ctx context.Context, seq uint64) error {
	m, err := s.timers.at(ctx, seq)
	if err != nil || m == nil {
		return s.timers.failed("read", err)
	}
	var t task.Timer
	if json.Unmarshal(m.Data, &t) == nil {
		// With the sequence in the message id, a timer that is set again for the same time fires again.
		fired := t.Fired()
		if err := s.decide(ctx, fired, fmt.Sprint(fired.ID, "/", seq)); err != nil {
			return err
		}
	}
	return s.timers.remove(ctx, seq)
}

// fireForOldReviews fires a timer for each task that a worker without timers put in the review queue,
// so that the handler can set the timer that the task needs. It goes on at from, and advances it.
func (s *Store) fireForOldReviews(ctx context.Context, from *uint64) error {
	if m, err := s.Reviews.next(ctx, "*.*.*", *from); err != nil || m == nil {
		return s.Reviews.failed("read", err)
	}
	for m, err := range s.Reviews.read(ctx, "", Range{From: *from, HeadersOnly: true}) {
		if err == nil && m.Header.Get(timerHeader) == "" {
			v := queueEntryOf(Reviews, m).Verdict
			err = errors.Join(s.Decide(ctx, task.Timer{Task: v.Task, Target: v.Target, At: m.Time.UTC()}.Fired()), clock.Sleep(ctx, sweepStep/5))
		}
		if err != nil {
			return err
		}
		*from = m.Sequence + 1
	}
	return nil
}

// dueTime is all that a worker holds of a timer: when it is due, and the sequence of its message.
type dueTime struct {
	micros int64
	seq    uint64
}

// dueTimes is a heap with the earliest time on top.
type dueTimes []dueTime

func (h dueTimes) Len() int           { return len(h) }
func (h dueTimes) Less(i, j int) bool { return h[i].micros < h[j].micros }
func (h dueTimes) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *dueTimes) Push(x any)        { *h = append(*h, x.(dueTime)) }
func (h *dueTimes) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
