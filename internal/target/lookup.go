package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/httptarget"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

const (
	maxItems = 10
	// maxMatches bounds the outputs of "matches" on one page, repeats included.
	maxMatches = 10_000
)

// Lookup searches for the resource, following pages until one has a match that is not excluded.
func (w *Write) Lookup(ctx context.Context, k strategies.Known) strategies.Observation {
	spec, c := w.op.Lookup, w.client
	if spec == nil {
		return c.failed(0, "the operation has no lookup")
	}
	s := search{Write: w, known: k, vars: w.varsFor(k)}
	var err error
	if s.first, err = render(&spec.Request, inputs{role: "lookup", vars: s.vars, id: w.pathID(), header: w.readBackHeader(&spec.Request)}); err != nil {
		return c.failed(0, err.Error())
	}
	base, err := w.currentBase()
	if err != nil {
		return failedWith(c.failure(transport.Unsent(err)))
	}
	if spec.By != profile.ByKey {
		return s.readList(ctx, base)
	}
	return strategies.SearchPages(spec.StablePages, func(page int) (strategies.Observation, bool) {
		if page == 0 {
			s.next, s.seen = s.first.at(base), map[string]bool{}
		}
		found := s.fetchPage(ctx)
		return found, s.next != nil
	})
}

// search is one call of Lookup.
type search struct {
	*Write
	known strategies.Known
	vars  *expr.Vars
	first *rendered
	// next is the request for the next page, or nil after the last. seen holds the pages of this pass.
	next *transport.Request
	seen map[string]bool
}

func (s *search) fetchPage(ctx context.Context) strategies.Observation {
	spec, c, req := s.op.Lookup, s.client, s.next
	s.next = nil
	found := c.fetch(ctx, req, s.expectMatches(), s.vars, func(r *response) strategies.Observation {
		if r.Class != task.OK {
			return failedWith(r.Response)
		}
		items, err := s.matches(r)
		if err != nil {
			return c.failed(r.HTTPStatus, err.Error())
		}
		if len(items) == 0 {
			if s.next, err = s.nextPage(req, r); err != nil {
				return c.failed(r.HTTPStatus, "the lookup's next page: "+expr.Cause(err))
			}
		}
		return r.observed(items...)
	})
	if s.next == nil || found.Failure != nil {
		return found
	}
	if s.seen[s.pageKey(req)] = true; s.seen[s.pageKey(s.next)] {
		return c.failed(found.HTTPStatus, "the lookup's pages go round in a loop")
	}
	if len(s.seen) >= spec.MaxPages {
		return c.failed(found.HTTPStatus, fmt.Sprintf("the lookup has more pages than max_pages, which is %d", spec.MaxPages))
	}
	return found
}

// pageKey identifies a page. A link may echo the cache_bust parameter, which does not count.
func (s *search) pageKey(req *transport.Request) string {
	if req.URL == nil {
		return canon.Sum(string(req.Body))
	}
	return canon.Sum(req.URL.EscapedPath() + "?" + httptarget.WithoutQuery(req.URL.RawQuery, s.client.target.CacheBust))
}

func (s *search) matches(r *response) ([]strategies.Item, error) {
	values, err := s.matching(r, maxMatches)
	if err != nil {
		return nil, err
	}
	var items []strategies.Item
	for _, value := range values {
		id, err := s.itemID(value, r)
		if err != nil {
			return nil, errors.New("lookup.id: " + expr.Cause(err))
		}
		// Items without an id of their own can be neither excluded nor recognized as repeats.
		repeats := func(other strategies.Item) bool { return id != "" && other.Resource.ID == id }
		if len(items) < maxItems && !s.excluded(id) && !slices.ContainsFunc(items, repeats) {
			items = append(items, s.matchOf(id, value, r))
		}
	}
	return items, nil
}

// matching gives the first outputs of "matches".
func (s *search) matching(r *response, limit int) ([]any, error) {
	values, err := s.op.Lookup.Matches.First(r.value, &r.vars, limit)
	if err != nil {
		return nil, errors.New("lookup.matches: " + expr.Cause(err))
	}
	for _, value := range values {
		if _, ok := value.(map[string]any); !ok {
			return nil, fmt.Errorf("lookup.matches must give objects, and gives a value of type %s", expr.TypeOf(value))
		}
	}
	return values, nil
}

func (s *search) excluded(id string) bool {
	return id != "" && slices.Contains(s.known.ExcludedIDs, id)
}

// matchOf compares a match with the write, unless there is a read to do that.
func (s *search) matchOf(id string, value any, r *response) strategies.Item {
	resource := wire.Resource{ID: cmp.Or(id, s.plan.ID)}
	if s.op.Read != nil {
		return strategies.Item{Resource: resource}
	}
	vars := r.vars
	vars.ID = orNull(cmp.Or(resource.ID, s.known.ID))
	return s.item(s.known, resource, value, vars)
}

func (s *search) itemID(item any, r *response) (string, error) {
	if s.op.Lookup.ID == nil {
		return "", nil
	}
	id, err := s.client.remoteID(s.op.Lookup.ID, item, &r.vars)
	if err == nil && id == "" {
		return "", errors.New("it gives null for an item that matches")
	}
	return id, err
}

// queryValues is $query: the first value of each name in a request's query, apart from those of base_url.
func queryValues(req *transport.Request) map[string]any {
	values := map[string]any{}
	if req.URL == nil {
		return values
	}
	ofBase := req.Base.URL.Query() // it may hold a credential
	for name, all := range req.URL.Query() {
		if !ofBase.Has(name) {
			values[name] = all[0]
		}
	}
	return values
}

// nextPage gives nil after the last page.
func (s *search) nextPage(current *transport.Request, r *response) (*transport.Request, error) {
	next, spec := s.first.at(current.Base), s.op.Lookup
	if spec.Next == nil && spec.Tool != "" {
		return nil, nil
	}
	if spec.Next == nil {
		link, err := httptarget.Link("next", strings.Join(r.header.Values("Link"), ","), current.URL, current.Base.URL)
		if next.URL = link; link == nil {
			return nil, err
		}
		return next, nil
	}
	vars := r.vars
	vars.Query = queryValues(current)
	value, err := spec.Next.One(r.value, &vars)
	if err != nil || value == nil {
		return nil, err
	}
	values, ok := value.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("next must give an object or null, and gives a value of type %s", expr.TypeOf(value))
	}
	if spec.Tool != "" {
		arguments, first := map[string]any{}, s.first.value
		if first != nil {
			arguments = maps.Clone(first.(map[string]any)) // encode has checked its type
		}
		maps.Copy(arguments, values)
		next.Body, _, err = encode(&spec.Request, arguments, nil)
		return next, err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if next.URL.RawQuery, err = addQuery(httptarget.WithoutQuery(next.URL.RawQuery, name), name, values[name], spec.Arrays); err != nil {
			return nil, err
		}
	}
	if len(next.URL.RawQuery) > maxURLBytes {
		return nil, fmt.Errorf("its query is longer than the limit of %d KiB", maxURLBytes>>10)
	}
	return next, nil
}
