package simulation

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

// listModel makes the target's resources items of a list, which a lookup by name or content reads. All
// of the history's writes have one name, and many have one content.
type listModel struct {
	byContent bool
	// The list's items may lack ids or times, and its responses the Date header or a link to the last page.
	hasIDs, hasTimes, tellsTime, linksLast bool
	// answersID is false if the response to a write does not name its resource.
	answersID bool
	order     listOrder
	// skew is how far the target's clock is ahead.
	skew time.Duration
	// others are the items that match no write, by when they were made.
	others []time.Duration

	notices []task.Notice
	// lostAt, unless zero, is when the store loses its notices, as in a restore. No later one is found either.
	lostAt time.Duration
}

type listOrder int

const (
	oldestFirst listOrder = iota
	newestFirst
	unsorted
)

const (
	pageSize  = 4
	otherItem = "unrelated"
)

// setUpList is setUp for a history of creates in a list.
func (w *world) setUpList() {
	l := &listModel{
		byContent: w.chance(0.6), hasIDs: w.chance(0.8), hasTimes: w.chance(0.6), tellsTime: w.chance(0.85), linksLast: w.chance(0.5),
		answersID: w.chance(0.8), order: pick(w, oldestFirst, newestFirst, unsorted),
		skew: pick(w, 0, -time.Hour, time.Hour, -3*time.Second, 3*time.Second) + w.upTo(time.Second),
	}
	w.list = l
	w.scenario = scenario{
		kind: task.Create, lookup: true, read: l.hasIDs && w.chance(0.5), settles: !l.byContent && w.chance(0.4),
		attempts: pick(w, 1, 4), maxResends: 1, approvals: 1, cache: w.chance(0.15), recheck: w.chance(0.5),
	}
	for i := range pick(w, 0, 2, 7, 20) {
		l.others = append(l.others, -time.Duration(i+1)*pick(w, 700*ms, time.Minute))
	}
	for range pick(w, 0, 1, 1, 2) {
		made := -pick(w, ms, w.upTo(time.Second), time.Second+ms, 2*time.Second, time.Hour)
		twin := state{content: pick(w, "text 0", "text 0", "old"), madeAt: made, readAt: made, listedAt: made}
		if l.hasTimes && l.tellsTime && made < -time.Second && w.chance(0.3) {
			twin.listedAt = w.upTo(300 * ms) // only its time can tell that it is not new
		} else if w.scenario.cache {
			twin.madeAt -= time.Second // a response whose Age is 0 can be a second old
			twin.readAt, twin.listedAt = twin.madeAt, twin.madeAt
		}
		w.target.insert(&resource{states: []state{twin}})
	}
	for key := range pick(w, 1, 2, 3) {
		w.submit(key, fmt.Sprint("text ", pick(w, 0, 0, key)))
	}
	if w.chance(0.05) {
		l.lostAt = w.upTo(500 * ms)
	}
}

// listedOperation is an operation whose lookup goes by name or content.
type listedOperation struct{ *operation }

func (o listedOperation) Plan() strategies.Plan {
	plan := o.plan
	plan.Listing = strategies.Listing{Name: "the list", ByContent: o.list.byContent, Content: task.ContentDigest{"text": o.truth.content}}
	if o.truth.key == "k1" { // it sends one field more, with the value that the others get by default
		plan.Listing.Content["pinned"] = "false"
	}
	return plan
}

func (o listedOperation) Send(ctx context.Context, k strategies.Known, window strategies.Window) task.Response {
	r := o.operation.Send(ctx, k, window)
	if !o.list.answersID {
		r.ID = ""
	}
	return r
}

// entry is one item of the list as a page shows it.
type entry struct {
	id string
	state
}

// Lookup runs the real rule for pages over a list that loses an unrelated item, at most once, while it is read.
func (o listedOperation) Lookup(_ context.Context, k strategies.Known) strategies.Observation {
	var listed strategies.Observation
	found := o.observe(func(at time.Duration) []strategies.Item {
		entries, shifts, page := o.entriesAt(at), o.mishap(0.5), 0
		listed = strategies.ReadList(k, false, 50, func(turn strategies.Turn) strategies.ListPage {
			if first := slices.IndexFunc(entries, func(e entry) bool { return e.content == otherItem }); shifts && turn == strategies.NextPage && first >= 0 {
				entries, shifts = slices.Delete(entries, first, first+1), false
			}
			last := max(len(entries)-1, 0) / pageSize
			page = [...]int{strategies.FirstPage: 0, strategies.NextPage: page + 1, strategies.LastPage: last, strategies.PreviousPage: page - 1}[turn]
			return o.page(k, entries, page, last)
		})
		return listed.Items
	})
	found.Partial, found.CompleteAfter, found.ServerTime = listed.Partial, listed.CompleteAfter, listed.ServerTime
	return found
}

func (o listedOperation) entriesAt(at time.Duration) (entries []entry) {
	for i, made := range o.list.others {
		entries = append(entries, entry{"other " + strconv.Itoa(i), state{content: otherItem, madeAt: made}})
	}
	for _, r := range o.target.resources {
		if r.states[0].listedAt <= at {
			entries = append(entries, entry{r.id, r.states[0]})
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return int(a.madeAt - b.madeAt) })
	switch o.list.order {
	case newestFirst:
		slices.Reverse(entries)
	case unsorted: // the oldest is second, so that no first page looks sorted
		if len(entries) > 2 {
			entries = slices.Concat(entries[len(entries)/2:][:1], entries[:1], entries[len(entries)/2+1:], entries[1:len(entries)/2])
		}
	case oldestFirst:
	}
	return entries
}

func (l *listModel) clock(at time.Duration) time.Time {
	return epoch.Add(at + l.skew).Truncate(time.Second)
}

func (o listedOperation) page(k strategies.Known, entries []entry, n, last int) (page strategies.ListPage) {
	l := o.list
	if l.tellsTime {
		page.ServerTime = l.clock(o.now)
	}
	if n < last {
		page.Turns = append(page.Turns, strategies.NextPage)
	}
	if l.linksLast {
		page.Turns = append(page.Turns, strategies.LastPage)
	}
	if l.linksLast && n > 0 {
		page.Turns = append(page.Turns, strategies.PreviousPage)
	}
	for _, e := range entries[min(n*pageSize, len(entries)):min((n+1)*pageSize, len(entries))] {
		item := o.item(e.id, e.state, !o.plan.HasRead)
		item.Differs = e.content != o.truth.content
		if l.hasTimes {
			item.CreatedAt = l.clock(e.madeAt)
		}
		if l.hasTimes && l.byContent {
			page.Times = append(page.Times, item.CreatedAt)
		}
		if !l.hasIDs {
			item.Resource.ID = ""
		}
		wanted := l.hasIDs && e.id == k.ID
		if (wanted || !item.Differs || !l.byContent && e.content != otherItem) && !slices.Contains(k.ExcludedIDs, item.Resource.ID) {
			page.Items = append(page.Items, item)
		}
	}
	return page
}

func (h *holder) AddNotice(_ context.Context, n task.Notice) error {
	return h.call(func() { h.list.notices = append(h.list.notices, n) })
}

func (h *holder) EachNotice(_ context.Context, list string, since time.Time, visit func(task.Notice) bool) error {
	return h.call(func() {
		if h.list.lostAt != 0 && h.now > h.list.lostAt {
			return
		}
		for _, n := range h.list.notices {
			if n.List == list && !n.At.Before(since) && !visit(n) {
				return
			}
		}
	})
}

// checkClaim runs as a verdict is stored. A task may claim only what its own send has made.
func (w *world) checkClaim(v wire.Verdict, truth *write) {
	if v.Status == wire.Conflict && v.Reason != wire.KeyReused {
		w.fail("P6: %s is not written, because of a resource that need not be its own", v.Key)
	}
	longListed := func(r *resource) bool { return r.states[0].by == nil && r.states[0].listedAt < -4*time.Second }
	provedAbsent := slices.ContainsFunc(v.Evidence, func(e wire.Evidence) bool { return e.Outcome == "proved_absent" })
	if provedAbsent && !w.overruled && slices.ContainsFunc(w.target.resources, longListed) {
		w.fail("%s is taken for absent, although the lookup has a match", v.Key)
	}
	accepted := slices.ContainsFunc(v.Evidence, func(e wire.Evidence) bool { return e.Outcome == "ok" || e.Outcome == "deduplicated" })
	if v.Status != wire.Confirmed || v.Reason == wire.Reviewed || accepted {
		return
	}
	w.reached["found in a list"]++
	own := func(r *resource) bool {
		return r.states[0].by == truth && (v.Resource.ID == "" || v.Resource.ID == r.id)
	}
	if v.Reason != wire.Recovered || !slices.ContainsFunc(w.target.resources, own) {
		w.fail("P6: %s is confirmed as %s with resource %q, which it did not make", v.Key, v.Reason, v.Resource.ID)
	}
}
