package maintenance

import (
	"context"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// Earlier releases kept no record of what they removed, so their stores can hold tasks that came back
// after a crash (see kv/removals.go). Such a task looks open, and has not changed for longer than the retention.
// What tells it from a task that is open is that nothing leads to it. An open task always has a stored intent
// or decision that drives it, a timer, a place in a wait list, or an entry in a queue for people, and it
// enters the next of those before it leaves the last.

// firstFormatThatStaysRemoved is that of the first release that recorded its removals.
const firstFormatThatStaysRemoved = 3

// MayHaveReturned reports whether a record that has outlived the retention could be an old revision of a
// task that has been removed.
func MayHaveReturned(t *task.Task) bool {
	return t != nil && t.Format < firstFormatThatStaysRemoved && !t.Status.Final()
}

// Returned lists the tasks that an earlier release had removed, and that have come back.
func Returned(ctx context.Context, store *kv.Store) ([]*task.Task, error) {
	retention, err := store.Retention(ctx)
	if err != nil {
		return nil, err
	}
	search := returnSearch{store: store}
	for e, err := range store.Records(ctx, kv.Range{}) {
		if err != nil {
			return nil, err
		}
		if time.Since(e.StoredAt) < retention {
			break
		}
		if err := search.consider(ctx, e.Task); err != nil {
			return nil, err
		}
	}
	return search.finish(ctx)
}

// returnSearch picks the tasks that nothing leads to. It looks in the order in which a task moves on, so it
// cannot miss one that moves meanwhile without a change to its record.
type returnSearch struct {
	store    *kv.Store
	suspects []*task.Task
	// decided holds the ids of the tasks that have had a stored decision, and waiting those that have had a
	// timer or a place in a wait list.
	decided, waiting map[string]bool
}

// consider takes a record that has outlived the retention. It may be nil.
func (r *returnSearch) consider(ctx context.Context, t *task.Task) error {
	if !MayHaveReturned(t) || r.named(t) {
		return nil
	}
	if driven, err := r.store.Holds(ctx, t.Driver); err != nil || driven {
		return err
	}
	// An entry from an earlier wait does not count, since it may have come back too.
	if queued, err := r.store.QueuedForPerson(ctx, t); err != nil || queued {
		return err
	}
	r.suspects = append(r.suspects, t)
	return nil
}

// named reports whether a message that was read leads to the task. One that waits for a person may leave
// its timer behind when it ends, so that shows nothing.
func (r *returnSearch) named(t *task.Task) bool {
	return r.decided[t.ID] || r.waiting[t.ID] && !t.Parked()
}

// finish returns the tasks that have come back, of those that were considered since it was last called.
func (r *returnSearch) finish(ctx context.Context) (returned []*task.Task, err error) {
	suspects := r.suspects
	r.suspects = nil
	if len(suspects) == 0 {
		return nil, nil
	}
	if err := r.readNames(ctx); err != nil {
		return nil, err
	}
	for _, t := range slices.DeleteFunc(suspects, r.named) {
		unchanged, err := r.store.HasRevision(ctx, t)
		if err != nil {
			return nil, err
		}
		if unchanged {
			returned = append(returned, t)
		}
	}
	return returned, nil
}

// readNames reads the decisions twice, because all moves between these places start or end with one.
func (r *returnSearch) readNames(ctx context.Context) error {
	r.decided = map[string]bool{}
	r.waiting = map[string]bool{}
	places := []kv.Place{kv.InDecisions, kv.InTimers, kv.InWaitLists, kv.InDecisions}
	return r.store.EachMention(ctx, places, func(m kv.Mention) error {
		if m.Place == kv.InDecisions && m.Action != task.TimerFired {
			r.decided[m.Task] = true
		} else {
			r.waiting[m.Task] = true
		}
		return nil
	})
}

// forgetReturned removes the entries that have come back with a task. The caller removes its record.
func forgetReturned(ctx context.Context, store *kv.Store, t *task.Task, log zerolog.Logger) error {
	log.Warn().Str("task", t.ID).Str("status", string(t.Status)).
		Msg("removing an old revision of a task that had ended and passed its retention: NATS brought it back after a crash")
	return store.Dequeue(ctx, wire.Verdict{Agent: t.Agent, Target: t.Target, Task: t.ID, Revision: t.QueueRevision()})
}
