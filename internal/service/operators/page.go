package operators

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	// PageSize is the most verdicts on a page.
	PageSize = 50
	// searchTime is how long one page passes over rows that do not match before it returns what it has.
	searchTime = time.Second
	// minSearched is how many sequences it passes however long that takes. On a busy machine, the second
	// would otherwise be over after a few rows, and even a small store would have to be searched in pieces.
	minSearched = 1024
	// maxAgents bounds the agents under which ByKey tries a key.
	maxAgents = 256
	// recentVerdicts is how many verdicts it looks at to learn of agents.
	recentVerdicts = 8192
)

// Page is a part of a list.
type Page struct {
	Verdicts []wire.Verdict
	// After has, for each verdict, the position just after it.
	After []Position
	// Previous and Next lead to the neighboring pages. Each is zero if there is none.
	Previous, Next Position
	// CutShort is true if time ran out before the page was full. The search had then come to Reached.
	CutShort bool
	Reached  time.Time
	// NewestFirst is false for a queue, which people work through from its oldest end.
	NewestFirst bool
}

// Page returns the page of a view at a position. A page that ends at a position can be short, if
// the list starts there.
func (s *Service) Page(ctx context.Context, view View, f Filter, at Position) (page Page, err error) {
	scans := plan(view, f)
	page.NewestFirst = !scans[0].isQueue()
	backward := page.NewestFirst != at.before
	start := at
	for i, sc := range scans {
		if backward && start.seqs[i] == 0 {
			extent, err := s.store.Extent(ctx, sc.source)
			if err != nil {
				return Page{}, err
			}
			start.seqs[i] = extent.End
		}
		scans[i].from, scans[i].backward = start.seqs[i], backward
	}

	reached, more, began := start, false, time.Now()
	for r, err := range s.search(ctx, scans, f) {
		if err != nil {
			return Page{}, err
		}
		full := len(page.Verdicts) == PageSize
		outOfTime := r.skipped && reached.distance(start) >= minSearched && time.Since(began) > searchTime
		if outOfTime || full && !r.skipped {
			more = true
			page.CutShort = !full
			break
		}
		after := Position{seqs: reached.seqs} // a page that ends at a position is read from its last row to its first
		page.Reached = r.StoredAt
		reached.seqs[r.scanIndex] = r.Seq
		if !backward {
			reached.seqs[r.scanIndex]++
		}
		if !at.before {
			after = reached
		}
		if !r.skipped {
			page.Verdicts = append(page.Verdicts, r.item.Verdict)
			page.After = append(page.After, after)
		}
	}

	if !more {
		reached = Position{}
	}
	switch {
	case at.before:
		slices.Reverse(page.Verdicts)
		slices.Reverse(page.After)
		page.Previous, page.Next = reached, Position{seqs: at.seqs}
	case at.IsZero():
		page.Next = reached
	default:
		page.Previous, page.Next = Position{seqs: at.seqs, before: true}, reached
	}
	return page, nil
}

// KeyMatches is what the store has under exactly one key.
type KeyMatches struct {
	Verdicts []wire.Verdict
	// Cancelled is by agent, and has those whose key was cancelled and has no task.
	Cancelled map[string]task.CancelledKey
}

// ByKey finds the tasks whose key is exactly the filter's, however old. A key is stored under its
// agent, so unless the filter names one, it tries the given agents and those with a recent verdict.
func (s *Service) ByKey(ctx context.Context, f Filter, agents []string) (found KeyMatches, err error) {
	if f.Agent != "" {
		agents = []string{f.Agent}
	} else {
		recent, err := s.recentAgents(ctx)
		if err != nil {
			return found, err
		}
		agents = slices.Compact(slices.Sorted(slices.Values(append(recent, agents...))))
	}
	type keyed struct {
		service.Item
		agent string
	}
	get := func(agent string) (keyed, error) {
		item, err := s.Get(ctx, service.Ref{Agent: agent, User: f.User, Key: f.Key})
		return keyed{item, agent}, err
	}
	found.Cancelled = map[string]task.CancelledKey{}
	for item, err := range prefetch(Each(agents), get) {
		cancelled, isCancelled := errors.AsType[*task.CancelledKey](err)
		switch {
		case isCancelled:
			found.Cancelled[item.agent] = *cancelled
		case !service.AffectsOneTask(err):
			return KeyMatches{}, err
		case err == nil && f.matches(item.Verdict):
			found.Verdicts = append(found.Verdicts, item.Verdict)
		}
	}
	return found, nil
}

func (s *Service) recentAgents(ctx context.Context) (agents []string, err error) {
	err = s.visitLatestVerdicts(ctx, recentVerdicts, func(v kv.StoredVerdict) {
		if len(agents) < maxAgents && !slices.Contains(agents, v.Agent) {
			agents = append(agents, v.Agent)
		}
	})
	return agents, err
}
