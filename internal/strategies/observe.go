package strategies

import (
	"cmp"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/task"
)

// Each way to observe returns either a view that can be believed, or the action to take instead:
// to make the request, to try it again later, or to give up.

func (e *evaluation) canRead(id string) bool {
	return e.hasRead() && (id != "" || !e.plan.ReadNeedsID)
}
func (e *evaluation) hasLookup() bool { return e.plan.LookupRequest != "" }

// observe reads the resource by its id if it can, and searches for it otherwise.
func (e *evaluation) observe(id string) (view, Action) {
	if e.canRead(id) {
		return e.require(Read, id)
	}
	return e.search()
}

// trace looks for a write whose response gave no id. Absence counts only if the read and the lookup agree.
func (e *evaluation) trace() (view, Action) {
	if e.listed() {
		return e.traceInList()
	}
	first, action := e.observe(e.plan.ID)
	if action != nil || !first.empty() || first.searched || !e.hasLookup() {
		return first, action
	}
	v, action := e.search()
	v.began = first.began
	if first.date.Before(v.date) {
		v.date = first.date
	}
	return v, action
}

// search runs the lookup, and reads its match if there is just one.
func (e *evaluation) search() (view, Action) {
	if !e.hasLookup() {
		return view{began: e.now, date: e.now}, nil
	}
	v, action := e.lookUp()
	if action != nil || !v.single() || !e.canRead(v.items[0].Resource.ID) {
		return v, action
	}
	read, action := e.require(Read, v.items[0].Resource.ID)
	v.items, v.listedOnly = read.items, len(read.items) == 0
	return v, action
}

// require returns an observation that is complete and recent enough.
func (e *evaluation) require(source Source, id string) (view, Action) {
	v, action := e.fetch(Observe{Source: source, Known: e.known(id)})
	switch {
	case action != nil:
		return v, action
	case v.failure != nil:
		return v, e.observationFailed(source, *v.failure)
	case v.outdated && (e.purpose == cancelling || e.t.Attestation != nil):
		return v, e.observationFailed(source, tooOld)
	case v.outdated:
		last := e.t.LastSend()
		_, settled := e.t.DoubtEnds()
		return v, e.observeAgain(v, last.At, clock.Later(clock.Later(last.At, last.RespondedAt), settled))
	}
	return v, nil
}

// fetch returns the run's next view for a request, whatever it is worth, or the action that gets it.
// Views are used in order, so one that the decision needs after another was also made after it.
func (e *evaluation) fetch(request Observe) (view, Action) {
	for i := e.used; i < len(e.views); i++ {
		if made := e.views[i].request; made.Source == request.Source && made.Known.ID == request.Known.ID && made.Optional == request.Optional {
			e.used = i + 1
			return e.views[i], nil
		}
	}
	switch phase := e.t.Phase(); {
	case e.purpose == rechecking:
		request.Step = Rechecking
	case e.purpose == cancelling || phase == task.Attested || e.t.Look != nil:
		request.Step = Answering
	case phase == task.Unwritten:
		request.Step = Preparing
	default:
		request.Step = Checking
	}
	return view{}, request
}

func (e *evaluation) known(id string) Known {
	return Known{
		ID: id, SentAt: e.t.SentAt, ExcludedIDs: e.t.ExcludedIDs, Response: e.t.Receipt.Body,
		Since: e.t.ListSnapshot.CompleteAfter, Within: e.now.Sub(e.snapshotTime()),
		ForAbsence: e.plan.Guarantees.Settles && e.t.Phase() == task.InDoubt,
	}
}

// observationFailed has a lookup or a read tried again later, or gives up.
func (e *evaluation) observationFailed(source Source, failure task.Response) Action {
	if e.refusedAlike(failure) {
		return e.believeError(view{began: e.now, date: e.now})
	}
	if e.purpose == cancelling {
		return e.refuseCancel("the target answered a send with an error, and the " + string(source) + " that must confirm it failed (" + failure.Detail + ")")
	}
	if e.t.Look != nil {
		// The person can ask again. Retries would leave them without a choice for as long as those last.
		return e.stopped(e.t.ReturnToReview(e.now))
	}
	if action := e.retryLater(failure); action != nil {
		return action
	}
	if failure.Class == task.Unauthorized {
		return e.giveUp(wire.Unauthorized, failure.WhyUnauthorized(" for the "+string(source)))
	}
	return e.giveUp(wire.AttemptsExhausted, "the "+string(source)+" keeps failing ("+failure.Detail+")")
}

// attestationTries bounds the tries at reading back a write that a person says is there. They should
// not wait an hour for a read that may be the very thing that is broken.
const attestationTries = 3

// retryLater counts a failed observation, and has it tried again. It returns nil after the last try.
// Failures during an outage are not counted.
func (e *evaluation) retryLater(failure task.Response) Action {
	attested, tries := e.t.Attestation != nil, e.plan.Retry.Attempts
	if attested {
		tries = min(tries, attestationTries)
	}
	last := failure.Class == task.Unauthorized || attested && failure.Class == task.Refused ||
		(attested || !failure.NamesWait()) && e.t.ObserveFailures+1 >= tries
	switch {
	case e.purpose == rechecking:
		return NoChange{}
	case last && !attested && !e.held && e.outage == nil:
		return CheckOutage{}
	case !attested && (e.held || last && *e.outage):
		e.t.ObservationFailed(failure, false)
		return e.postpone(clock.Later(e.now.Add(failure.RetryAfter), e.afterOutageFailure(e.now)))
	}
	e.t.ObservationFailed(failure, attested || !failure.NamesWait())
	if last {
		return nil
	}
	return e.postpone(e.now.Add(cmp.Or(failure.RetryAfter, e.plan.Retry.Delay(e.t.ObserveFailures))))
}

// unreadableMatch treats a match that the read does not find as a failed read, once lag is ruled out.
func (e *evaluation) unreadableMatch() Action {
	failure := task.Response{Class: task.Unknown, Detail: "the lookup lists a resource that the read does not find"}
	e.t.Note(wire.Evidence{At: e.now, Step: string(Read), Outcome: "failed", Detail: failure.Detail})
	return e.observationFailed(Read, failure)
}

// preflightID is read when the task has no resource to read yet. Any clear response will do, "not found" too.
const preflightID = "0"

// preflight tests a target that may still be down with a request that changes nothing, so that the
// breaker's trial does not cost an unclear send.
func (e *evaluation) preflight() (action Action) {
	switch {
	case !e.needsPreflight:
	case e.plan.HasRead:
		_, action = e.fetch(Observe{Source: Read, Known: e.known(cmp.Or(e.plan.ID, preflightID)), Optional: true})
	case e.hasLookup() && !e.looksUpBeforeWrite() && !e.listed():
		_, action = e.fetch(Observe{Source: Lookup, Known: e.known(e.plan.ID), Optional: true})
	}
	return action
}

// afterOutageFailure is soon, whatever the backoff, since flow control decides when to try the target again.
func (e *evaluation) afterOutageFailure(failedAt time.Time) time.Time {
	return failedAt.Add(min(e.plan.Retry.Backoff, time.Second))
}
