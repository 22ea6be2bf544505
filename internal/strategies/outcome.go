package strategies

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// This file has the ways in which a task stops, and the words for them that several strategies share.

func (e *evaluation) finish(status wire.Status, reason wire.Reason, summary string) Action {
	return e.stopped(e.t.Finish(status, reason, summary))
}

func (e *evaluation) review(reason wire.Reason, summary string) Action {
	if e.unattended() {
		return e.abandon(reason, summary)
	}
	return e.stopped(e.t.Park(wire.NeedsReview, reason, summary, e.now))
}

// stopped is the action for a task that has just been finished or parked.
func (e *evaluation) stopped(err error) Action {
	switch {
	case err != nil:
		return Abort{err}
	case e.t.Status.Final():
		return Finish{e.t.Status, e.t.Reason}
	}
	return AskPerson{e.t.Status, e.t.Reason}
}

// maxUncheckedInSummary bounds how many unchecked members a summary names.
const maxUncheckedInSummary = 8

// namesOf lists unchecked members in a sentence.
func namesOf(unchecked []string) string {
	if len(unchecked) > maxUncheckedInSummary {
		return strings.Join(unchecked[:maxUncheckedInSummary], ", ") + " and more"
	}
	return strings.Join(unchecked, ", ")
}

// confirm ends a task whose write is there. The summary also says what was not compared.
func (e *evaluation) confirm(reason wire.Reason, summary string) Action {
	if e.t.LastSend().Profile != e.plan.Guarantees.Profile {
		// The look before the send may have gone to another address, so it does not show that the resource is new.
		e.t.SawBeforeWrite(false, e.t.Baseline)
	}
	if unchecked := e.t.Comparison.Unchecked; len(unchecked) > 0 {
		lead := " Sent but not checked: "
		if e.t.Sent == 0 {
			lead = " Neither written nor checked: "
		}
		summary += lead + namesOf(unchecked) + "."
	}
	if why := e.t.Result.Error; why != "" {
		e.t.Note(wire.Evidence{At: e.now, Step: "result", Outcome: "failed", Detail: why})
	}
	return e.finish(wire.Confirmed, reason, summary)
}

func (e *evaluation) expire() Action {
	return e.finish(wire.Rejected, wire.Expired, "The intent expired before it could be written. Nothing was changed.")
}

func (e *evaluation) refused() Action {
	switch last := e.t.LastSend(); {
	case last.JobState == task.JobFailed:
		return e.finish(wire.Rejected, wire.TargetRefused, "The target accepted the write, but its job failed. Nothing was changed.")
	case last.Response.NotFound && e.plan.Kind != task.Create:
		return e.notFound()
	default:
		return e.finish(wire.Rejected, wire.TargetRefused, last.Response.WithStatus("The target refused the write")+". Nothing was changed.")
	}
}

func (e *evaluation) notFound() Action {
	return e.finish(wire.Rejected, wire.NotFound, "The target has no such resource. Nothing was changed.")
}

func (e *evaluation) invalid(cause string) Action {
	e.t.Explain(task.InvalidProblem(cause))
	return e.finish(wire.Rejected, wire.InvalidIntent, task.InvalidSummary(cause))
}

// failUnbound stops a task that has no operation to run.
func (e *evaluation) failUnbound() Action {
	unbound := e.plan.Unbound
	if unbound.Reason == wire.InvalidIntent && e.t.Attestation == nil && !e.t.MayHaveWritten() {
		return e.invalid(unbound.Cause)
	}
	return e.giveUp(unbound.Reason, unbound.Cause)
}

// giveUp stops a task that cannot go on. It is a dead letter only if nothing can have been written.
func (e *evaluation) giveUp(reason wire.Reason, cause string) Action {
	switch e.t.Phase() {
	case task.Attested:
		return e.attestedButUnreadable(cause)
	case task.Accepted:
		return e.review(wire.Unverifiable, "The write was accepted, and could not be verified: "+cause+".")
	case task.InDoubt:
		if over, _ := e.t.DoubtEnds(); e.now.Before(over) {
			return e.waitUntil(over)
		}
		return e.review(wire.OutcomeUnknown, e.sendsInDoubt()+", so the write may be there, and "+cause+".")
	case task.Unconfirmed:
		if over := e.t.LastSend().Over; e.now.Before(over) {
			return e.waitUntil(over)
		}
		answered := e.t.LastSend().Response.WithStatus("The target turned down the write")
		e.t.DoubtErrors("the target answered with an error, and the look that should confirm it failed", e.now)
		return e.review(wire.OutcomeUnknown, answered+", but may have stored it first, and "+cause+".")
	default:
		e.t.Note(wire.Evidence{At: e.now, Step: "give_up", Outcome: string(reason), Detail: cause})
		if e.t.IsCall() { // its caller tries again by itself, so a replay would be a second write
			return e.finish(wire.Rejected, reason, "The write was not made: "+cause+". Nothing was changed.")
		}
		return e.stopped(e.t.Park(wire.DeadLetter, reason, "The write was not made: "+cause+".", e.now))
	}
}

// causeOf is how a send failed, to go at the end of a clause.
func (e *evaluation) causeOf(s task.Send) string {
	if cause := e.t.CauseOf(s); cause != "" {
		return " (" + cause + ")"
	}
	return ""
}

// sendsInDoubt begins a sentence with the unaccounted sends, by their numbers in the evidence. Those also count
// attempts that never left, so the word is not "send". What became of any other send says nothing about them, and stays out.
func (e *evaluation) sendsInDoubt() string {
	var numbers []string
	var latest task.Send
	for _, s := range e.t.Sends {
		if s.Unaccounted() {
			numbers = append(numbers, strconv.Itoa(s.N))
			latest = s
		}
	}
	subject := "Attempt "
	if len(numbers) > 1 {
		subject = "Attempts "
	}
	return subject + strings.Join(numbers, ", ") + " had no clear answer" + e.causeOf(latest)
}

// resource names the task's resource in a sentence.
func (e *evaluation) resource() string {
	if e.t.Resource.ID == "" {
		return "the resource"
	}
	return "resource " + e.t.Resource.ID
}

// asSent claims no more than was compared.
func (e *evaluation) asSent() string {
	if len(e.t.Comparison.Unchecked) > 0 {
		return "with the compared fields as they were sent"
	}
	return "as it was sent"
}

// differences names the fields that differ, to follow "its".
func differences(c task.Comparison) string {
	var fields []string
	for _, d := range c.Diff {
		fields = append(fields, d.Field)
	}
	if len(fields) > 1 {
		return strings.Join(fields, ", ") + " differ from the intent's"
	}
	return cmp.Or(strings.Join(fields, ""), "content") + " differs from the intent's"
}
