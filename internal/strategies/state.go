package strategies

import (
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Strategy 5, persisted state: what was sent before the crash? The claim is stored before the request
// leaves, and the response before any verdict that depends on it.

// claim records a send. Its deadline counts from now, the moment at which the send was found to be
// allowed, so a pause after this can only shorten the time that the request has.
func (e *evaluation) claim() Action {
	claim := e.t.Claim(e.plan.Kind, e.plan.LookupRequest, e.plan.Guarantees, e.now)
	if !e.hasLookup() && e.canRead(e.plan.ID) && e.canVerify() && !e.nothingToDelete {
		e.t.MarkReadable()
	}
	window := Window{StartBy: claim.Deadline, Deadline: claim.Deadline}
	if e.t.Intent.ExpiredAt(claim.Deadline) {
		window.StartBy = e.t.Intent.ExpiresAt
	}
	return Send{N: claim.N, Known: e.known(e.plan.ID), Window: window, Notice: e.notice(claim)}
}

// takeOverTime is how long the next worker is assumed to need before it gets to a dead worker's task.
const takeOverTime = 30 * time.Minute

// SaveCanWait reports whether the response that the task has just recorded may be stored together with
// the observation that follows it, which saves a write. A success may, if honored_for would get the next
// worker the same response should this one die first. A refusal may, since until its lookup has run it
// says no more than the claim does, unless a caller waits for it.
func SaveCanWait(t *task.Task, p Plan, now time.Time) bool {
	last, g := t.LastSend(), p.Guarantees
	if last.Response.Class != task.OK {
		return last.NeedsLookup && last.Response.Class == task.Refused && !t.IsCall()
	}
	return len(t.Sends) == 1 && last.Response.Job == "" && t.HasAttemptsLeft(p.Retry) && !t.Intent.ExpiredAt(now.Add(takeOverTime)) &&
		g.HonoredFor > takeOverTime+2*g.Timeout+g.Margin
}

// wasParkedInBackup reports whether the task was restored as a dead letter or as awaiting approval,
// and whether an observation after settles_in could show that it has not been written since.
func (e *evaluation) wasParkedInBackup() bool {
	last := e.t.LastSend()
	return e.plan.Guarantees.Settles && slices.Contains([]wire.Status{wire.DeadLetter, wire.AwaitingApproval}, last.ParkedAs.Status) &&
		len(e.t.OpenSends()) == 1
}
