package handler

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Intents are delivered in any order, so an ordered one cannot simply append itself to its line. Its
// worker first reads the target's stored intents up to it, by sequence, and appends each ordered one to
// its line, one after another. Every worker appends the same entries in the same order, and an entry that
// is there already keeps its position. So the lines come out right without a leader.
//
// An intent whose operation was unknown has left the queue without a place: it is a dead letter, or waits for
// a dependency. Once the operation is there, such "unbound" tasks are placed in the same pass, by the
// sequences of their intents.

// Order is what one worker knows about the order of one target's intents.
type Order struct {
	// IsOrdered reports whether an operation is ordered under the profile in force.
	IsOrdered func(operation string) bool

	// profileChanged is set until the next pass, which then starts from the beginning.
	profileChanged atomic.Bool
	// catchUps counts the calls of promoteReleased that have begun.
	catchUps atomic.Uint64

	mu sync.Mutex
	// caughtUp is the number of the latest such call that has succeeded.
	caughtUp uint64
	progress
}

// progress is how far a worker has come with filling the lines.
type progress struct {
	// Every intent before next is in its line. The last of them was stored at storedAt.
	next     uint64
	storedAt time.Time
	// unplaced holds the ids of the unbound tasks that have yet to be looked at, in the order of their intents.
	// It has the dead letters up to the position lettersRead in their queue, and the others if dependentsRead is true.
	unplaced       []string
	lettersRead    uint64
	dependentsRead bool
}

// ProfileChanged must be called when other operations may have become ordered.
func (o *Order) ProfileChanged() { o.profileChanged.Store(true) }

// applies is false for a nil Order, which is that of a target without a profile.
func (o *Order) applies(operation string) bool { return o != nil && o.IsOrdered(operation) }

// fillLines gives every ordered task of the target its place, up to and including this one.
func (h *Handler) fillLines(ctx context.Context, last *task.Task) error {
	arrived := h.Order.catchUps.Load()
	for {
		done, err := h.placeNext(ctx, last, arrived)
		if done || err != nil {
			return err
		}
	}
}

// placeNext is one step of fillLines. It holds the mutex for a single intent, because a task that has overtaken
// a backlog has all of that to go through, and the tasks at the backlog's head must not wait for it.
func (h *Handler) placeNext(ctx context.Context, last *task.Task, arrived uint64) (done bool, err error) {
	o := h.Order
	o.mu.Lock()
	defer o.mu.Unlock()

	streamReplaced := last.IntentSeq < o.next && last.IntentStoredAt().After(o.storedAt) // its sequences have started again
	profileChanged := o.profileChanged.Swap(false)
	if streamReplaced || profileChanged {
		o.progress = progress{}
	}
	if last.IntentSeq < o.next {
		return true, nil
	}
	m, err := h.Backlog.NextIntent(ctx, last.Target, o.next)
	if err != nil {
		return false, err
	}
	if m == nil || m.Seq > last.IntentSeq {
		// Its own intent has left the queue: it has waited for dependencies, or for a person.
		m = &task.Message{Seq: last.IntentSeq, StoredAt: last.IntentStoredAt()}
	}
	if err := h.placeUnbound(ctx, last.Target, m.Seq, arrived); err != nil {
		return false, err
	}
	if m.Intent != nil && wire.ValidName(m.Agent) && o.applies(m.Intent.Operation) {
		if err := h.placeIntent(ctx, h.taskOfIntent(m), arrived); err != nil {
			return false, err
		}
	}
	o.next, o.storedAt = m.Seq+1, m.StoredAt
	return m.Seq == last.IntentSeq, nil
}

// placeIntent appends a task that has not started to its line or, if it has to wait for dependencies, to their
// ordered dependents. Arrived is the number of catch-ups that had begun when the caller's intent was delivered.
func (h *Handler) placeIntent(ctx context.Context, t *task.Task, arrived uint64) error {
	// The entries come before the look at the dependencies. One that is confirmed in between then finds them.
	for _, key := range t.OpenDependencies() {
		if err := h.Store.AddWaiter(ctx, t.EntryIn(t.OrderedDependentsOf(key))); err != nil {
			return err
		}
	}
	line, err := h.lineOf(ctx, t, nil)
	if err != nil {
		return err
	}
	if line.IsZero() {
		return h.noteAwaitedKeys(ctx, t)
	}
	if err := h.catchUp(ctx, t.Target, arrived); err != nil {
		return err
	}
	return h.appendToLine(ctx, t, line)
}

// catchUp puts the tasks whose dependencies have been confirmed in their lines. One call serves every
// intent that had been delivered when it began.
func (h *Handler) catchUp(ctx context.Context, target string, arrived uint64) error {
	o := h.Order
	if o.caughtUp > arrived {
		return nil
	}
	number := o.catchUps.Add(1)
	if err := h.promoteReleased(ctx, target); err != nil {
		return err
	}
	o.caughtUp = number
	return nil
}
