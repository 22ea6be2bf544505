package operators

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
)

const (
	// PageSize is the most verdicts on a page.
	PageSize = 50
	// searchTime is how long one page passes over rows that do not match before it returns what it has.
	searchTime = time.Second
	// maxAgents bounds the agents under which ByKey tries a key.
	maxAgents = 256
)

// Position is a place between two rows of a list, as stream sequences. Unlike an offset, it stays
// put when rows are added or removed. The zero value is the start of the list.
type Position struct {
	// seqs has a value for each stream that the list reads. See kv.Listing.From.
	seqs [3]uint64
	// before asks for the page that ends here, and not the one that starts here.
	before bool
}

// IsZero reports whether p is the start of the list.
func (p Position) IsZero() bool { return p == Position{} }

// String is the form that ParsePosition reads, such as "17", "17.40" or "-17".
func (p Position) String() string {
	text := fmt.Sprint(p.seqs[0], ".", p.seqs[1], ".", p.seqs[2])
	text = strings.TrimSuffix(strings.TrimSuffix(text, ".0"), ".0")
	if p.before {
		return "-" + text
	}
	return text
}

// ParsePosition reads a position from a link.
func ParsePosition(text string) (p Position, err error) {
	text, p.before = strings.CutPrefix(text, "-")
	for i, part := range strings.SplitN(text, ".", len(p.seqs)) {
		if p.seqs[i], err = strconv.ParseUint(part, 10, 63); err != nil {
			return Position{}, err
		}
	}
	return p, nil
}

// Page is a part of a list.
type Page struct {
	Verdicts []wire.Verdict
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
	listings := plan(view, f)
	page.NewestFirst = listings[0].Source == kv.FromRecords || listings[0].Source == kv.FromVerdicts
	backward := page.NewestFirst != at.before
	start := at
	for i, l := range listings {
		if backward && start.seqs[i] == 0 {
			if start.seqs[i], err = s.store.End(ctx, l.Source); err != nil {
				return Page{}, err
			}
		}
		listings[i].From, listings[i].Backward = start.seqs[i], backward
	}

	reached, more, began := start, false, time.Now()
	for r, err := range s.scan(ctx, listings, f) {
		if err != nil {
			return Page{}, err
		}
		full := len(page.Verdicts) == PageSize
		if more = full && !r.Skipped || r.Skipped && reached != start && time.Since(began) > searchTime; more {
			page.CutShort = !full
			break
		}
		if !r.Skipped {
			page.Verdicts = append(page.Verdicts, r.item.Verdict)
		}
		if reached.seqs[r.listing], page.Reached = r.Seq, r.StoredAt; !backward {
			reached.seqs[r.listing]++
		}
	}

	if !more {
		reached = Position{}
	}
	switch {
	case at.before:
		slices.Reverse(page.Verdicts)
		page.Previous, page.Next = reached, Position{seqs: at.seqs}
	case at.IsZero():
		page.Next = reached
	default:
		page.Previous, page.Next = Position{seqs: at.seqs, before: true}, reached
	}
	return page, nil
}

// ByKey finds the tasks whose key is exactly the filter's, however old. A key is stored under its
// agent, so unless the filter names one, it tries the given agents and those with a recent verdict.
func (s *Service) ByKey(ctx context.Context, f Filter, agents []string) (found []wire.Verdict, err error) {
	if f.Agent != "" {
		agents = []string{f.Agent}
	} else {
		recent, err := s.store.RecentAgents(ctx, maxAgents)
		if err != nil {
			return nil, err
		}
		agents = slices.Compact(slices.Sorted(slices.Values(append(recent, agents...))))
	}
	for item, err := range prefetch(Each(agents), func(agent string) (service.Item, error) { return s.Get(ctx, service.Ref{Agent: agent, Key: f.Key}) }) {
		if err == nil && f.matches(item.Verdict) {
			found = append(found, item.Verdict)
		} else if !service.AffectsOneTask(err) {
			return nil, err
		}
	}
	return found, nil
}
