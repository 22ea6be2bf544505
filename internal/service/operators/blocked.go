package operators

import (
	"context"
	"errors"
	"slices"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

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
		entries, cutShort = append(entries, some...), cutShort || len(some) > maxBehind
	}
	for item, err := range prefetch(Each(entries), func(w task.Waiter) (service.Item, error) { return s.Get(ctx, service.Ref{Task: w.Task}) }) {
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
		item, err := s.Get(ctx, service.Ref{Task: entry.Task})
		if err != nil && !errors.Is(err, service.ErrNoTask) && !task.Unreadable(err) {
			return nil, after, err
		}
		if after = seq; err == nil && item.Verdict.Status == wire.DeadLetter && !entry.ObsoleteFor(item.Record) {
			return &item.Verdict, after, nil
		}
	}
}

// NextWaiting returns the first task after a sequence of the review queue that still waits, and
// its own sequence. If there is none, it returns nil and the sequence up to which it has looked.
func (s *Service) NextWaiting(ctx context.Context, after uint64) (*wire.Verdict, uint64, error) {
	for {
		entry, seq, err := s.store.NextQueued(ctx, kv.FromReviews, after)
		if err != nil || entry == nil {
			return nil, seq, err
		}
		item, waits, err := s.checkEntry(ctx, *entry)
		if err != nil {
			return nil, after, err
		}
		if after = seq; waits {
			return &item.Verdict, after, nil
		}
	}
}
