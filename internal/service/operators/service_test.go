package operators

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
	"github.com/writeproof/writeproof/test/rig"
)

// fixture is a service on a real server with no worker, so that a test says what is stored, and when.
type fixture struct {
	*Service
	*rig.Rig
	t   testing.TB
	seq uint64
}

func newFixture(t testing.TB) *fixture {
	t.Helper()
	r := rig.New(t)
	_, err := kv.SetUp(t.Context(), r.Conn, kv.Settings{Replicas: 1, Retention: time.Hour})
	must(t, err)
	s, err := Open(t.Context(), r.Conn)
	must(t, err)
	return &fixture{Service: s, Rig: r, t: t}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) newTask(agent, target, key string) *task.Task {
	f.t.Helper()
	in, err := intent.Parse(fmt.Appendf(nil, `{"key": %q, "operation": "create_post"}`, key))
	must(f.t, err)
	f.seq++
	return task.New(agent, target, in, in.Fingerprint(target), f.seq, time.Now())
}

// add stores a task at rest, with its verdict and its place in a queue.
func (f *fixture) add(agent, target, key string, status wire.Status, reason wire.Reason) *task.Task {
	f.t.Helper()
	t := f.newTask(agent, target, key)
	if status.Final() {
		must(f.t, t.Finish(status, reason, "So it is."))
		t.DropBody()
	} else {
		must(f.t, t.Park(status, reason, "So it is.", time.Now()))
	}
	f.save(t)
	if !status.Final() {
		must(f.t, f.store.Enqueue(f.t.Context(), t.Verdict(), t.Intent.Raw))
	}
	must(f.t, f.store.Publish(f.t.Context(), t.Verdict()))
	return t
}

func (f *fixture) save(t *task.Task) {
	f.t.Helper()
	t.BumpRevision(time.Now())
	must(f.t, f.store.Save(f.t.Context(), t))
}

func (f *fixture) addInvalid() wire.Verdict {
	f.t.Helper()
	in, fault := intent.Parse([]byte(`{"key": "typo"}`))
	f.seq++
	v := task.Message{Agent: "writer", Target: "blog", Seq: f.seq, StoredAt: time.Now(), Intent: in}.Invalid(fault.Error(), time.Now())
	must(f.t, f.store.Enqueue(f.t.Context(), v, in.Raw))
	must(f.t, f.store.Publish(f.t.Context(), v))
	return v
}

func (f *fixture) all(list iter.Seq2[wire.Verdict, error]) (verdicts []wire.Verdict) {
	f.t.Helper()
	for v, err := range list {
		must(f.t, err)
		verdicts = append(verdicts, v)
	}
	return verdicts
}

// paged reads a view page by page, and checks that the way back gives the same rows.
func (f *fixture) paged(view View, filter Filter) (verdicts []wire.Verdict) {
	f.t.Helper()
	page := f.page(view, filter, Position{})
	verdicts = page.Verdicts
	for !page.Next.IsZero() {
		page = f.page(view, filter, page.Next)
		verdicts = append(verdicts, page.Verdicts...)
	}
	back := page.Verdicts
	for !page.Previous.IsZero() {
		page = f.page(view, filter, page.Previous)
		back = slices.Concat(page.Verdicts, back)
	}
	f.wantKeys("the way back", back, keysOf(verdicts)...)
	return verdicts
}

// page goes through a position's text, as a link does.
func (f *fixture) page(view View, filter Filter, at Position) Page {
	f.t.Helper()
	at, err := ParsePosition(at.String())
	must(f.t, err)
	page, err := f.Page(f.t.Context(), view, filter, at)
	must(f.t, err)
	if len(page.Verdicts) > PageSize {
		f.t.Errorf("a page has %d tasks", len(page.Verdicts))
	}
	return page
}

func keysOf(verdicts []wire.Verdict) (keys []string) {
	for _, v := range verdicts {
		keys = append(keys, v.Key)
	}
	return keys
}

func (f *fixture) wantKeys(what string, verdicts []wire.Verdict, want ...string) {
	f.t.Helper()
	if keys := keysOf(verdicts); !slices.Equal(keys, want) {
		f.t.Errorf("%s: %q, want %q", what, keys, want)
	}
}

func TestQueueIsInOrderAndTheRecordHasTheLastWord(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var waiting []string
	for i := range 2*PageSize + 20 {
		k := f.add("writer", "blog", fmt.Sprint("k", i), wire.AwaitingApproval, wire.ApprovalRequired)
		if i%10 != 3 {
			waiting = append(waiting, k.Intent.Key)
			continue
		}
		must(t, k.Apply(task.Decision{Action: task.Approve, By: "ann"}, 1, time.Now())) // and its worker dies before it clears the entry
		f.save(k)
	}
	f.wantKeys("the list", f.all(f.Verdicts(t.Context(), Reviews, Filter{})), waiting...)
	f.wantKeys("the pages", f.paged(Reviews, Filter{}), waiting...)
	f.wantKeys("a search by status", f.paged(Search, Filter{Status: wire.AwaitingApproval}), waiting...)
	f.wantKeys("the tasks by status", f.all(f.Verdicts(t.Context(), Tasks, Filter{Status: wire.AwaitingApproval})), waiting...)
	f.wantKeys("another target", f.paged(Reviews, Filter{Target: "shop"}))
}

func TestSearchGivesEachMatchOnceNewestFirst(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.wantKeys("an empty store", f.paged(Search, Filter{}))
	var stored []wire.Verdict
	for i := range 256 + 90 {
		status, reason := wire.Confirmed, wire.Written
		if i%7 == 0 {
			status, reason = wire.Conflict, wire.VersionChanged
		}
		stored = append(stored, f.add([]string{"writer", "editor"}[i%2], []string{"blog", "shop", "wiki"}[i%3], fmt.Sprint("Key-", i), status, reason).Verdict())
	}
	for _, c := range []struct {
		Filter
		wanted func(i int) bool
	}{
		{Filter{}, func(int) bool { return true }},
		{Filter{Status: wire.Conflict}, func(i int) bool { return i%7 == 0 }},
		{Filter{Status: wire.Confirmed, Agent: "editor", Target: "blog"}, func(i int) bool { return i%7 != 0 && i%6 == 3 }},
		{Filter{Reason: wire.VersionChanged, Target: "shop"}, func(i int) bool { return i%21 == 7 }},
		{Filter{Key: "key-34"}, func(i int) bool { return i == 34 || i >= 340 }},
		{Filter{Since: stored[100].At, Until: stored[200].At}, func(i int) bool { return i >= 100 && i <= 200 }},
		{Filter{Since: time.Now().Add(time.Hour)}, func(int) bool { return false }},
		{Filter{Since: time.Date(1500, 1, 1, 0, 0, 0, 0, time.UTC), Until: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}, func(int) bool { return true }},
		{Filter{Key: stored[7].Task[20:]}, func(i int) bool { return i == 7 }},
		{Filter{Until: time.Now().Add(-time.Hour)}, func(int) bool { return false }},
	} {
		var want []string
		for i, v := range slices.Backward(stored) {
			if c.wanted(i) {
				want = append(want, v.Key)
			}
		}
		f.wantKeys(fmt.Sprintf("%+v", c.Filter), f.paged(Search, c.Filter), want...)
	}
	found, err := f.ByKey(t.Context(), Filter{Key: "Key-1"}, nil)
	must(t, err)
	f.wantKeys("a key without its agent", found.Verdicts, "Key-1")
}

func TestDecisionsBetweenPagesLoseNoRow(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var tasks []*task.Task
	var keys []string
	for i := range PageSize + 10 {
		keys = append(keys, fmt.Sprint("k", i))
		tasks = append(tasks, f.add("writer", "blog", keys[i], wire.AwaitingApproval, wire.ApprovalRequired))
	}
	first := f.page(Reviews, Filter{}, Position{})
	for _, k := range tasks[:11] {
		must(t, k.Finish(wire.Rejected, wire.Declined, "No."))
		f.save(k)
		must(t, f.store.Dequeue(t.Context(), k.Verdict()))
	}
	second := f.page(Reviews, Filter{}, first.Next)
	f.wantKeys("page 2", second.Verdicts, keys[PageSize:]...)
	f.wantKeys("page 1 again", f.page(Reviews, Filter{}, second.Previous).Verdicts, keys[11:PageSize]...)
}

func TestSearchHasRefusalsAndIgnoresSpelling(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addInvalid()
	want := []string{"typo"}
	for i := range PageSize + 10 {
		k := f.add("writer", "blog", fmt.Sprint("Café  ", i), wire.Confirmed, wire.Written)
		want = append(want, k.Intent.Key)
		if i == 5 {
			reused := task.Message{Agent: "writer", Target: "blog", Seq: 1000, StoredAt: time.Now(), Intent: k.Intent}
			must(t, f.store.Publish(t.Context(), reused.KeyReused("other", k, time.Now())))
			want = append(want, k.Intent.Key)
		}
	}
	slices.Reverse(want)
	f.wantKeys("everything", f.paged(Search, Filter{}), want...)
	f.wantKeys("conflicts", f.paged(Search, Filter{Status: wire.Conflict}), "Café  5")
	f.wantKeys("invalid intents", f.paged(Search, Filter{Reason: wire.InvalidIntent}), "typo")
	f.wantKeys("another spelling", f.paged(Search, Filter{Key: "CAFE\u0301\u00a042"}), "Café  42")
}

func TestTaskThatChangesWhileListedComesOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first := f.add("writer", "blog", "first", wire.AwaitingApproval, wire.ApprovalRequired)
	const others = 130 // more than one fetch
	for i := range others {
		f.add("writer", "blog", fmt.Sprint("k", i), wire.Confirmed, wire.Written)
	}
	listed := 0
	for _, err := range f.Verdicts(t.Context(), Tasks, Filter{}) {
		must(t, err)
		listed++
		if listed == 1 {
			must(t, first.Finish(wire.Rejected, wire.Declined, "No."))
			f.save(first)
		}
	}
	if listed != others+1 {
		t.Errorf("%d tasks were listed, want %d", listed, others+1)
	}
}

func TestBulkStoresInOrderAndASecondRunAddsNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var tasks []*task.Task
	for i := range 100 {
		tasks = append(tasks, f.add("writer", "blog", fmt.Sprint("k", i), wire.DeadLetter, wire.Unauthorized))
	}
	letters, replay := f.all(f.Verdicts(t.Context(), DeadLetters, Filter{})), service.Decision{Action: task.Replay, By: "ann"}
	letters[40].Revision++ // as if it had moved on

	killed, kill := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- f.DecideAll(killed, letters, replay, time.Hour, func(wire.Verdict, error) {}) }()
	f.Until("the decisions", func() bool { return len(f.Stored(kv.DecisionStream, ">")) == 99 })
	kill()
	if stopped, _ := errors.AsType[*StoppedError](<-ended); stopped == nil || !errors.Is(stopped, service.ErrNotApplied) || stopped.Unreported != 99 {
		t.Errorf("a run that no worker answered ended with %v, want 99 decisions that are stored and not applied", stopped)
	}
	for i, m := range f.Stored(kv.DecisionStream, ">") {
		var d task.Decision
		must(t, json.Unmarshal(m.Data, &d))
		k := slices.Concat(tasks[:40], tasks[41:])[i]
		if d.Task != k.ID {
			t.Fatalf("decision %d is not about %s", i, k.Intent.Key)
		}
		must(t, k.Apply(d, m.Sequence, time.Now()))
		f.save(k)
	}

	var refused []wire.Verdict
	reported := 0
	must(t, f.DecideAll(t.Context(), letters, replay, time.Hour, func(v wire.Verdict, refusal error) {
		reported++
		if refusal != nil {
			refused = append(refused, v)
		}
	}))
	f.wantKeys("refused", refused, "k40")
	if stored := len(f.Stored(kv.DecisionStream, ">")); reported != 100 || stored != 99 {
		t.Errorf("%d were reported and %d decisions are stored, want 100 and 99", reported, stored)
	}
}

func TestInvalidIntentIsDiscardedOnlyAtItsRevision(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	v := f.addInvalid()
	f.addInvalid()
	f.add("writer", "shop", "k", wire.DeadLetter, wire.Unauthorized)
	for _, refused := range []service.Decision{{Action: task.Discard, Revision: 7}, {Action: task.Replay}} {
		if _, err := f.Decide(t.Context(), service.Ref{Task: v.Task}, refused); !errors.Is(err, service.ErrRefused) {
			t.Errorf("%+v: %v, want a refusal", refused, err)
		}
	}
	wantGroups := func(want string) {
		t.Helper()
		groups, _, err := f.Groups(t.Context())
		must(t, err)
		var got strings.Builder
		for _, g := range groups {
			fmt.Fprintf(&got, "%s %s %d; ", g.Target, g.Reason, g.Count)
		}
		if got.String() != want {
			t.Errorf("the groups are %q, want %q", got.String(), want)
		}
	}
	wantGroups("blog invalid_intent 2; shop unauthorized 1; ")
	_, err := f.Decide(t.Context(), service.Ref{Task: v.Task}, service.Decision{Action: task.Discard, Revision: v.Revision})
	must(t, err)
	wantGroups("blog invalid_intent 1; shop unauthorized 1; ")
}

func TestReviewsAreCountedAlsoWithoutAStatusHeader(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add("writer", "blog", "new", wire.AwaitingApproval, wire.ApprovalRequired)
	old := f.newTask("writer", "blog", "format 1")
	must(t, old.Park(wire.NeedsReview, wire.OutcomeUnknown, "So it is.", time.Now()))
	_, err := f.JS.Publish(t.Context(), "writeproof.reviews.writer.blog."+old.ID, rig.Must(json.Marshal(old.Verdict())))
	must(t, err)

	census := Census{Tasks: map[string]CountedTask{}}
	must(t, f.addWaiting(t.Context(), &census))
	rig.Equal(t, "the counts", countsOf(census), "map[awaiting_approval:1 needs_review:1]")
}
