package target

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/httptarget"
	"github.com/writeproof/writeproof/internal/target/proxied"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// This file has the lookup by name or content. Package strategies decides which pages it reads, and
// which of its matches count.

// An ordinary write makes a brief lookup. If that proves slow, large or useless, later writes do
// without it for a while.
const (
	briefTime       = 5 * time.Second
	briefBytes      = 2 << 20
	briefItems      = 1000
	longListPause   = 10 * time.Minute
	longListsToKeep = 4096
)

// maxListItems bounds the items on one page of a list.
const maxListItems = 100_000

// bindListing names the list by its path alone: lookups with different queries may still find the same item.
func (w *Write) bindListing(lookup *rendered) strategies.Listing {
	l := w.op.Lookup
	listing := strategies.Listing{
		Name: canon.Sum([]any{l.Tool, lookup.path}), ByContent: l.By == profile.ByContent, Content: task.ContentDigest{},
	}
	if l.Tool != "" && listing.ByContent {
		listing.Name = canon.Sum([]any{l.Tool, lookup.value})
	}
	if w.op.Write.Uses("$sent_at") {
		return listing // the content is not known yet, so it may overlap with any
	}
	for _, f := range w.op.Compare {
		// An optional field may not be shown, and then does not tell two writes apart.
		if sent := readSide(f.Sent, f.Normalize, w.write.value, &w.vars); sent.present && sent.err == nil && !f.Optional {
			if w.sendsForm() {
				sent.value = proxied.GuessAll(sent.value) // an item may match both its "500" and an intent's 500
			}
			listing.Content[f.Name] = strings.TrimPrefix(canon.Sum(sent.value), "sha256:")[:8]
		}
	}
	return listing
}

// listSearch is one lookup by name or content.
type listSearch struct {
	*search
	base profile.Base
	// sent has the write's side of each compared field.
	sent []side
	// turns has the requests that the latest page leads to.
	turns map[strategies.Turn]*transport.Request
	// compared has the id of each match that a trial has noted.
	compared []string
	// bytes and items count all that has been read.
	bytes, items int
}

func (s *search) readList(ctx context.Context, base profile.Base) strategies.Observation {
	spec, c := s.op.Lookup, s.client
	l := &listSearch{search: s, base: base}
	if write, err := s.renderWrite(s.known); err == nil {
		for _, f := range s.op.Compare {
			l.sent = append(l.sent, readSide(f.Sent, f.Normalize, write.value, s.vars))
		}
	}
	read := func(ctx context.Context) strategies.Observation {
		return strategies.ReadList(s.known, spec.StablePages, spec.MaxPages, func(turn strategies.Turn) strategies.ListPage { return l.fetchPage(ctx, turn) })
	}
	if !s.known.Brief {
		found := read(ctx)
		l.alignRemotes(found.Items)
		return found
	}
	if until, ok := c.longLists.Get(s.plan.LookupRequest); ok && time.Now().Before(until) {
		return failedWith(task.Response{Class: task.Refused, Detail: "the list is too long to read for each write"})
	}
	brief, cancel := context.WithTimeout(ctx, briefTime)
	defer cancel()
	found := read(brief)
	useless := found.Failure == nil && found.Partial && found.CompleteAfter.IsZero() && s.known.ID == ""
	slow := brief.Err() != nil && ctx.Err() == nil
	if useless || slow || l.bytes > briefBytes || l.items > briefItems {
		c.longLists.Add(s.plan.LookupRequest, time.Now().Add(longListPause))
	}
	return found
}

func (l *listSearch) fetchPage(ctx context.Context, turn strategies.Turn) (page strategies.ListPage) {
	c, req := l.client, l.turns[turn]
	if turn == strategies.FirstPage {
		req, l.seen = l.first.at(l.base), map[string]bool{}
	}
	if turn == strategies.NextPage && l.seen[l.pageKey(req)] {
		return strategies.ListPage{Observation: c.failed(0, "the lookup's pages go round in a loop")}
	}
	l.seen[l.pageKey(req)] = true
	l.turns = map[strategies.Turn]*transport.Request{}
	// A list's items need not be this write's, so beside an error they show nothing about it.
	whole := l.expectMatches()
	whole.hasContent = func(*response) bool { return false }
	page.Observation = c.fetch(ctx, req, whole, l.vars, func(r *response) strategies.Observation {
		if r.Class != task.OK {
			return failedWith(r.Response)
		}
		items, times, err := l.pageItems(r)
		if err != nil {
			return c.failed(r.HTTPStatus, err.Error())
		}
		if err := l.noteTurns(req, r); err != nil {
			return c.failed(r.HTTPStatus, "the lookup's next page: "+expr.Cause(err))
		}
		page.Times = times
		found := r.observed(items...)
		found.ServerTime, _ = http.ParseTime(r.header.Get("Date")) // zero without one
		return found
	})
	for turn := range l.turns {
		page.Turns = append(page.Turns, turn)
	}
	return page
}

func (l *listSearch) noteTurns(current *transport.Request, r *response) error {
	next, err := l.nextPage(current, r)
	if next != nil {
		l.turns[strategies.NextPage] = next
	}
	if err != nil || current.URL == nil {
		return err
	}
	for turn, relation := range map[strategies.Turn]string{strategies.LastPage: "last", strategies.PreviousPage: "prev"} {
		// These are only shortcuts, so a link that cannot be used is left out.
		if link, _ := httptarget.Link(relation, strings.Join(r.header.Values("Link"), ","), current.URL, current.Base.URL); link != nil {
			l.turns[turn] = l.first.at(current.Base)
			l.turns[turn].URL = link
		}
	}
	return nil
}

// pageItems gives a page's matches. If "matches" gives the whole page, it also gives each item's time of creation.
func (l *listSearch) pageItems(r *response) (items []strategies.Item, times []time.Time, err error) {
	spec := l.op.Lookup
	values, err := l.matching(r, maxListItems+1)
	if err != nil {
		return nil, nil, err
	}
	if len(values) > maxListItems {
		return nil, nil, errors.New("lookup.matches gives more than " + strconv.Itoa(maxListItems) + " items on one page")
	}
	l.bytes, l.items = l.bytes+len(r.vars.Bytes), l.items+len(values)
	for _, value := range values {
		created := l.createdAt(value, r)
		if spec.By == profile.ByContent && !created.IsZero() {
			times = append(times, created)
		}
		differs := l.differs(value, &r.vars)
		id, err := l.itemID(value, r)
		wanted := id != "" && id == l.known.ID
		if differs && spec.By == profile.ByContent && !wanted {
			continue
		}
		if err != nil {
			return nil, nil, errors.New("lookup.id: " + expr.Cause(err))
		}
		if !l.excluded(id) {
			item := l.matchOf(id, value, r)
			item.CreatedAt, item.Differs = created, differs
			items = append(items, item)
			if l.trial != nil && l.op.Read == nil {
				l.compared = append(l.compared, item.Resource.ID)
			}
		}
	}
	if len(times) < len(values) {
		times = nil
	}
	return items, times, nil
}

// alignRemotes leaves a trial with one remote for each item. Not every match that was read is kept.
func (l *listSearch) alignRemotes(items []strategies.Item) {
	if len(l.compared) == 0 {
		return
	}
	noted := l.trial.Remotes
	l.trial.Remotes = nil
	for _, item := range items {
		i := slices.Index(l.compared, item.Resource.ID)
		l.trial.Remotes = append(l.trial.Remotes, noted[i])
		noted, l.compared = slices.Delete(noted, i, i+1), slices.Delete(l.compared, i, i+1)
	}
}

// differs reports whether an item of a list has other content than the write. A list may show less than
// the read does, so a field that it lacks is left to the read.
func (l *listSearch) differs(item any, vars *expr.Vars) bool {
	for i, sent := range l.sent {
		if !sent.present || sent.err != nil {
			continue
		}
		f := l.op.Compare[i]
		found, shown := readRemote(f, sent.value, item, vars)
		lacks := !found.present || found.err != nil
		if shown && lacks && l.op.Read == nil || !lacks && !l.equal(sent.value, found.value) {
			return true
		}
	}
	return false
}

// createdAt is zero unless the item has a time of creation that is exact to the second at least.
func (l *listSearch) createdAt(item any, r *response) time.Time {
	if l.op.Lookup.CreatedAt == nil {
		return time.Time{}
	}
	value, _ := l.op.Lookup.CreatedAt.One(item, &r.vars) // an error gives no time, as null does
	text, _ := scalar(value)
	at, ok := expr.ParseTime(text)
	if number, err := strconv.ParseFloat(text, 64); err == nil && number < 1e14 {
		if number < 1e11 { // as milliseconds, that would be before 1974
			number *= 1000
		}
		at = time.UnixMilli(int64(number))
	} else if !ok || len(text) < len(time.DateTime) {
		return time.Time{}
	}
	if at.Year() <= 1970 { // a placeholder
		return time.Time{}
	}
	return at
}
