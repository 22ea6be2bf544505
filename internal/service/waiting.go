package service

import (
	"context"

	"github.com/writeproof/writeproof/internal/task"
)

// refreshWait makes a loaded task name what it waits for now. A waiting task's record is not rewritten as
// its line moves on, its lock passes to the next task, or its dependencies get tasks and end. If the store
// cannot say, what the task first waited for is the best that we know.
func (s *Tasks) refreshWait(ctx context.Context, t *task.Task) {
	id := ""
	switch {
	case !t.Status.Active():
	case t.WaitList.Kind == task.Dependents:
		s.nameFirstUnfinishedDependency(ctx, t)
	case t.WaitingFor == "":
	case t.AwaitsTurn():
		if first, err := s.store.FirstWaiters(ctx, t.Line, 1); err == nil && len(first) > 0 {
			id = first[0].Task
		}
	case t.Lock != "":
		if lock, err := s.store.LoadLock(ctx, t.Lock); err == nil {
			id = lock.Task
		}
	}
	if id != "" && id != t.ID {
		t.WaitFor(id)
	}
}

func (s *Tasks) nameFirstUnfinishedDependency(ctx context.Context, t *task.Task) {
	for _, key := range t.OpenDependencies() {
		id := t.Dependencies[key].Task
		dependency, err := s.store.Load(ctx, t.Owner().RecordKey(key))
		if err == nil && dependency.Status.Final() {
			continue
		}
		if err == nil {
			id = dependency.ID
		}
		t.Suspend(t.DependentsOf(key))
		t.WaitFor(id)
		return
	}
}
