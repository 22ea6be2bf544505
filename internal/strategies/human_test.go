package strategies

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

const awaiting = "awaiting_approval/approval_required"

func TestApprovalCoversOneRequest(t *testing.T) {
	needs := func(people int) step {
		return all(profile(func(p *Plan) { p.NeedsApproval, p.Approvals, p.RequestDigest = true, people, "first" }), run(0), want(awaiting))
	}
	approve := func(second float64, by string) step {
		return decide(second, task.Decision{Action: task.Approve, By: by})
	}
	playAll(t, `, "expires_at": "2026-01-05T10:01:00Z"`, map[string]step{
		"approved":                  all(needs(1), approve(1, "a"), want(send)),
		"changed while it waits":    all(needs(1), moved, approve(1, "a"), want(awaiting), approve(2, "a"), want(send)),
		"changed after a lost send": all(honored, needs(1), approve(1, "a"), profile(func(p *Plan) { p.RequestDigest = "second" }), run(14), want(unknown)),
		"two people":                all(needs(2), approve(1, "a"), want("nochange"), approve(2, "b"), want(send)),
		"nobody comes":              all(needs(1), begin(59, TimerFired{}), want("nochange"), begin(60, TimerFired{}), want("rejected/expired")),
	})

	waiting := play(t, "", needs(2)).state.Task
	page := task.Decision{Task: waiting.ID, Revision: waiting.Revision, Action: task.Approve}
	once := play(t, "", needs(2), approve(1, "Ann")).state.Task
	if page.By = " ann"; once.Refuses(page) == nil {
		t.Error("one person can approve twice")
	}
	if page.By = "Bob"; once.Refuses(page) != nil {
		t.Errorf("an approval outdates another person's page: %v", once.Refuses(page))
	}
}

func TestApprovalCoversTheResource(t *testing.T) {
	// A state is the compared fields, one other field, and a count of views.
	state := func(text string) task.Snapshot {
		return task.Snapshot{task.ComparedPart: text[:1], "other": text[1:2], "views": text[2:]}
	}
	holds := func(text string) step {
		o := found("1", "", wire.Mismatch)
		o.Items[0].Snapshot = state(text)
		return observe(Read, o)
	}
	needs := func(people int) step {
		return all(update, profile(func(p *Plan) { p.NeedsApproval, p.Approvals, p.RequestDigest = true, people, "first" }))
	}
	waits := func(people int) step { return all(needs(people), run(0), holds("aa0"), want(awaiting)) }
	approve := func(second float64, by string, shown task.Shown) step {
		return decide(second, task.Decision{Action: task.Approve, By: by, Shown: shown})
	}
	unseen := task.Shown{}
	page := func(text string) task.Shown { return task.Shown{Request: "first", Resource: state(text)} }
	approvedBy := func(names ...string) step {
		return func(s *script) {
			if got := s.state.Task.Approvers; !slices.Equal(got, names) {
				s.Errorf("the approvals of %v stand, want those of %v", got, names)
			}
		}
	}
	playAll(t, "", map[string]step{
		"unchanged":                    all(waits(1), approve(1, "a", unseen), holds("aa0"), want(send)),
		"edited while it waits":        all(waits(1), approve(1, "a", unseen), holds("ba0"), want(awaiting), approve(2, "a", unseen), holds("ba0"), want(send)),
		"removed while it waits":       all(waits(1), approve(1, "a", unseen), observe(Read, nothing), want(awaiting)),
		"the page had the edit":        all(waits(1), approve(1, "a", page("ba0")), holds("ba0"), want(send)),
		"which is then undone":         all(waits(1), approve(1, "a", page("ba0")), holds("aa0"), want(awaiting)),
		"the page had another request": all(waits(1), approve(1, "a", task.Shown{Request: "second"}), holds("aa0"), want(awaiting)),
		"another field is edited":      all(waits(1), approve(1, "a", unseen), holds("ab1"), want("wait"), run(3), holds("ab2"), want(awaiting)),
		"a count of views moves":       all(waits(1), approve(1, "a", unseen), holds("aa1"), want("wait"), run(3), holds("aa2"), want(send)),
		"over too long a time":         all(waits(1), approve(1, "a", unseen), holds("aa1"), run(60), holds("aa2"), want(awaiting)),
		"the read fails at the send":   all(waits(1), approve(1, "a", unseen), observe(Read, failed(task.Unknown)), want("wait")),
		"it failed at the start":       all(needs(1), run(0), observe(Read, failed(task.Unknown)), want(awaiting), approve(1, "a", unseen), holds("aa0"), want(awaiting)),
		"the target was held":          all(needs(1), begin(0, Started{Offline: true}), want(awaiting), approve(1, "a", page("aa0")), holds("aa0"), want(send)),
		"two people saw two states": all(waits(2), approve(1, "a", page("aa0")), approve(2, "b", page("ba0")), holds("ba0"), want(awaiting), approvedBy("b"),
			approve(3, "a", unseen), holds("ba0"), want(send)),
		"edited after a throttled send": all(waits(1), approve(1, "a", unseen), holds("aa0"), answer(task.Throttled), run(9), holds("ba0"), want(awaiting)),
		"edited after a lost send":      all(honored, waits(1), approve(1, "a", unseen), holds("aa0"), run(20), holds("ba0"), want(unknown)),
		"not edited after one":          all(honored, waits(1), approve(1, "a", unseen), holds("aa0"), run(20), holds("aa0"), want(send)),
	})
	other := observe(Read, found("1", "2", wire.Mismatch))
	play(t, `, "if_match": "1"`, enforced, waits(1), approve(1, "a", unseen), other, run(7), other, want("conflict/version_changed"))
}

func TestPersonsIDMustNameThisWrite(t *testing.T) {
	inReview := all(lost, run(13), want(unknown))
	written := func(id string, force bool) step {
		return decide(20, task.Decision{Action: task.Written, ResourceID: id, Force: force})
	}
	playAll(t, "", map[string]step{
		"same content":     all(inReview, written("5", false), observe(Read, found("5", "", wire.Match)), want("confirmed/reviewed")),
		"other content":    all(inReview, written("5", false), observe(Read, found("5", "", wire.Mismatch)), want(unknown)),
		"forced":           all(inReview, written("5", true), observe(Read, found("5", "", wire.Mismatch)), want("confirmed/reviewed")),
		"no such resource": all(inReview, written("5", false), observe(Read, nothing), want(unknown)),
		"a malformed id":   all(inReview, written("..", false), observe(Read, failed(task.Refused)), want(unknown)),
		"no way to look":   all(profile(func(p *Plan) { p.HasRead = false }), inReview, written("5", false), want("confirmed/reviewed")),
		"not an update's own, even by force": all(update, lost, run(13), observe(Read, found("1", "", wire.Mismatch)), want(unknown),
			written("5", true), want(unknown)),
	})

	mismatch := all(lost, respond(task.Response{Class: task.OK, ID: "1"}), run(6), observe(Read, found("1", "v", wire.Mismatch)))
	before := play(t, "", mismatch).state.Task
	after := play(t, "", mismatch, written("5", false), observe(Read, nothing), want("needs_review/content_mismatch")).state.Task
	if !reflect.DeepEqual(before.Findings, after.Findings) || !reflect.DeepEqual(before.CandidateIDs, after.CandidateIDs) ||
		before.Summary != after.Summary || before.QueueRevision() != after.QueueRevision() || after.Refusal == nil {
		t.Errorf("a refused id changed the review from\n%+v to\n%+v", before, after)
	}
}

func TestResponseDuringARefusedAttestationIsNotLost(t *testing.T) {
	late := func(s *script) {
		s.state.Task.Record(1, task.Response{Class: task.OK, ID: "1"}, s.plan.Retry, false, s.now)
	}
	s := play(t, "", lost, run(13), decide(20, task.Decision{Action: task.Written, ResourceID: "5"}), late, run(21), observe(Read, nothing), want(unknown))
	if got := s.state.Task; got.Refuses(task.Decision{Task: got.ID, Revision: got.Revision, Action: task.NotWritten, By: "reviewer"}) == nil {
		t.Error("a write that the target has accepted may be sent again, although no worker has looked at the response")
	}
}

func TestRecheckOnlyConfirms(t *testing.T) {
	inReview := all(lookup, lost, run(13), observe(Lookup, nothing), want(unknown), begin(73, TimerFired{}))
	there := func(content wire.Content) step {
		return all(observe(Lookup, found("1", "", "")), observe(Read, found("1", "", content)))
	}
	locked := func(s *script) { s.state.Task.UseLock("lock") }
	playAll(t, "", map[string]step{
		"a late commit":          all(inReview, locked, there(wire.Match), func(s *script) { s.feed(LockRead{Lock: task.Lock{Task: s.state.Task.ID}}) }, want("confirmed/recovered")),
		"found by its token":     all(profile(func(p *Plan) { p.LookupByToken = true }), inReview, there(wire.Match), want("confirmed/recovered")),
		"neither lock nor token": all(inReview, there(wire.Match), want("confirmed/already_present")),
		"other content":          all(inReview, there(wire.Mismatch), want("nochange")),
		"a delete that never left": all(deletes, run(0), observe(Read, found("1", "", "")), run(13), observe(Read, found("1", "", "")), want(unknown),
			func(s *script) { s.state.Task.Record(1, task.Response{Class: task.Unsent}, s.plan.Retry, false, s.now) },
			begin(73, TimerFired{}), observe(Read, nothing), want("nochange")),
		"a ground is not used":      all(inReview, enforced, observe(Lookup, nothing), want("nochange")),
		"another task came between": all(inReview, locked, there(wire.Match), feed(LockRead{Lock: task.Lock{Task: "another"}}), want("confirmed/already_present")),
	})
}

func TestRechecksDoubleUpToAnHour(t *testing.T) {
	s := play(t, "", lost, run(13), want(unknown))
	var minutes []float64
	for next := at(13); ; {
		if next = NextTimer(&s.state.Task, s.plan, next); next.IsZero() {
			break
		}
		minutes = append(minutes, next.Sub(at(13)).Minutes())
	}
	if !reflect.DeepEqual(minutes[:8], []float64{1, 3, 7, 15, 31, 63, 123, 183}) || minutes[len(minutes)-1] != 23*60+3 {
		t.Errorf("rechecks come after these minutes: %v", minutes)
	}
}

func TestReviewKeepsItsResourceUntilTheWriteIsSeen(t *testing.T) {
	queued := respond(task.Response{Class: task.OK, ID: "1", Queued: true})
	for name, c := range map[string]struct {
		script step
		holds  bool
	}{
		"a create that does not show":    {all(lost, queued, run(6), observe(Read, nothing)), true},
		"an update that does not show":   {all(update, lost, queued, run(6), observe(Read, found("1", "", wire.Mismatch))), true},
		"a create that has been altered": {all(lost, respond(task.Response{Class: task.OK, ID: "1"}), run(6), observe(Read, found("1", "", wire.Mismatch))), false},
	} {
		if got := play(t, "", c.script).state.Task; got.Status != wire.NeedsReview || got.HoldsResource(at(0).Add(time.Hour)) != c.holds {
			t.Errorf("%s: it is %s, and should hold its resource: %t", name, got.Status, c.holds)
		}
	}
}
