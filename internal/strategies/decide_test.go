package strategies

import (
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	unknown = "needs_review/outcome_unknown"
	send    = "send"
)

// lost is a first send at second 0 whose response never comes.
var lost = all(run(0), want(send))

var forbidden = profile(func(p *Plan) { p.NotAllowed = true })

func TestUnclearSendIsRepeatedOnlyOnAGround(t *testing.T) {
	twice := profile(func(p *Plan) { p.Guarantees.MaxResends = 2 })
	provedAt := func(second float64) step { return all(run(second), observe(Lookup, nothing)) }
	playAll(t, "", map[string]step{
		"no guarantee":                      all(lost, run(12), want("wait"), run(12.001), want(unknown)),
		"request and margin fit the window": all(honored, lost, run(48), want(send)),
		"request would outlast the window":  all(honored, lost, run(48.001), want(unknown)),
		"the window counts from the first":  all(honored, lost, run(40), want(send), run(60), want(unknown)),
		"conditional":                       all(enforced, lost, run(999), want(send)),
		"the profile has changed":           all(enforced, lost, moved, run(999), want(unknown)),
		"lookup began after settling":       all(lookup, settles, lost, provedAt(42.001), want(send)),
		"lookup began as it settled":        all(lookup, settles, lost, provedAt(42), want("wait")),
		"no lookup that could show it":      all(settles, lost, run(999), want(unknown)),
		"a failed lookup":                   all(lookup, settles, lost, run(99), observe(Lookup, failed(task.Unknown)), want("wait")),
		"a lookup at another address":       all(lookup, settles, lost, moved, provedAt(99), want(unknown)),
		"ground 3 works once":               all(lookup, settles, lost, provedAt(50), provedAt(100), want(unknown)),
		"or max_resends times":              all(lookup, settles, twice, lost, provedAt(50), provedAt(100), want(send), provedAt(150), want(unknown)),
		"a job may still be running": all(lookup, settles, profile(func(p *Plan) { p.Guarantees.JobWait = time.Minute }),
			lost, provedAt(102), want("wait"), provedAt(102.001), want(send)),
		"the agent is no longer allowed":  all(honored, lost, forbidden, run(13), want(unknown)),
		"a later refusal settles nothing": all(honored, lost, run(1), answer(task.Refused), run(14), want(unknown)),
		"a person says not written":       all(lost, run(13), decide(14, task.Decision{Action: task.NotWritten}), want(send)),
	})
}

func TestGroundIsJudgedAfterTheWaitForAPermit(t *testing.T) {
	s := play(t, "", honored, lost)
	state, _ := Next(State{Task: s.state.Task}, s.plan, Started{}, at(47))
	state, action := Next(state, s.plan, SlotTaken{}, at(47))
	if action != (Acquire{Sending}) {
		t.Fatalf("the action is %#v", action)
	}
	if _, action = Next(state, s.plan, Permitted{Step: Sending}, at(49)); action != (AskPerson{wire.NeedsReview, wire.OutcomeUnknown}) {
		t.Errorf("the key's window closed during the wait, and the action is %#v", action)
	}
}

func TestCachedResponsesCountFromTheirAge(t *testing.T) {
	before := profile(func(p *Plan) { p.LookupFirst = true })
	playAll(t, "", map[string]step{
		"absence from before the send settled": all(lookup, settles, lost, run(50), observe(Lookup, cached(nothing, 7*time.Second)), want("wait")),
		"absence from a second after it":       all(lookup, settles, lost, run(50), observe(Lookup, cached(nothing, 6*time.Second)), observe(Lookup, nothing), want(send)),
		"a match from before the send":         all(update, lost, run(3), observe(Read, cached(found("1", "", wire.Match), 4*time.Second)), want("wait")),
		"a match from after it":                all(update, lost, run(11), observe(Read, cached(found("1", "", wire.Match), 4*time.Second)), want("confirmed/recovered")),
		"a match that may lag behind an edit":  all(update, lost, run(4), observe(Read, found("1", "", wire.Match)), want("wait")),
		"within read.wait before a write":      all(lookup, before, run(0), observe(Lookup, cached(nothing, 5*time.Second)), want(send)),
		"older than that":                      all(lookup, before, run(0), observe(Lookup, cached(nothing, 6*time.Second)), want("wait")),
	})
}

func TestErrorIsBelievedOnlyAfterALookup(t *testing.T) {
	stored := all(observe(Lookup, found("1", "", "")), observe(Read, found("1", "", wire.Match)), want("confirmed/recovered"))
	lag := all(want("wait"), run(4.999), observe(Lookup, nothing), want("wait"), run(5), observe(Lookup, nothing))
	cancel := decide(0.5, task.Decision{Action: task.Cancel})
	playAll(t, "", map[string]step{
		"refused":              all(lookup, lost, answer(task.Refused), observe(Lookup, nothing), lag, want("rejected/target_refused")),
		"refused and stored":   all(lookup, lost, answer(task.Refused), stored),
		"throttled":            all(lookup, lost, answer(task.Throttled), want("wait"), run(1), observe(Lookup, nothing), lag, want(send)),
		"throttled and stored": all(lookup, lost, answer(task.Throttled), run(1), stored),
		"forbidden and stored": all(lookup, lost, answer(task.Unauthorized), stored),
		"found, and the read is forbidden": all(lookup, lost, answer(task.Unauthorized), observe(Lookup, found("1", "", "")),
			run(20), observe(Lookup, found("1", "", "")), observe(Read, failed(task.Unauthorized)), feed(OutageChecked{}), want(unknown)),
		"throttled, and the lookup lags": all(lookup, lost, answer(task.Throttled), run(1), observe(Lookup, nothing), want("wait"), run(5.001), stored),
		"refused, and the lookup lags":   all(lookup, lost, answer(task.Refused), observe(Lookup, nothing), want("wait"), run(5), stored),
		"a cache lags longer":            all(lookup, lost, answer(task.Refused), run(5), observe(Lookup, cached(nothing, time.Second)), want("wait")),
		"an outage that ends meanwhile":  all(lookup, lost, answer(task.Unauthorized), observe(Lookup, nothing), feed(OutageChecked{Outage: true}), lag, want(send)),
		"settles_in ends before the lag": all(lookup, settles, profile(func(p *Plan) { p.ReadWait = time.Minute }), lost, answer(task.Unknown),
			run(59), observe(Lookup, nothing), want("wait"), run(61), observe(Lookup, nothing), want(send)),
		"cancelled, and the lookup lags": all(lookup, lost, answer(task.Throttled), cancel, observe(Lookup, nothing), want("wait")),
		"forbidden meanwhile":            all(lookup, lost, answer(task.Throttled), forbidden, run(5), observe(Lookup, nothing), want("rejected/not_allowed")),
		"at another address":             all(lookup, lost, answer(task.Throttled), moved, run(20), observe(Lookup, nothing), want(unknown)),
		"cancelled":                      all(lookup, lost, answer(task.Throttled), decide(5, task.Decision{Action: task.Cancel}), observe(Lookup, nothing), want("rejected/cancelled")),
		"cancelled, no lookup":           all(lookup, lost, answer(task.Throttled), cancel, observe(Lookup, failed(task.Throttled)), want("cancelrefused")),
		"cancelled but stored":           all(lookup, lost, answer(task.Throttled), cancel, observe(Lookup, found("1", "", "")), want("cancelrefused")),
		"the lookup keeps failing": all(lookup, profile(func(p *Plan) { p.Retry.Attempts = 1 }), lost, answer(task.Refused),
			run(20), observe(Lookup, failed(task.Unknown)), feed(OutageChecked{}), want(unknown)),
		"the lookup is forbidden too, and a replay looks first": all(lookup, lost, answer(task.Unauthorized), observe(Lookup, failed(task.Unauthorized)),
			feed(OutageChecked{}), want("wait"), run(5), observe(Lookup, failed(task.Unauthorized)), feed(OutageChecked{}), want("dead_letter/unauthorized"), decide(99, task.Decision{Action: task.Replay}), want("lookup")),
	})
}

func TestErrorIsCheckedByAReadWhereThereIsNoLookup(t *testing.T) {
	old, written := observe(Read, found("1", "", wire.Mismatch)), observe(Read, found("1", "", wire.Match))
	chosenID := profile(func(p *Plan) { p.ID = "1" })
	notFound := respond(task.Response{Class: task.Refused, NotFound: true})
	playAll(t, "", map[string]step{
		"a refused update":       all(update, lost, answer(task.Refused), old, want("wait"), run(5), old, want("rejected/target_refused")),
		"and one that is stored": all(update, lost, answer(task.Refused), old, run(6), written, want("confirmed/recovered")),
		"a throttled delete":     all(deletes, run(0), old, answer(task.Throttled), run(1), observe(Read, nothing), want("confirmed/recovered")),
		"a chosen id":            all(chosenID, lost, answer(task.Refused), written, want("confirmed/recovered")),
		"an id that is taken":    all(chosenID, lost, answer(task.Refused), run(5), old, want("rejected/target_refused")),
		"a malformed id":         all(update, lost, answer(task.Refused), run(5), observe(Read, failed(task.Refused)), want("rejected/target_refused")),
		"no such resource":       all(update, lost, notFound, run(5), observe(Read, nothing), want("rejected/not_found")),
		"404 after an update":    all(update, lost, notFound, run(6), written, want("confirmed/recovered")),
		"404 after a create":     all(chosenID, lost, notFound, written, want("confirmed/recovered")),
		"404 after a delete":     all(deletes, run(0), old, notFound, observe(Read, nothing), want("confirmed/recovered")),
		"404 instead of one":     all(deletes, run(0), old, notFound, run(5), old, want("rejected/not_found")),
	})
}

func TestMatchMustBeAboutTheWrite(t *testing.T) {
	partly := func(version string, content wire.Content, basis string) Observation {
		o := found("1", version, content)
		c := &o.Items[0].Comparison
		c.Unchecked, c.Digest.Found, c.Basis = []string{"slug"}, string(content), basis
		return o
	}
	before, after := partly("1", wire.Mismatch, "a"), partly("1", wire.Match, "a")
	from := func(o Observation) step {
		return all(update, profile(func(p *Plan) { p.SendsUnchecked = true }), run(0), observe(Read, o), want(send))
	}
	later := all(run(99), observe(Read, after))
	playAll(t, "", map[string]step{
		"a field has changed":        all(from(before), later, want("confirmed/recovered")),
		"it matched all along":       all(from(after), later, want(unknown)),
		"which is no absence either": all(settles, from(after), later, want(unknown)),
		"nor confirms on a recheck":  all(from(after), later, begin(200, TimerFired{}), observe(Read, after), want("nochange")),
		"a recheck sees the change":  all(from(before), run(99), observe(Read, before), begin(200, TimerFired{}), observe(Read, after), want("confirmed/already_present")),
		"a key allows another send":  all(honored, from(after), run(20), observe(Read, after), want(send)),
		"the read before failed":     all(from(failed(task.Unknown)), later, want(unknown)),
		"it came from a cache":       all(from(cached(before, time.Second)), later, want(unknown)),
		"other fields are compared":  all(from(before), run(99), observe(Read, partly("1", wire.Match, "b")), want(unknown)),
		"an accepted send is enough": all(from(after), answer(task.OK), observe(Read, after), want("confirmed/written")),
		"a refusal stands":           all(from(after), answer(task.Refused), later, want("rejected/target_refused")),
		"so does a conflict":         all(from(after), answer(task.Stale), later, want("rejected/target_refused")),
	})
	upsert := func(o Observation) step {
		return all(profile(func(p *Plan) { p.ID, p.MayReplace, p.SendsUnchecked = "1", true, true }), run(0), observe(Read, o), want(send))
	}
	failedJob := all(respond(task.Response{Class: task.OK, Job: "7"}), observe(Job, Observation{Job: JobStatus{State: task.JobFailed}}))
	playAll(t, "", map[string]step{
		"an upsert of a new resource":      all(upsert(nothing), later, want("confirmed/recovered")),
		"an upsert that changes a field":   all(upsert(before), later, want("confirmed/recovered")),
		"an upsert that matched all along": all(settles, upsert(after), later, want(unknown), begin(200, TimerFired{}), observe(Read, after), want("nochange")),
		"a refused upsert":                 all(upsert(after), answer(task.Refused), later, want("rejected/target_refused")),
		"an upsert whose job failed":       all(upsert(after), failedJob, observe(Read, after), want(unknown)),
	})
	moved := observe(Read, partly("2", wire.Match, "a"))
	playAll(t, `, "if_match": "1"`, map[string]step{
		"stale before the send": all(update, run(0), moved, run(6), moved, want("conflict/version_changed")),
		"stale at the target":   all(enforced, from(partly("2", wire.Mismatch, "a")), answer(task.Stale), moved, want("conflict/version_changed")),
		"its own change":        all(enforced, from(before), run(20), moved, want("confirmed/recovered")),
	})
}

func TestReviewNamesTheSendInDoubt(t *testing.T) {
	refusal := task.Response{Class: task.Unauthorized, HTTPStatus: 401, Detail: "the target answered 401", Problem: &wire.Problem{Status: 401}}
	for name, again := range map[string]step{
		"a replay":  all(feed(OutageChecked{}), want("dead_letter/unauthorized"), decide(20, task.Decision{Action: task.Replay})),
		"an outage": all(feed(OutageChecked{Outage: true}), run(20)),
	} {
		v := play(t, "", lost, respond(refusal), again, want(send), run(40), want(unknown)).state.Task.Verdict()
		if !strings.HasPrefix(v.Summary, "Attempt 2 ") || strings.Contains(v.Summary, "401") || v.Problem != nil {
			t.Errorf("after %s the review says %q, with the problem %v", name, v.Summary, v.Problem)
		}
		if last := v.Evidence[len(v.Evidence)-1]; last.Send != 2 || last.Outcome != "claimed" || !last.At.Equal(at(20)) {
			t.Errorf("after %s the evidence lacks the second claim: %+v", name, v.Evidence)
		}
	}
}

func TestFailedLookKeepsTheWritesProblem(t *testing.T) {
	badGateway := observe(Lookup, Observation{Failure: &task.Response{Class: task.Unknown, Problem: &wire.Problem{Title: "Bad Gateway"}}})
	for class, verdict := range map[task.Class]string{task.Refused: "rejected/target_refused", task.Unknown: unknown} {
		s := play(t, "", lookup, lost, respond(task.Response{Class: class, Problem: &wire.Problem{Title: "Too dull"}}),
			badGateway, run(20), observe(Lookup, nothing), want(verdict))
		if problem := s.state.Task.Verdict().Problem; problem == nil || problem.Title != "Too dull" {
			t.Errorf("%s has the problem %+v", verdict, problem)
		}
	}
}

func TestOutageEndsNoTask(t *testing.T) {
	once := profile(func(p *Plan) { p.Retry.Attempts = 1 })
	playAll(t, "", map[string]step{
		"everybody's credentials": all(once, lost, answer(task.Unauthorized), feed(OutageChecked{Outage: true}), want("wait"), run(1), want(send)),
		"this task's credentials": all(once, lost, answer(task.Unauthorized), feed(OutageChecked{}), want("dead_letter/unauthorized")),
		"the last attempt":        all(once, honored, lost, held, run(11), want(send)),
		"no outage":               all(once, honored, lost, run(13), want(unknown)),
	})
}

func TestVersionHasChangedOnlyIfItDiffers(t *testing.T) {
	busyAt := func(second float64) step {
		return all(answer(task.Stale), observe(Read, found("1", `W/"1"`, wire.Mismatch)), run(second), observe(Read, found("1", `"1"`, wire.Mismatch)))
	}
	playAll(t, `, "if_match": "\"1\""`, map[string]step{
		"changed": all(update, enforced, lost, answer(task.Stale), observe(Read, found("1", `"2"`, wire.Mismatch)), want("conflict/version_changed")),
		"busy":    all(update, enforced, lost, busyAt(10), run(10), busyAt(20), run(20), busyAt(30), want("rejected/target_refused")),
	})
	play(t, "", update, lost, answer(task.Stale), observe(Read, found("1", `"2"`, wire.Mismatch)), want("wait"),
		run(6), observe(Read, found("1", `"2"`, wire.Mismatch)), want("rejected/target_refused"))
}

func TestAbsenceElsewhereConfirmsNoDelete(t *testing.T) {
	sent := all(deletes, run(0), observe(Read, found("1", "", "")), want(send))
	playAll(t, "", map[string]step{
		"same profile":       all(sent, run(20), observe(Read, nothing), want("confirmed/recovered")),
		"unclear, and moved": all(sent, moved, run(20), observe(Read, nothing), want(unknown)),
		"accepted and moved": all(sent, answer(task.OK), moved, run(20), observe(Read, nothing), want("needs_review/unverifiable")),
	})
}

func TestJobIsFollowedToItsEnd(t *testing.T) {
	accepted := all(lookup, profile(func(p *Plan) { p.Guarantees.JobWait = time.Minute }), lost, respond(task.Response{Class: task.OK, Job: "7"}))
	job := func(state task.JobState, id string) step {
		return observe(Job, Observation{Job: JobStatus{State: state, ResourceID: id}})
	}
	playAll(t, "", map[string]step{
		"done": all(accepted, job(task.JobRunning, ""), want("wait"), run(30), job(task.JobDone, "1"),
			observe(Read, found("1", "", wire.Match)), want("confirmed/written")),
		"failed": all(accepted, job(task.JobFailed, ""), observe(Lookup, nothing), want("wait"),
			run(6), observe(Lookup, nothing), want("rejected/target_refused")),
		"failed with a trace": all(accepted, job(task.JobFailed, ""), observe(Lookup, found("1", "", "")), observe(Read, found("1", "", wire.Match)), want(unknown)),
		"a failed update that has no baseline": all(profile(func(p *Plan) { p.Guarantees.JobWait = time.Minute }), update, run(0), observe(Read, failed(task.Unknown)),
			respond(task.Response{Class: task.OK, Job: "7"}), job(task.JobFailed, ""), observe(Read, found("1", "", wire.Mismatch)), want(unknown)),
		"never ends": all(accepted, run(60), job(task.JobRunning, ""), observe(Lookup, nothing),
			run(66), observe(Lookup, nothing), want("needs_review/unverifiable")),
	})
}

func TestConflictAfterACommitIsTheTasksOwnWrite(t *testing.T) {
	byToken := profile(func(p *Plan) { p.LookupFirst, p.LookupByToken, p.HasRead = true, true, false })
	there := observe(Lookup, found("1", "", wire.Match))
	s := play(t, "", lookup, byToken, run(0), observe(Lookup, nothing), answer(task.Stale), there, want("confirmed/recovered"))
	if created := s.state.Task.Verdict().Created; created == nil || !*created {
		t.Errorf("created is %v", created)
	}
}

func TestUpdateThatClearsIsConfirmedOnlyByAChange(t *testing.T) {
	clears := profile(func(p *Plan) { p.Clears = true })
	lostAfter := func(before wire.Content) step {
		return all(update, clears, run(0), observe(Read, found("1", "", before)), answer(task.Unknown), observe(Read, found("1", "", wire.Match)))
	}
	playAll(t, "", map[string]step{
		"a field has changed": all(lostAfter(wire.Mismatch), want("confirmed/recovered")),
		"nothing has":         all(lostAfter(wire.Match), want("wait"), run(13), observe(Read, found("1", "", wire.Match)), want("needs_review/outcome_unknown")),
	})
}
