package handler

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

// Bounds on how long a recheck is put off at a time while its target is held.
const (
	shortestHeldPause = 15 * time.Second
	longestHeldPause  = time.Hour
)

// onTimer handles a task's timer. The timer's message never changes a record. It can only lead to a
// decision that ends a parked task, or wakes a suspended one.
func (w *work) onTimer(ctx context.Context, t *task.Task) error {
	switch {
	case t.Status.Final():
		return nil
	case t.Suspended() && !t.Expiry().IsZero() && t.Intent.ExpiredAt(w.Now()):
		return w.wake(ctx, t, "the intent has expired")
	case t.Suspended():
		return w.setTimer(ctx, t, t.Expiry()) // it was fired by a clock that is ahead of ours
	case t.Status.Active():
		return nil
	}

	ending := *t
	action, err := w.execute(ctx, &ending, strategies.TimerFired{})
	switch delayed, isDelayed := action.(strategies.WaitUntil); {
	case err != nil:
		return err
	case ending.Status.Final():
		return w.Outbox.Decide(ctx, ending.Conclusion())
	case isDelayed:
		// The longer a task has waited, the less often it asks whether its target is still held.
		pause := max(min(w.plan.Recheck.After, shortestHeldPause), min(w.Now().Sub(t.UpdatedAt)/8, longestHeldPause))
		return w.setTimer(ctx, t, clock.Later(delayed.At, w.Now().Add(pause)))
	}
	return w.setNextTimer(ctx, t)
}

// unboundPause is how long the timer of a task in review is put off by a worker that lacks its operation.
const unboundPause = time.Minute

// setNextTimer sets the timer that a parked task needs, if any.
func (w *work) setNextTimer(ctx context.Context, t *task.Task) error {
	w.bindTask(t)
	if waited := w.Now().Sub(t.UpdatedAt); w.binding.Operation == nil && t.Status == wire.NeedsReview && waited < 24*time.Hour {
		return w.setTimer(ctx, t, w.Now().Add(max(waited, unboundPause)))
	}
	return w.setTimer(ctx, t, strategies.NextTimer(t, w.plan, w.Now()))
}

// setTimer does nothing if at is zero.
func (h *Handler) setTimer(ctx context.Context, t *task.Task, at time.Time) error {
	if at.IsZero() {
		return nil
	}
	return h.Store.SetTimer(ctx, task.Timer{Task: t.ID, Target: t.Target, At: at, Revision: t.Revision})
}
