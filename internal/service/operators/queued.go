package operators

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// This file finds intents that are stored and have no task yet. Their verdicts have no task id.

// QueuedPage is a part of a target's backlog.
type QueuedPage struct {
	Verdicts []wire.Verdict
	// Next is the sequence at which the following page starts, or zero. CutShort is true if time ran out before this one was full.
	Next     uint64
	CutShort bool
}

// Queued lists the queued intents for the filter's target from a sequence on, oldest first.
func (s *Service) Queued(ctx context.Context, f Filter, from uint64) (page QueuedPage, err error) {
	began := time.Now()
	for read := 1; ; read++ {
		m, err := s.store.NextIntent(ctx, f.Target, from)
		if m == nil || err != nil {
			return page, err
		}
		if len(page.Verdicts) == PageSize {
			page.Next = m.Seq
			return page, nil
		}
		from = m.Seq + 1
		v, err := s.queuedVerdict(ctx, m, f)
		if err != nil {
			return page, err
		}
		if v != nil {
			page.Verdicts = append(page.Verdicts, *v)
		}
		// However busy the machine is, a backlog that fits on one page is read whole.
		if read > PageSize && time.Since(began) > searchTime {
			page.Next, page.CutShort = from, true
			return page, nil
		}
	}
}

// queuedVerdict is nil unless the intent is valid and matches, and its key has no task and is not cancelled.
func (s *Service) queuedVerdict(ctx context.Context, m *task.Message, f Filter) (*wire.Verdict, error) {
	if m.Intent == nil {
		return nil, nil
	}
	v := service.QueuedVerdict(*m)
	v.At = m.StoredAt
	if !f.matches(v) {
		return nil, nil
	}
	_, err := s.store.Load(ctx, m.RecordKey())
	_, cancelled := errors.AsType[*task.CancelledKey](err)
	switch {
	case err == nil || cancelled || task.Unreadable(err):
		return nil, nil
	case errors.Is(err, task.ErrMissing):
		return &v, nil
	}
	return nil, err
}

// QueuedByKey finds the queued intents whose key is exactly the filter's, under any agent. It reports whether
// it ran out of time. The next call then goes on from there.
func (s *Service) QueuedByKey(ctx context.Context, f Filter) (found []wire.Verdict, cutShort bool, err error) {
	agents, err := s.store.AgentsWithIntents(ctx, "*")
	if err != nil {
		return nil, false, err
	}
	agents = slices.DeleteFunc(agents, func(agent string) bool { return f.Agent != "" && agent != f.Agent })
	agents = slices.Compact(slices.Sorted(slices.Values(agents)))
	searching, cancel := context.WithTimeout(ctx, service.SearchTimeout)
	defer cancel()
	find := func(agent string) (service.Item, error) {
		return s.Find(searching, service.Ref{Agent: agent, User: f.User, Key: f.Key})
	}
	for item, err := range prefetch(Each(agents), find) {
		switch {
		case err != nil && searching.Err() != nil:
			return found, true, nil
		case !service.AffectsOneTask(err):
			return nil, false, err
		case err == nil && item.Verdict.Task == "" && f.matches(item.Verdict):
			found = append(found, item.Verdict)
		}
	}
	return found, false, nil
}
