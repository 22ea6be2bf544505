package service

import (
	"context"
	"errors"
	"slices"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// refreshWait makes a loaded task name what it waits for now. A waiting task's record is not rewritten as
// its line moves on, its lock passes to the next task, or its dependencies get tasks and end. If the store
// cannot say, what the task first waited for is the best that we know.
func (s *Service) refreshWait(ctx context.Context, t *task.Task) {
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

func (s *Service) nameFirstUnfinishedDependency(ctx context.Context, t *task.Task) {
	for _, key := range t.OpenDependencies() {
		id := t.Dependencies[key].Task
		dependency, err := s.store.Load(ctx, task.RecordKey(t.Agent, key))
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

// Behind returns the tasks that wait for one: because they depend on it, stand behind it in its line, or
// need the resource that it holds. It reports whether there are more than it has looked at.
func (s *Service) Behind(ctx context.Context, holder Item) (waiting []wire.Verdict, cutShort bool, err error) {
	t := holder.task
	if t == nil || t.Status.Final() {
		return nil, false, nil
	}
	var entries []task.Waiter
	for _, list := range t.ListsWaitingForIt() {
		some, err := s.store.FirstWaiters(ctx, list, maxBehind+1)
		if err != nil {
			return nil, false, err
		}
		entries, cutShort = append(entries, some...), cutShort || len(some) > maxBehind
	}
	for item, err := range prefetch(Each(entries), func(w task.Waiter) (Item, error) { return s.Get(ctx, Ref{Task: w.Task}) }) {
		if !affectsOneTask(err) {
			return nil, false, err
		}
		listed := slices.ContainsFunc(waiting, func(v wire.Verdict) bool { return v.Task == item.Verdict.Task })
		if err == nil && item.task != nil && !listed && waitsFor(item.task, t) {
			waiting = append(waiting, item.Verdict)
		}
	}
	return waiting, cutShort, nil
}

func waitsFor(t, other *task.Task) bool {
	depends := t.Agent == other.Agent && slices.Contains(t.OpenDependencies(), other.Intent.Key)
	return t.Status.Active() && (depends || t.WaitingFor == other.ID)
}

// NextHoldup returns the first dead letter after a sequence that has held up other tasks and is still a
// dead letter, and its own sequence. If there is none, it returns nil and the sequence up to which it has looked.
func (s *Service) NextHoldup(ctx context.Context, after uint64) (*wire.Verdict, uint64, error) {
	for {
		entry, seq, err := s.store.NextWaiter(ctx, task.AllBlockingDeadLetters(), after)
		if entry == nil {
			return nil, seq, err
		}
		item, err := s.Get(ctx, Ref{Task: entry.Task})
		if err != nil && !errors.Is(err, ErrNoTask) && !task.Unreadable(err) {
			return nil, after, err
		}
		if after = seq; err == nil && item.Verdict.Status == wire.DeadLetter && !entry.ObsoleteFor(item.task) {
			return &item.Verdict, after, nil
		}
	}
}
