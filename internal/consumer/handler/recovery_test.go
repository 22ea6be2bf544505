package handler

import (
	"context"
	"maps"
	"slices"

	"github.com/writeproof/writeproof/internal/consumer/recovery"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// repair loses the records of some keys and their entries in lists, and runs the real recovery.
func (w *world) repair(lost []string) {
	r := recovery.Recovery{Store: w, Now: w.now, ResourceKey: func(_ *task.Task, in *intent.Intent) string { return w.operationOf(in).ResourceKey }}
	bringBack := func(from task.Remains, in *intent.Intent) {
		from.Operation = w.operationOf(in)
		_, err := r.BringBack(context.Background(), from)
		w.script.Check(err)
	}
	for _, recordKey := range slices.Sorted(maps.Keys(w.records)) {
		t, err := w.peek(recordKey)
		w.script.Check(err)
		switch {
		case slices.Contains(lost, t.Intent.Key):
			w.waiters = slices.DeleteFunc(w.waiters, func(entry task.Waiter) bool { return entry.Task == t.ID })
			bringBack(task.Remains{Verdict: w.latest(t.ID), Intent: t.Intent}, t.Intent)
		case t.Status.Active():
			bringBack(task.Remains{Record: t, Since: t.UpdatedAt}, t.Intent)
		}
	}
	for m := range w.queuedIntents {
		if _, known := w.records[task.Owner{Agent: agent}.RecordKey(m.Intent.Key)]; !known {
			bringBack(task.Remains{Record: m.Task(m.Intent.Fingerprint(target), w.now), Since: m.StoredAt}, m.Intent)
		}
	}
	w.script.Check(r.Finish(context.Background()))
	w.restart()
}

func (w *world) operationOf(in *intent.Intent) task.Operation {
	plan := w.bind(agent, target, in, "").Operation.Plan()
	return task.Operation{
		Kind: plan.Kind, Guarantees: plan.Guarantees, ResourceKey: plan.ResourceKey,
		Ordered: w.order.applies(in.Operation), HasDuplicateWindow: plan.DuplicateWindow > 0,
	}
}

func (s *fakeStore) PutTask(ctx context.Context, t *task.Task) error {
	t.KVRevision = s.records[t.RecordKey()].seq
	return s.Save(ctx, t)
}

func (s *fakeStore) PutDecision(ctx context.Context, d task.Decision) error { return s.Decide(ctx, d) }

func (s *fakeStore) Flush(context.Context) error { return nil }
