package strategies

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

var thanks = task.ContentDigest{"text": "thanks"}

var byContent = profile(func(p *Plan) {
	p.HasRead, p.LookupRequest, p.Listing = false, "lookup", Listing{Name: "comments", ByContent: true, Content: thanks}
})

// list is a whole list with matches of these ids, which have no times.
func list(ids ...string) (o Observation) {
	for _, id := range ids {
		o.Items = append(o.Items, Item{Resource: wire.Resource{ID: id}, Comparison: task.Comparison{Content: wire.Match}})
	}
	return o
}

// timed gives the matches their time of creation, and the response its date. The target's clock is an hour ahead.
func timed(o Observation, created, date float64) Observation {
	o.ServerTime = at(3600 + date)
	for i := range o.Items {
		o.Items[i].CreatedAt = at(3600 + created)
	}
	return o
}

func partial(o Observation) Observation {
	o.Partial = true
	return o
}

// before plays the look before the first send.
func before(o Observation) step { return all(byContent, run(0), observe(Lookup, o), want(send)) }

// beside answers the reading of notices with the task's own and these.
func beside(others ...Other) step {
	return func(s *script) {
		own := Other{Notice: task.Notice{Task: s.state.Task.ID, Send: 1, Content: thanks}}
		observe(Others, Observation{Others: append(slices.Clone(others), own)})(s)
	}
}

// other is another task with the same content, whose one send got that response.
func other(status wire.Status, r task.Response) Other {
	record := &task.Task{ID: "other", Status: status, UpdatedAt: at(0)}
	record.Sends, record.Resource.ID = []task.Send{{N: 1, Response: r, Settled: at(12)}}, r.ID
	return Other{Notice: task.Notice{Task: "other", Send: 1, Content: thanks}, Record: record}
}

func TestListedItemCountsOnlyIfItIsNew(t *testing.T) {
	const recovered = "confirmed/recovered"
	after := func(o Observation) step { return all(run(99), observe(Lookup, o)) }
	newEnd := timed(partial(list()), 0, 0)
	newEnd.CompleteAfter = at(3000)
	playAll(t, "", map[string]step{
		"it was not there before":        all(before(list("1")), after(list("1", "2")), beside(), want(recovered)),
		"it was":                         all(before(list("1")), after(list("1")), want(unknown)),
		"which is no absence":            all(settles, before(list("1")), after(list("1")), want(unknown)),
		"nor confirms on a recheck":      all(before(list("1")), after(list("1")), begin(200, TimerFired{}), observe(Lookup, list("1")), want("nochange")),
		"a recheck finds a new one":      all(before(list()), after(list()), begin(200, TimerFired{}), observe(Lookup, list("2")), beside(), want(recovered)),
		"nothing is absence":             all(settles, before(list()), after(list()), want(send)),
		"a part of the list is not":      all(settles, before(list()), after(partial(list())), want(unknown)),
		"the look before failed":         all(before(failed(task.Unknown)), after(list("2")), beside(), want(unknown)),
		"it came from a cache":           all(before(cached(list(), time.Second)), after(list("2")), beside(), want(unknown)),
		"it saw a part of the list":      all(before(partial(list())), after(list("2")), beside(), want(unknown)),
		"it was of another profile":      all(before(list()), moved, after(list("2")), beside(), want(unknown)),
		"it saw the new end":             all(before(newEnd), after(timed(list("2"), 0, 99)), beside(), want(recovered)),
		"the list lagged":                all(before(timed(list(), 0, 0)), after(timed(list("2"), -1, 99)), beside(), want(unknown)),
		"made in the second of the send": all(before(timed(partial(list()), 0, 0)), after(timed(list("2"), 0, 99)), beside(), want(unknown)),
		"made well after it":             all(before(timed(partial(list()), 0, 0)), after(timed(list("2"), 4, 99)), beside(), want(recovered)),
		"by a later response's date":     all(before(failed(task.Unknown)), after(timed(list("2"), 6, 99)), beside(), want(recovered)),
		"made too long after it":         all(before(timed(partial(list()), 0, 0)), after(timed(list("2"), 60, 99)), beside(), want(unknown)),
		"two are new":                    all(before(list()), after(list("2", "3")), beside(), want("needs_review/several_matches")),
		"one more without an id":         all(before(list("")), after(list("", "")), beside(), want(unknown)),
	})
}

func TestListedItemCountsOnlyIfItIsNoOtherTasks(t *testing.T) {
	found := func(ids ...string) step { return all(before(list()), run(99), observe(Lookup, list(ids...))) }
	made := other(wire.Confirmed, task.Response{Class: task.OK, ID: "2"})
	inDoubt := other(wire.NeedsReview, task.Response{Class: task.Unknown})
	unlike := inDoubt
	unlike.Content = task.ContentDigest{"text": "no thanks"}
	playAll(t, "", map[string]step{
		"it made that one":        all(found("2"), beside(made), want(unknown)),
		"and there is a second":   all(found("2", "3"), beside(made), want("confirmed/recovered")),
		"it is in doubt too":      all(found("2"), beside(inDoubt), want(unknown)),
		"about other content":     all(found("2"), beside(unlike), want("confirmed/recovered")),
		"it was refused":          all(found("2"), beside(other(wire.Rejected, task.Response{Class: task.Refused})), want("confirmed/recovered")),
		"it was given no id":      all(found("2"), beside(other(wire.Confirmed, task.Response{Class: task.OK})), want(unknown)),
		"the items have no id":    all(found(""), beside(made), want(unknown)),
		"its record is behind":    all(found("2"), beside(Other{Notice: made.Notice, Record: &task.Task{Status: wire.Pending}}), want(unknown)),
		"its record is gone":      all(found("2"), beside(Other{Notice: made.Notice}), want(unknown)),
		"the notices are gone":    all(found("2"), observe(Others, nothing), want(unknown)),
		"they are too many to do": all(found("2"), observe(Others, Observation{Partial: true, Others: []Other{made}}), want(unknown)),
	})
}

func TestOlderItemNeitherSkipsAWriteNorOverrulesARefusal(t *testing.T) {
	const refused = "rejected/target_refused"
	twice := func(o Observation) step { return all(observe(Lookup, o), want("wait"), run(6), observe(Lookup, o)) }
	winner := other(wire.Confirmed, task.Response{Class: task.OK, ID: "2"})
	lowRisk := profile(func(p *Plan) { p.LowRisk = true })
	accepted := respond(task.Response{Class: task.OK, ID: "2"})
	playAll(t, "", map[string]step{
		"refused":               all(before(list("1")), answer(task.Refused), twice(list("1")), want(refused)),
		"a conflict":            all(before(list("1")), answer(task.Stale), twice(list("1")), want(refused)),
		"older by its time":     all(before(timed(partial(list()), 0, 0)), answer(task.Refused), twice(timed(list("1"), -60, 6)), want(refused)),
		"throttled":             all(before(list("1")), answer(task.Throttled), run(6), observe(Lookup, list("1")), observe(Lookup, list("1")), want(send)),
		"refused and stored":    all(before(list("1")), answer(task.Refused), observe(Lookup, list("1", "2")), beside(), want("confirmed/recovered")),
		"of unknown age":        all(before(partial(list())), answer(task.Refused), run(99), observe(Lookup, list("1")), beside(), want(unknown)),
		"the list is refused":   all(before(failed(task.Refused)), answer(task.Refused), run(6), observe(Lookup, failed(task.Refused)), want(refused)),
		"accepted":              all(before(list("1")), accepted, observe(Lookup, list("1")), want("wait"), run(1), observe(Lookup, list("2")), want("confirmed/written")),
		"and never listed":      all(before(list("1")), accepted, run(6), observe(Lookup, list("1")), want("needs_review/unverifiable")),
		"and far down the list": all(lowRisk, before(partial(list())), accepted, observe(Lookup, partial(list())), want("confirmed/written")),
		"accepted with no id":   all(before(list("1")), answer(task.OK), observe(Lookup, list("1", "2")), beside(), want("confirmed/written")),
		"and of unknown age":    all(before(failed(task.Unknown)), answer(task.OK), run(6), observe(Lookup, list("1")), want("needs_review/unverifiable")),
		"another task was first": all(before(list()), answer(task.Stale), observe(Lookup, list("2")), beside(other(wire.Submitted, task.Response{})), want("wait"),
			run(6), observe(Lookup, list("2")), beside(winner), want(refused)),
	})
}

func TestBriefLookupReadsLittleOfALongList(t *testing.T) {
	const pages, size = 40, 5
	for name, c := range map[string]struct {
		second        func(index int) int
		turns         []Turn
		read          []int
		completeAfter time.Time
	}{
		"newest first":        {func(i int) int { return -i }, nil, []int{0}, at(-4)},
		"oldest first":        {func(i int) int { return i }, []Turn{LastPage}, []int{0, 39}, at(195)},
		"with no way to skip": {func(i int) int { return i }, nil, []int{0, 1, 2}, time.Time{}},
		"unsorted":            {func(i int) int { return i % 2 }, []Turn{LastPage}, []int{0, 1, 2}, time.Time{}},
	} {
		var read []int
		n := 0
		got := ReadList(Known{Brief: true}, false, 50, func(turn Turn) (page ListPage) {
			n = [...]int{FirstPage: 0, NextPage: n + 1, LastPage: pages - 1}[turn]
			read, page.Turns = append(read, n), c.turns
			if n < pages-1 {
				page.Turns = append(page.Turns, NextPage)
			}
			for i := range size {
				page.Times = append(page.Times, at(float64(c.second(n*size+i))))
			}
			return page
		})
		if !slices.Equal(read, c.read) || !got.Partial || !got.CompleteAfter.Equal(c.completeAfter) {
			t.Errorf("%s: read the pages %v, and got %+v", name, read, got)
		}
	}
}

func TestLookupKeepsTheNewestOfTooManyMatches(t *testing.T) {
	var page ListPage
	for i := range maxListed + 10 {
		page.Items = append(page.Items, Item{Resource: wire.Resource{ID: strconv.Itoa(i)}, CreatedAt: at(float64(i))})
	}
	got := ReadList(Known{}, false, 50, func(Turn) ListPage { return page })
	if len(got.Items) != maxListed || !got.Partial || !got.CompleteAfter.Equal(at(9)) {
		t.Errorf("got %d items, which are complete after %s", len(got.Items), got.CompleteAfter)
	}
}
