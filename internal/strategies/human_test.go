package strategies

import (
	"reflect"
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
