package simulation

import (
	"slices"

	"github.com/writeproof/writeproof/internal/task"
)

// checkNoCircle runs as a task is stored that waits for another.
func (w *world) checkNoCircle(t *task.Task) {
	var follow func(path []*task.Task)
	follow = func(path []*task.Task) {
		for _, next := range w.waitedFor(path[len(path)-1]) {
			if next.ID == t.ID {
				w.fail("%s waits for itself, through %d tasks", t.Intent.Key, len(path))
			} else if !slices.Contains(path, next) {
				follow(append(slices.Clip(path), next))
			}
		}
	}
	follow([]*task.Task{t})
}

// waitedFor returns the unfinished tasks that must move before a suspended one can.
func (w *world) waitedFor(t *task.Task) (others []*task.Task) {
	add := func(id string) {
		if recordKey, ok := task.RecordKeyOf(id); ok {
			if other := w.nats.tasks[recordKey]; other != nil && other.ID == id && other.ID != t.ID && !other.Status.Final() {
				others = append(others, other)
			}
		}
	}
	switch t.WaitList.Kind {
	case task.Dependents:
		for _, key := range t.OpenDependencies() {
			add(t.Dependencies[key].Task)
		}
	case task.Line:
		own := slices.IndexFunc(w.nats.waiters, sameEntry(t.EntryIn(t.Line)))
		for i, entry := range w.nats.waiters {
			if entry.List == t.Line && (i < own || own < 0) {
				add(entry.Task)
			}
		}
	case task.LockWaiters:
		add(w.nats.locks[t.Lock].Task)
		others = slices.DeleteFunc(others, func(holder *task.Task) bool { return !holder.HoldsResourceIndefinitely() })
	}
	return others
}

// checkTimer runs as a timer fires. A finished task has none, unless a second holder of a message, or a
// recheck that raced a decision, has set it late.
func (w *world) checkTimer(id string) {
	t := w.nats.tasks[id[:32]]
	mayBeSetLate := w.upsets > 0 || w.scenario.recheck || w.scenario.knownFrom > 0 || w.scenario.recovery != noRecovery
	if !mayBeSetLate && t != nil && t.Status.Final() && epoch.Add(w.now).After(t.UpdatedAt.Add(lease)) {
		w.fail("the timer of %s has outlived it", t.Intent.Key)
	}
}
