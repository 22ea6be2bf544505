package operators

import (
	"context"
	"errors"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// This file follows a chain of dependencies forward, from a task to those that stand or fall with it.

// Related is a list of the tasks that have to do with another. It has maxBehind at most.
type Related struct {
	Verdicts []wire.Verdict
	// CutShort is true if there may be more.
	CutShort bool
}

// Dependents returns the tasks that will be rejected unless the given ones are confirmed: those that depend
// on them, those that depend on these, and so on. An intent that is still queued is not among them.
func (s *Service) Dependents(ctx context.Context, taskIDs ...string) (found Related, err error) {
	seen := map[string]bool{}
	for open := taskIDs; len(open) > 0; open = open[1:] {
		recordKey, _ := task.RecordKeyOf(open[0])
		for entry, err := range s.store.Waiters(ctx, task.DependentsOf(recordKey)) {
			if err != nil {
				return Related{}, err
			}
			if seen[entry.Task] {
				continue
			}
			if len(found.Verdicts) == maxBehind {
				found.CutShort = true
				return found, nil
			}
			item, err := s.Get(ctx, service.Ref{Task: entry.Task})
			if !service.AffectsOneTask(err) {
				return Related{}, err
			}
			if item.Record != nil && !entry.ObsoleteFor(item.Record) {
				seen[entry.Task] = true
				found.Verdicts = append(found.Verdicts, item.Verdict)
				open = append(open, entry.Task)
			}
		}
	}
	return found, nil
}

// DependentsOfLetters is Dependents for any number of dead letters.
func (s *Service) DependentsOfLetters(ctx context.Context, letters []kv.Letter) (Related, error) {
	lists, _, err := s.store.Lists(ctx)
	if err != nil {
		return Related{}, err
	}
	hasEntries := map[task.List]bool{}
	for _, list := range lists {
		hasEntries[list] = true
	}
	var awaited []string
	for _, letter := range letters {
		recordKey, _ := task.RecordKeyOf(letter.Task)
		if hasEntries[task.DependentsOf(recordKey)] {
			awaited = append(awaited, letter.Task)
		}
	}
	return s.Dependents(ctx, awaited...)
}

// RejectedWith returns the tasks that were rejected because one has ended without being confirmed. They have
// left its wait list by then, so they are searched for among its agent's later verdicts, for searchTime.
func (s *Service) RejectedWith(ctx context.Context, item service.Item) (found Related, err error) {
	t := item.Record
	if t == nil || !t.Status.Final() || t.Status == wire.Confirmed || t.Erased {
		return found, nil
	}
	searching, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	later := Filter{Status: wire.Rejected, Reason: wire.DependencyFailed, Agent: t.Agent, Since: endedAt(t).Add(-clockSlack)}
	load := func(v wire.Verdict) (service.Item, error) { return s.Get(searching, service.Ref{Task: v.Task}) }
	for other, err := range prefetch(s.Verdicts(searching, Search, later), load) {
		if len(found.Verdicts) == maxBehind || errors.Is(searching.Err(), context.DeadlineExceeded) {
			found.CutShort = true
			break
		}
		if !service.AffectsOneTask(err) {
			return Related{}, err
		}
		if other.Record != nil && other.Record.FailedWith(t) {
			found.Verdicts = append(found.Verdicts, other.Verdict)
		}
	}
	return found, nil
}

// endedAt is when a finished task's fate was settled. A key that was cancelled gets its task only later.
func endedAt(t *task.Task) time.Time {
	if n := len(t.Evidence); n > 0 && t.Evidence[n-1].At.Before(t.UpdatedAt) {
		return t.Evidence[n-1].At
	}
	return t.UpdatedAt
}

// FirstFailure returns the task at the start of the chain that has rejected this one. It is nil if there is
// none, or if that is one of this task's own dependencies.
func (s *Service) FirstFailure(ctx context.Context, item service.Item) (*Dependency, error) {
	t := item.Record
	if t == nil || t.FailedBy.Key == "" || t.FailedBy.Key == t.FailedKey {
		return nil, nil
	}
	first, err := s.dependencyOf(ctx, t, t.FailedBy.Key, task.Dependency{Task: t.FailedBy.Task})
	return &first, err
}
