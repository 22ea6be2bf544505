package strategies

import (
	"cmp"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/task"
)

// Strategy 3, the content fingerprint on read-back: is it this version?

// verify reads back a write that the target has accepted.
func (e *evaluation) verify() Action {
	accepted := e.t.AcceptedSends()
	send := accepted[len(accepted)-1]
	id := cmp.Or(send.Response.ID, e.plan.ID)
	e.t.Identify(cmp.Or(e.t.Resource.ID, id))
	switch {
	case send.Response.Job != "" && send.JobState == "":
		return e.pollJob(send)
	case send.JobState == task.JobFailed:
		return e.afterFailedJob(send, id)
	case !e.canVerify():
		return e.confirmUnverified(send, view{})
	}
	v, action := e.observe(id)
	if action != nil {
		return action
	}
	e.record(v)
	switch {
	case e.plan.LowRisk && len(v.items) == 0 && (v.source.Partial || len(v.unproven) > 0):
		return e.confirmUnverified(send, v)
	case (!v.observed || e.isIncomparable(v)) && e.mayGoUnverified(v):
		return e.confirmUnverified(send, v)
	case !v.observed:
		return e.review(wire.Unverifiable, "The write was accepted, but the answer gives no id to read it back by.")
	case v.several():
		return e.reviewSeveral(v.items)
	case e.isWritten(v):
		if action := e.checkSingle(v); action != nil {
			return action
		}
		return e.confirmAccepted(send.Response)
	case e.isIncomparable(v):
		return e.reviewIncomparable(v)
	}
	if action := e.allowWriteToShow(v, send); action != nil {
		return action
	}
	switch {
	case v.single():
		if e.mayStillBeApplied(v, send) {
			e.t.SawUnapplied()
		}
		return e.reviewMismatch(v)
	case v.otherProfile:
		return e.review(wire.Unverifiable, "The write was accepted, and the profile has changed since, so finding nothing proves nothing.")
	}
	return e.review(wire.Unverifiable, "The write was accepted, but the target does not show "+e.resource()+".")
}

// isIncomparable reports whether a view has found the resource, and not one field to compare with what was sent.
func (e *evaluation) isIncomparable(v view) bool {
	return v.single() && v.content() == wire.Unverified && e.plan.Kind != task.Delete
}

// mayGoUnverified reports whether an accepted write may be confirmed although a view has not verified it.
// No schema holds a call to the fields that the profile compares, so it is no fault if it sends only others.
func (e *evaluation) mayGoUnverified(v view) bool {
	return e.plan.LowRisk || e.t.IsCall() && e.isIncomparable(v)
}

// allowWriteToShow has the target observed again for as long as lag could hide an accepted write.
func (e *evaluation) allowWriteToShow(v view, send task.Send) Action {
	applied := clock.Later(send.RespondedAt, send.JobEndedAt)
	lagEnds := applied.Add(e.plan.ReadWait)
	if v.searched && v.empty() && e.plan.Guarantees.Settles {
		lagEnds = clock.Later(lagEnds, send.Settled)
	}
	return e.observeAgain(v, applied, lagEnds)
}

// mayStillBeApplied reports whether a resource with other content may be waiting for an accepted write,
// as opposed to showing what the target has made of it.
func (e *evaluation) mayStillBeApplied(v view, send task.Send) bool {
	switch e.plan.Kind {
	case task.Create:
		return send.Response.Queued && send.JobState != task.JobDone && !e.t.AbsentBefore
	case task.Update:
		return e.wouldShowWrite(v) || send.Response.Queued && send.JobState != task.JobDone
	}
	return true
}

// canVerify reports whether the profile gives a way to verify a write.
func (e *evaluation) canVerify() bool {
	if e.plan.Kind == task.Delete {
		return e.hasRead()
	}
	return e.plan.Compares && (e.hasRead() || e.hasLookup())
}

// recovered judges what the search for an unaccounted send has found.
func (e *evaluation) recovered(v view) Action {
	switch {
	case v.several():
		return e.reviewSeveral(v.items)
	case e.isWritten(v):
		if action := e.checkSingle(v); action != nil {
			return action
		}
		// An update's content may have been there before. Its send may then still be on its way, so it
		// stays unaccounted for, and keeps the resource until it has settled.
		if e.plan.Kind != task.Update || e.leftVersion(v) {
			e.t.WriteFound()
		}
		return e.confirmRecovered()
	case v.content() == wire.Unverified:
		return e.reviewIncomparable(v)
	}
	if action := e.allowForLag(v); action != nil {
		return action
	}
	return e.reviewMismatch(v)
}

func (e *evaluation) confirmRecovered() Action {
	if e.plan.Kind == task.Delete {
		return e.confirm(wire.Recovered, "A send had no clear answer, and the resource is gone.")
	}
	return e.confirm(wire.Recovered, "A send had no clear answer, and "+e.resource()+" is there "+e.asSent()+".")
}

func (e *evaluation) reviewMismatch(v view) Action {
	e.t.SetCandidates(idsOf(v.items))
	if e.plan.Kind == task.Delete {
		return e.review(wire.ContentMismatch, "The delete was accepted, but "+e.resource()+" is still there.")
	}
	return e.review(wire.ContentMismatch, "The target holds "+e.resource()+", but its "+differences(e.t.Comparison)+".")
}

func (e *evaluation) reviewIncomparable(v view) Action {
	e.t.SetCandidates(idsOf(v.items))
	return e.review(wire.Unverifiable, "The target holds "+e.resource()+", but not one field could be compared with what the intent sends.")
}
