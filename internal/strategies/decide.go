package strategies

import (
	"fmt"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/task"
)

// This file has the whole decision on when a write is sent, and when it is sent again.
//
// A send with no clear response is "unaccounted for". The write is then looked for (reconcile). If that
// shows no trace, and nothing in whyNeverAgain applies, it is sent again on one of four grounds:
//
//  1. The target still remembers the idempotency key, and applies it once (honored_for).
//  2. The write has a precondition that only one of the sends can meet (conditional).
//  3. The write would have shown by now, and does not (settles_in).
//  4. A person says that it was not written. task.Apply then rules out the earlier sends.
//
// With no ground, a person is asked.
//
// A send that certainly wrote nothing needs no ground (write). Either it never reached the target, or it
// got a temporary error: throttling, a busy target, or credentials that the target refuses from every task
// (turnedDown). A write that can be looked for believes no error until that has found nothing (confirmError).
//
// A write that the target has accepted is sent again only on ground 4.

// ground is one of grounds 1 to 3, by its name in the evidence.
type ground string

const (
	keyHonored   ground = "key_honored"
	conditional  ground = "conditional"
	provedAbsent ground = "proved_absent"
)

// decide goes by what is known about the task's earlier sends.
func (e *evaluation) decide() Action {
	if e.failedInOutage() {
		e.t.ExcuseLastSend()
		e.t.Postpone(clock.Later(e.t.NotBefore, e.afterOutageFailure(e.t.LastSend().RespondedAt)))
	}
	phase := e.t.Phase()
	if phase == task.Unwritten && e.t.Intent.ExpiredAt(e.now) {
		return e.expire()
	}
	if action := e.checkCaller(); action != nil {
		return action
	}
	if e.now.Before(e.t.NotBefore) {
		return e.waitUntil(e.t.NotBefore)
	}
	switch phase {
	case task.Unwritten:
		return e.write()
	case task.Unconfirmed:
		return e.confirmError()
	case task.TurnedDown:
		return e.turnedDown()
	case task.InDoubt:
		return e.reconcile()
	case task.Accepted:
		return e.verify()
	default:
		return e.checkAttestation()
	}
}

// failedInOutage reports whether the latest send would end the task, although the whole target has
// since turned out to be down, or to refuse everybody's credentials. Flow control then holds the target
// (e.held), and the send is excused: it is not held against the task, which gets one more try.
func (e *evaluation) failedInOutage() bool {
	if e.t.LastSendTurnedDown() {
		return e.held && e.t.LastSend().Response.Class == task.Unauthorized
	}
	return e.held && !e.t.HasAttemptsLeft(e.plan.Retry)
}

// write sends a task that has changed nothing so far, if it passes every check.
func (e *evaluation) write() Action {
	if action := e.checkPolicy(); action != nil {
		return action
	}
	if !e.t.HasAttemptsLeft(e.plan.Retry) {
		return e.giveUp(wire.AttemptsExhausted, fmt.Sprintf("%d attempts failed%s", e.t.Attempts, e.causeOf(e.t.LastSend())))
	}
	action := e.firstAction(
		(*evaluation).checkApproval, // strategy 6: may this happen?
		(*evaluation).permitToPrepare,
		(*evaluation).takeLock,
		(*evaluation).checkSuperseded,
		(*evaluation).checkAbsent,  // strategy 2: is it there already?
		(*evaluation).checkVersion, // strategy 4: has someone changed it meanwhile?
		(*evaluation).checkApprovedResource,
		(*evaluation).readBaseline,
		(*evaluation).preflight,
		(*evaluation).permitToSend,
	)
	if action != nil {
		return action
	}
	return e.claim() // strategy 5: the claim is stored before the request leaves
}

// firstAction applies rules in order, and stops at the first that asks for an action. It returns nil if none does.
func (e *evaluation) firstAction(rules ...func(*evaluation) Action) Action {
	for _, rule := range rules {
		if action := rule(e); action != nil {
			return action
		}
	}
	return nil
}

// maxBusyRetries is how often a write is tried again after a conflict although its version is current.
const maxBusyRetries = 2

// turnedDown deals with the target's refusal of the only send that could have written. The write is
// tried again if the refusal is not about this write: the target is busy, or refuses everybody's credentials.
func (e *evaluation) turnedDown() Action {
	last := e.t.LastSend()
	switch {
	case last.Response.Class == task.Stale:
		return e.observeAfterStale()
	case last.Response.Class != task.Unauthorized:
		return e.refused()
	case e.outage == nil:
		return CheckOutage{}
	case *e.outage:
		e.t.ExcuseLastSend()
		return e.postpone(e.afterOutageFailure(last.RespondedAt))
	}
	return e.giveUp(wire.Unauthorized, last.Response.WhyUnauthorized(""))
}

// retryIfBusy deals with a conflict although the resource is still at the intent's if_match.
func (e *evaluation) retryIfBusy() Action {
	if e.t.BusyRetries >= maxBusyRetries {
		return e.refused()
	}
	e.t.ExcuseBusyTarget()
	return e.postpone(e.t.LastSend().RespondedAt.Add(e.plan.Retry.Delay(e.t.BusyRetries)))
}

// reconcile deals with a send that is unaccounted for. It looks for the write. If that shows no trace,
// it sends again on a stated ground. If there is no ground, it asks a person.
func (e *evaluation) reconcile() Action {
	if action := e.takeLock(); action != nil {
		return action
	}
	v, action := e.trace()
	if action != nil {
		return action
	}
	e.record(v)
	if e.showsWrite(v) {
		if action := e.allowEarlierEditToShow(v); action != nil {
			return action
		}
		return e.recovered(v)
	}

	settled := e.settledAt()
	if e.wasParkedInBackup() && e.wouldShowWrite(v) {
		if action := e.observeAgain(v, e.t.UpdatedAt, settled); action != nil {
			return action
		}
		return e.stopped(e.t.ParkAgain(e.now))
	}
	if why := e.whyNeverAgain(v); why != "" {
		return e.reviewOnceOver(v, time.Time{}, why)
	}
	switch g := e.groundToResend(v); {
	case g == provedAbsent:
		e.t.Note(wire.Evidence{At: e.now, Step: "resend", Outcome: string(g)})
		e.t.ObservationWorked()
		e.t.ProveAbsent()
		e.forgetOldViews()
		return e.evaluate()
	case g != "":
		return e.resend(g)
	case e.wouldShowWrite(v) && e.plan.Guarantees.Settles && e.guaranteesApply():
		return e.reviewOnceOver(v, settled, "no guarantee is left that allows another send") // ground 3 may still come
	case e.t.Baseline != "" && e.t.Baseline != baseline(v) && !v.otherProfile:
		return e.reviewOnceOver(v, time.Time{}, "the resource has changed since just before the send")
	}
	return e.reviewOnceOver(v, time.Time{}, "no guarantee of its profile allows another send")
}

// whyNeverAgain says why no ground could allow another send. It is empty if one might.
func (e *evaluation) whyNeverAgain(v view) string {
	switch {
	case v.listedOnly:
		return "the lookup lists a resource that cannot be read"
	case e.leftVersion(v):
		return "the resource is no longer at the version that the write was based on"
	case e.superseded(): // only a recovered task can be in doubt without having held its lock
		return "a later update of the same resource has been applied"
	case e.plan.NotAllowed:
		return "the agent is no longer allowed to make this write"
	case !e.mayResendTo(v):
		return "another send would need approval"
	case e.t.LastSendTurnedDown():
		return "the target turned down a later send, which says nothing about the earlier one"
	case e.t.Intent.ExpiredAt(e.now):
		return "the intent has expired"
	case !e.t.HasAttemptsLeft(e.plan.Retry):
		return "every attempt is used up"
	}
	return ""
}

// groundToResend returns the ground that allows another send now, or "" if none does.
// The view has shown no trace of the write.
func (e *evaluation) groundToResend(v view) ground {
	g := e.plan.Guarantees
	first := e.t.Sends[slices.IndexFunc(e.t.Sends, task.Send.Unaccounted)]
	keyForgotten := first.At.Add(g.HonoredFor - g.Margin)
	// Grounds 1 and 2 send at once. Ground 3 first rules the send out, and write then rejects a task that is over its quota.
	// And it asks for the caller of a call that may never have been sent, who may have made it again since the backup.
	mayWrite := !e.overQuota() && (!e.t.NeedsCaller() || !slices.ContainsFunc(e.t.Sends, task.Send.Presumed))
	switch {
	case !e.guaranteesApply():
		return ""
	case g.HonoredFor > 0 && mayWrite && !e.now.Add(g.Timeout).After(keyForgotten): // the whole new request must fit
		return keyHonored
	case g.Conditional && mayWrite:
		return conditional
	case g.Settles && e.wouldShowWrite(v) && v.date.After(e.settledAt()) && e.t.AbsenceProofs() < max(g.MaxResends, 1):
		return provedAbsent
	}
	return ""
}

// settledAt is when the write of every send so far has had to show, if the profile has settles_in.
func (e *evaluation) settledAt() time.Time {
	_, settled := e.t.DoubtEnds()
	return clock.Later(settled, e.errorLagEnds())
}

// guaranteesApply reports whether every unaccounted send left under the current profile. No guarantee
// applies to a task that was restored while it waited for a person, who may have closed it since the backup.
func (e *evaluation) guaranteesApply() bool {
	return !slices.ContainsFunc(e.t.Sends, func(s task.Send) bool {
		return s.Unaccounted() && (s.Profile != e.plan.Guarantees.Profile || s.ParkedAs != task.ParkedAs{})
	})
}

// resend sends beside an unaccounted send. Waiting for the permit takes time, and the ground is judged
// again after that, like the rest of the decision.
func (e *evaluation) resend(g ground) Action {
	e.t.ObservationWorked()
	if due := e.t.LastSend().RespondedAt.Add(e.plan.Retry.Delay(e.t.Attempts)); e.now.Before(due) {
		return e.waitUntil(due)
	}
	if action := e.permitToSend(); action != nil {
		return action
	}
	e.t.Note(wire.Evidence{At: e.now, Step: "resend", Outcome: string(g)})
	e.t.ConfirmErrors() // reconcile has just looked for the write
	return e.claim()
}
