package maintenance

import (
	"container/heap"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/loop"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	// reloadTimersEvery is how often a worker reads all timers afresh. That frees the memory of those
	// that were replaced or cancelled long before they were due.
	reloadTimersEvery = 10 * time.Minute
	// maxFiring is how many timers are fired at once.
	maxFiring = 32
	// refireAfter is the delay before a timer that could not be fired is tried again.
	refireAfter = time.Second
	// oldReviewStep is the pause after each review that has lacked a timer.
	oldReviewStep = 20 * time.Millisecond
)

// timers turns each timer that is due into a decision. Every worker follows all timers, so none depends
// on the worker that set it. Firing twice is harmless.
type timers struct {
	store *kv.Store
	log   zerolog.Logger
	// nextReview is where fireForOldReviews goes on after a failure.
	nextReview uint64
}

// follow reads the timers into a heap, keeps it up to date, and fires them. It returns when the
// heap must be built again.
func (t *timers) follow(ctx context.Context) error {
	following, stop := context.WithTimeout(ctx, reloadTimersEvery)
	arrivals := make(chan dueTime, 2*maxFiring)
	ended := make(chan error, 1)
	var follower sync.WaitGroup
	defer follower.Wait()
	defer stop()
	follower.Go(func() {
		ended <- t.store.FollowTimers(following, func(timer kv.StoredTimer) {
			select {
			case arrivals <- dueTime{timer.At.UnixMicro(), timer.Seq}:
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
			t.fireDue(ctx, &pending)
		}
		wait := time.Second
		if len(pending) > 0 {
			wait = min(wait, time.Until(time.UnixMicro(pending[0].micros)))
		}
		alarm.Reset(wait)
	}
}

// fireDue fires some of the timers that are due. Those that fail go back on the heap.
func (t *timers) fireDue(ctx context.Context, pending *dueTimes) {
	var due []uint64
	now := time.Now().UnixMicro()
	for len(due) < maxFiring && len(*pending) > 0 && (*pending)[0].micros < now {
		due = append(due, heap.Pop(pending).(dueTime).seq)
	}
	errs := make([]error, len(due))
	var group sync.WaitGroup
	for i, seq := range due {
		group.Go(func() { errs[i] = t.fire(ctx, seq) })
	}
	group.Wait()
	var failure error
	for i, err := range errs {
		if err != nil {
			failure = err
			heap.Push(pending, dueTime{time.Now().Add(refireAfter).UnixMicro(), due[i]})
		}
	}
	if failure == nil {
		return
	}
	if err := clock.Sleep(ctx, refireAfter); err == nil {
		t.log.Warn().Err(failure).Msg("cannot fire a timer; trying again")
	}
}

// fire stores the timer's decision and only then removes the timer, so a crash between the two loses nothing.
//
// A damaged timer is due at once, and its task's record says which target's workers must get it. That does no
// harm, since a task whose timer comes early sets the one that it needs.
func (t *timers) fire(ctx context.Context, seq uint64) error {
	timer, err := t.store.TimerAt(ctx, seq)
	if timer == nil {
		return err
	}
	if timer.Damaged {
		recordKey, _ := task.RecordKeyOf(timer.Task)
		owner, err := t.store.Load(ctx, recordKey)
		switch {
		case errors.Is(err, task.ErrMissing) || task.Unreadable(err): // a timer can do nothing for such a task
			return t.store.RemoveTimer(ctx, *timer)
		case err != nil:
			return err
		}
		timer.Target = owner.Target
	}
	if err := t.store.DecideByTimer(ctx, *timer); err != nil {
		return err
	}
	return t.store.RemoveTimer(ctx, *timer)
}

// fireForOldReviews fires a timer for each task that the first release put in the review queue, which set none.
// The handler then sets the timer that the task needs. One whole pass is enough.
func (t *timers) fireForOldReviews(ctx context.Context) error {
	for review, err := range t.store.ReviewsWithoutTimer(ctx, t.nextReview) {
		if err != nil {
			return err
		}
		if err := t.store.Decide(ctx, review.Fired()); err != nil {
			return err
		}
		t.nextReview = review.Seq + 1
		if err := clock.Sleep(ctx, oldReviewStep); err != nil {
			return err
		}
	}
	return loop.ErrDone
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
