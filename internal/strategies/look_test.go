package strategies

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

func TestAnotherLookKeepsTheReviewAndItsPlace(t *testing.T) {
	const mismatch = "needs_review/content_mismatch"
	differs := observe(Read, found("1", "v", wire.Mismatch))
	inReview := all(lost, respond(task.Response{Class: task.OK, ID: "1"}), run(6), differs, want(mismatch))
	look := decide(20, task.Decision{Action: task.Recheck})
	before := play(t, "", inReview).state.Task

	for name, script := range map[string]step{
		"under way":       all(look, want("read")),
		"the read fails":  all(look, observe(Read, failed(task.Unknown)), want(mismatch)),
		"a long wait":     all(look, observe(Read, Observation{Failure: &task.Response{Class: task.Throttled, RetryAfter: time.Hour}}), want(mismatch)),
		"in an outage":    all(held, look, observe(Read, failed(task.Unsent)), want(mismatch)),
		"the same, twice": all(look, differs, want(mismatch), decide(30, task.Decision{Action: task.Recheck}), differs, want(mismatch)),
	} {
		after := play(t, "", inReview, script).state.Task
		if after.QueueRevision() != before.QueueRevision() {
			t.Errorf("%s: the task has lost its entry in the queue", name)
		}
		if after.Parked() && (after.Summary != before.Summary || !slices.Equal(after.CandidateIDs, before.CandidateIDs)) {
			t.Errorf("%s: the review is now %q about %v", name, after.Summary, after.CandidateIDs)
		}
	}

	gone := play(t, "", inReview, look, observe(Read, nothing), want("needs_review/unverifiable")).state.Task
	if gone.QueueRevision() <= before.QueueRevision() {
		t.Error("a review for another reason has no entry of its own")
	}
}

func TestLateResponseEndsAnotherLook(t *testing.T) {
	late := func(s *script) {
		s.state.Task.Record(1, task.Response{Class: task.OK, ID: "1"}, s.plan.Retry, false, s.now)
	}
	inReview := all(lookup, lost, run(13), observe(Lookup, nothing), want(unknown))
	look := decide(20, task.Decision{Action: task.Recheck})
	readFails := observe(Read, failed(task.Unknown))
	playAll(t, "", map[string]step{
		"before it": all(inReview, late, look, readFails, want("wait")),
		"during it": all(inReview, look, late, run(21), readFails, want("wait")),
	})
}

func TestWrittenSaysWhatWasFound(t *testing.T) {
	written := decide(20, task.Decision{Action: task.Written})
	inReview := all(lookup, lost, run(13), observe(Lookup, nothing), want(unknown))
	two := Observation{Items: slices.Concat(found("1", "", "").Items, found("2", "", "").Items)}
	for says, script := range map[string]step{
		"did not find it":            all(inReview, written, observe(Lookup, nothing)),
		"found at least 2 resources": all(inReview, written, observe(Lookup, two)),
		"not one field":              all(inReview, written, observe(Lookup, found("1", "", "")), observe(Read, found("1", "", ""))),
		"the read does not find":     all(inReview, written, observe(Lookup, found("1", "", "")), observe(Read, nothing)),
		"too long to read through":   all(inReview, written, observe(Lookup, Observation{Partial: true})),
		"the profile has changed":    all(inReview, moved, written, observe(Lookup, nothing)),
		"no way to look":             all(lost, run(13), want(unknown), written),
		"and forced that decision. ": all(inReview, decide(20, task.Decision{Action: task.Written, ResourceID: "5", Force: true}), observe(Read, nothing)),
	} {
		got := play(t, "", script, want("confirmed/reviewed")).state.Task.Summary
		if !strings.Contains(got, says) {
			t.Errorf("the summary lacks %q: %s", says, got)
		}
	}
}
