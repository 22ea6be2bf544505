package strategies

import (
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

func TestLookBeforeASendIsRepeatedIfItFailsByChance(t *testing.T) {
	const recovered, awaiting = "confirmed/recovered", "awaiting_approval/approval_required"
	dropped := Observation{Failure: &task.Response{Class: task.Unknown, Transient: true}}
	readDrops := observe(Read, dropped)
	readDropsSlowly := func(s *script) {
		began := s.now
		s.now = began.Add(slowFailure + time.Millisecond)
		s.feed(Observed{Request: s.action.(Observe), Began: began, Observation: dropped})
	}
	holds := func(content wire.Content) step {
		o := found("1", "", content)
		o.Items[0].Comparison.Unchecked, o.Items[0].Comparison.Basis = []string{"slug"}, "basis"
		o.Items[0].Snapshot = task.Snapshot{task.ComparedPart: string(content)}
		return observe(Read, o)
	}
	partUpdate := all(update, profile(func(p *Plan) { p.SendsUnchecked = true }))
	tentative := profile(func(p *Plan) { p.ReadIsTentative = true })
	needsApproval := profile(func(p *Plan) { p.NeedsApproval, p.Approvals, p.RequestDigest = true, 1, "first" })
	approve := decide(1, task.Decision{Action: task.Approve})
	lostAndFound := all(want(send), run(99), holds(wire.Match))

	playAll(t, "", map[string]step{
		"a baseline":           all(partUpdate, run(0), readDrops, readDrops, holds(wire.Mismatch), lostAndFound, want(recovered)),
		"three times at most":  all(partUpdate, run(0), readDrops, readDrops, readDrops, lostAndFound, want(unknown)),
		"not after a long one": all(partUpdate, run(0), readDropsSlowly, want(send)),
		"a list": all(byContent, run(0), observe(Lookup, dropped), observe(Lookup, list("1")), want(send),
			run(99), observe(Lookup, list("1", "2")), beside(), want(recovered)),
		"a tentative read": all(deletes, tentative, run(0), readDrops, holds(wire.Mismatch), want(send),
			run(99), observe(Read, nothing), want(recovered)),
		"what an approver is shown": all(update, needsApproval, run(0), readDrops, holds(wire.Mismatch), want(awaiting),
			approve, holds(wire.Mismatch), want(send)),
		"a change since the approval": all(update, tentative, needsApproval, run(0), holds(wire.Mismatch), want(awaiting),
			approve, readDrops, holds(wire.Match), want(awaiting)),
	})
}
