package operators

import (
	"context"
	"errors"
	"slices"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// Dependency is a key that a task depends on.
type Dependency struct {
	Owner task.Owner
	Key   string
	// Verdict is nil if the key has no task: its intent is queued or never came, or its task has been removed.
	Verdict *wire.Verdict
	// Confirmed is true once the dependent task has seen it confirmed.
	Confirmed bool
}

// Dependencies returns the tasks that one depends on, as they are now.
func (s *Service) Dependencies(ctx context.Context, item service.Item) (all []Dependency, err error) {
	t := item.Record
	if t == nil {
		return nil, nil
	}
	read := func(key string) (Dependency, error) { return s.dependencyOf(ctx, t, key, t.Dependencies[key]) }
	for dependency, err := range prefetch(Each(t.DependencyKeys()), read) {
		if err != nil {
			return nil, err
		}
		all = append(all, dependency)
	}
	return all, nil
}

func (s *Service) dependencyOf(ctx context.Context, t *task.Task, key string, known task.Dependency) (Dependency, error) {
	dependency := Dependency{Owner: t.Owner(), Key: key, Confirmed: known.Confirmed}
	other, err := s.tasks.Load(ctx, t.Owner().RecordKey(key))
	if !service.AffectsOneTask(err) && !errors.Is(err, task.ErrMissing) {
		return dependency, err
	}
	// A task that was admitted later under the key is not the one that is meant.
	if err == nil && (other.Record.ID == known.Task || other.Record.IntentSeq < t.IntentSeq) {
		dependency.Verdict = &other.Verdict
	}
	return dependency, nil
}

// maxBehind is how many tasks of one wait list Behind looks at.
const maxBehind = 500

// Behind returns the tasks that wait for one: because they depend on it, stand behind it in its line, or
// need the resource that it holds. It reports whether there are more than it has looked at.
func (s *Service) Behind(ctx context.Context, holder service.Item) (waiting []wire.Verdict, cutShort bool, err error) {
	t := holder.Record
	if t == nil || t.Status.Final() {
		return nil, false, nil
	}
	var entries []task.Waiter
	for _, list := range t.ListsWaitingForIt() {
		some, err := s.store.FirstWaiters(ctx, list, maxBehind+1)
		if err != nil {
			return nil, false, err
		}
		entries = append(entries, some...)
		cutShort = cutShort || len(some) > maxBehind
	}
	get := func(w task.Waiter) (service.Item, error) { return s.Get(ctx, service.Ref{Task: w.Task}) }
	for item, err := range prefetch(Each(entries), get) {
		if !service.AffectsOneTask(err) {
			return nil, false, err
		}
		listed := slices.ContainsFunc(waiting, func(v wire.Verdict) bool { return v.Task == item.Verdict.Task })
		if err == nil && item.Record != nil && !listed && waitsFor(item.Record, t) {
			waiting = append(waiting, item.Verdict)
		}
	}
	return waiting, cutShort, nil
}

func waitsFor(t, other *task.Task) bool {
	depends := t.Owner() == other.Owner() && slices.Contains(t.OpenDependencies(), other.Intent.Key)
	return t.Status.Active() && (depends || t.WaitingFor == other.ID)
}
