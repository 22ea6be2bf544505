package desk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/verdicts"
)

// Filter narrows a list. Empty fields let everything through.
type Filter struct {
	Status        wire.Status
	Reason        wire.Reason
	Agent, Target string
	// Since is the earliest time of a task's last change.
	Since time.Time
}

func (f Filter) admits(v wire.Verdict) bool {
	return cmp.Or(f.Status, v.Status) == v.Status && cmp.Or(f.Reason, v.Reason) == v.Reason &&
		cmp.Or(f.Agent, v.Agent) == v.Agent && cmp.Or(f.Target, v.Target) == v.Target && !v.At.Before(f.Since)
}

// Tasks yields every task, the one that changed longest ago first. It reads the whole bucket.
func (d *Desk) Tasks(ctx context.Context, f Filter) iter.Seq2[wire.Verdict, error] {
	return func(yield func(wire.Verdict, error) bool) {
		listed := map[string]bool{}
		for e, err := range d.store.All(ctx) {
			if err != nil {
				yield(wire.Verdict{}, err)
				return
			}
			v := unreadable(e.Slot, e.StoredAt, e.Err)
			if e.Task != nil {
				v = e.Task.Verdict()
			}
			if !f.admits(v) || listed[e.Slot] {
				continue
			}
			if listed[e.Slot] = true; !yield(v, nil) {
				return
			}
		}
	}
}

// unreadable stands in a list for a record of which only the place is known.
func unreadable(slot string, at time.Time, cause error) wire.Verdict {
	if cause == nil {
		return wire.Verdict{}
	}
	return wire.Verdict{
		Task: task.NewID(slot, 0), Status: wire.NeedsReview, Reason: wire.OutcomeUnknown, Content: wire.Unverified, Next: wire.Review,
		Summary:  fmt.Sprintf("Key t.%s of the task bucket cannot be read: %v.", slot, cause),
		Compared: []string{}, Skipped: []string{}, Evidence: []wire.Evidence{}, At: at.UTC(),
	}
}

// Reviews yields the tasks that wait for approval or review, oldest first.
func (d *Desk) Reviews(ctx context.Context, f Filter) iter.Seq2[wire.Verdict, error] {
	return d.queue(ctx, verdicts.Reviews, f)
}

// DeadLetters yields the dead letters, oldest first. Invalid intents are among them, as rejected.
func (d *Desk) DeadLetters(ctx context.Context, f Filter) iter.Seq2[wire.Verdict, error] {
	return d.queue(ctx, verdicts.DeadLetters, f)
}

func (d *Desk) queue(ctx context.Context, q verdicts.Queue, f Filter) iter.Seq2[wire.Verdict, error] {
	return func(yield func(wire.Verdict, error) bool) {
		for _, name := range []string{f.Agent, f.Target} {
			if name != "" && !wire.ValidName(name) {
				yield(wire.Verdict{}, fmt.Errorf("%.80q is no agent's or target's name: those match [A-Za-z0-9_-]{1,64}", name))
				return
			}
		}
		listed := map[string]bool{}
		for entry, err := range d.outbox.Entries(ctx, q, cmp.Or(f.Agent, "*"), cmp.Or(f.Target, "*")) {
			var v *wire.Verdict
			if err == nil && !listed[entry.Verdict.Task] {
				v, err = d.current(ctx, q, entry)
			}
			if err != nil {
				yield(wire.Verdict{}, err)
				return
			}
			if v == nil || !f.admits(*v) {
				continue
			}
			if listed[v.Task] = true; !yield(*v, nil) {
				return
			}
		}
	}
}

// current returns what an entry's record says now, or nil if the task has left the queue.
func (d *Desk) current(ctx context.Context, q verdicts.Queue, entry verdicts.Entry) (*wire.Verdict, error) {
	slot, ok := task.SlotOf(entry.Verdict.Task)
	if !ok || entry.Verdict.Reason == wire.InvalidIntent {
		return &entry.Verdict, nil
	}
	t, err := d.store.Load(ctx, slot)
	damage, damaged := errors.AsType[*task.DamagedError](err)
	switch {
	case damaged:
		return new(damagedCase(entry, damage).Verdict), nil
	case errors.Is(err, task.ErrNewerFormat):
		return &entry.Verdict, nil
	case err != nil && !errors.Is(err, task.ErrMissing):
		return nil, err
	case err != nil || t.ID != entry.Verdict.Task || t.Status.Final():
		// The entry can never be true again. Removing it is a courtesy, which a viewer may not be allowed.
		_ = d.outbox.Remove(ctx, entry)
		return nil, nil
	case t.Status.Active() || (t.Status == wire.DeadLetter) != (q == verdicts.DeadLetters):
		return nil, nil
	}
	return new(t.Verdict()), nil
}
