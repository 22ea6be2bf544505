package strategies

import (
	"slices"
	"time"
)

// This file says which pages a lookup by name or content reads. Such a lookup cannot stop at its first
// match, which may be an older resource, and its list may be far too long to read through.

const (
	// briefPages is the most pages that a brief lookup follows.
	briefPages = 3
	// maxListed bounds the matches that a lookup gives, and so the size of a snapshot.
	maxListed = 256
	// fewestSorted is how many items a page needs before their order is taken for the list's.
	fewestSorted = 4
	// clockAllowance is how much further back than its clock suggests a sorted list is read.
	clockAllowance = time.Minute
)

// Turn names a page of a list, from the page that was read last.
type Turn int

// The turns.
const (
	FirstPage Turn = iota
	NextPage
	LastPage
	PreviousPage
)

// ListPage is one page of a list, whose observation has that page's matches.
type ListPage struct {
	Observation
	// Times has the time of creation of every item on the page, match or not, in the page's order. It is
	// nil if some item has none.
	Times []time.Time
	// Turns are the pages that this one leads to.
	Turns []Turn
}

func (p ListPage) leadsTo(turn Turn) bool { return slices.Contains(p.Turns, turn) }

func (p ListPage) oldestFirst() bool { return p.sortedBy(time.Time.Compare) }

func (p ListPage) newestFirst() bool {
	return p.sortedBy(func(a, b time.Time) int { return b.Compare(a) })
}

func (p ListPage) sortedBy(compare func(a, b time.Time) int) bool {
	return len(p.Times) >= fewestSorted && slices.IsSortedFunc(p.Times, compare) && !p.Times[0].Equal(p.Times[len(p.Times)-1])
}

// oldest is zero if the page has no times.
func (p ListPage) oldest() time.Time {
	if len(p.Times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(p.Times, time.Time.Compare)
}

// ReadList makes one observation of a lookup by name or content. It reads only the new end of a list
// that is sorted by time of creation. It stops at the item with the id k.ID, and then gives no other.
func ReadList(k Known, stable bool, maxPages int, fetch func(Turn) ListPage) Observation {
	r := listReader{known: k, maxPages: maxPages, fetch: fetch}
	if k.Brief {
		r.maxPages = min(maxPages, briefPages)
	}
	r.pass(true)
	if k.ForAbsence && r.shortened && r.foundNothing() {
		r.pass(false)
	}
	// A deletion between two pages can hide a match, as in SearchPages. Here it is no help to have found another.
	readAllItNeeds := !r.found.Partial || r.shortened && !k.Brief
	if !stable && readAllItNeeds && r.pages > 1 && !r.done {
		r.pass(r.shortened)
	}
	r.found.Items = append(r.found.Items, r.mostUnnamed...)
	r.keepNewest()
	return r.found
}

// listReader gathers the matches of every page that it has read, in any pass.
type listReader struct {
	known    Known
	maxPages int
	fetch    func(Turn) ListPage

	found Observation
	ids   map[string]bool
	// pages counts those of the latest pass, and shortened is true if that pass read only the list's new end.
	pages     int
	shortened bool
	// Matches without an id cannot be recognized in another pass. unnamed has those of the latest pass,
	// and mostUnnamed those of the pass that found the most.
	unnamed, mostUnnamed []Item
	// done is true once a page has failed, or had the item that is looked for.
	done bool
}

func (r *listReader) foundNothing() bool {
	return r.found.Failure == nil && len(r.found.Items)+len(r.mostUnnamed) == 0
}

func (r *listReader) pass(mayShorten bool) {
	defer r.countUnnamed()
	r.pages, r.shortened = 0, false
	r.found.Partial, r.found.CompleteAfter = true, time.Time{}
	page := r.turn(FirstPage)
	if mayShorten && !r.done && page.leadsTo(NextPage) {
		switch {
		case page.newestFirst():
			r.readNewEnd(page, NextPage)
			return
		case page.oldestFirst() && page.leadsTo(LastPage):
			r.readFromLastPage(page)
			return
		}
	}
	for r.mayTurn(page, NextPage) {
		page = r.turn(NextPage)
	}
	r.found.Partial = r.done || page.leadsTo(NextPage)
}

func (r *listReader) countUnnamed() {
	if len(r.unnamed) > len(r.mostUnnamed) {
		r.mostUnnamed = r.unnamed
	}
	r.unnamed = nil
}

func (r *listReader) readFromLastPage(first ListPage) {
	last := r.turn(LastPage)
	r.readNewEnd(last, PreviousPage)
	// The list has grown by a page meanwhile, or is not sorted after all.
	if last.leadsTo(NextPage) || last.oldest().Before(first.Times[len(first.Times)-1]) {
		r.found.CompleteAfter = time.Time{}
	}
}

// readNewEnd goes from the newest page toward older ones, until it is past what is of interest.
func (r *listReader) readNewEnd(page ListPage, older Turn) {
	r.shortened, r.found.CompleteAfter = true, page.oldest()
	since := r.known.Since
	if now := r.found.ServerTime; since.IsZero() && !now.IsZero() {
		since = now.Add(-r.known.Within).Add(-clockAllowance)
	}
	for !r.known.Brief && !page.oldest().Before(since) && r.mayTurn(page, older) {
		page = r.turn(older)
	}
}

func (r *listReader) mayTurn(page ListPage, turn Turn) bool {
	return !r.done && page.leadsTo(turn) && r.pages < r.maxPages && len(r.found.Items)+len(r.unnamed) <= 10*maxListed
}

func (r *listReader) turn(turn Turn) ListPage {
	page, found := r.fetch(turn), &r.found
	r.pages++
	found.Failure, found.HTTPStatus = page.Failure, page.HTTPStatus
	found.Age, found.HasAge = max(found.Age, page.Age), found.HasAge || page.HasAge
	if r.ids == nil {
		r.ids, found.ServerTime = map[string]bool{}, page.ServerTime
	}
	r.done = page.Failure != nil
	for _, item := range page.Items {
		id := item.Resource.ID
		if id != "" && id == r.known.ID {
			found.Items, r.done = []Item{item}, true
			break
		}
		if id == "" {
			r.unnamed = append(r.unnamed, item)
		} else if !r.ids[id] {
			r.ids[id] = true
			found.Items = append(found.Items, item)
		}
	}
	return page
}

// keepNewest drops the matches beyond maxListed.
func (r *listReader) keepNewest() {
	found := &r.found
	if len(found.Items) <= maxListed {
		return
	}
	slices.SortStableFunc(found.Items, func(a, b Item) int { return b.CreatedAt.Compare(a.CreatedAt) })
	dropped, allHaveTimes := found.Items[maxListed].CreatedAt, !found.Items[len(found.Items)-1].CreatedAt.IsZero()
	switch {
	case !allHaveTimes, found.Partial && found.CompleteAfter.IsZero():
		found.CompleteAfter = time.Time{}
	case dropped.After(found.CompleteAfter):
		found.CompleteAfter = dropped
	}
	found.Items, found.Partial = found.Items[:maxListed], true
}
