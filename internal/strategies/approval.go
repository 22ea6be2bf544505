package strategies

import (
	"time"

	"github.com/writeproof/writeproof/internal/task"
)

// Strategy 6, human confirmation, before a send: may this happen?
//
// An approval covers a request and, for an update or a delete, the state of its resource. The request is
// checked first, since that needs no lock and no read. The resource is checked just before each send.

// approved reports whether the request that the profile now makes needs no approval, or has it.
func (e *evaluation) approved() bool {
	return !e.plan.NeedsApproval || e.t.ApprovedFor(task.Shown{Request: e.plan.RequestDigest}, e.plan.Approvals)
}

// approvalCoversResource reports whether the write needs approval, and changes a resource that can be read.
func (e *evaluation) approvalCoversResource() bool {
	return e.plan.NeedsApproval && e.plan.Kind != task.Create && e.canRead(e.plan.ID)
}

// shown is the request, and the resource as a view has it.
func (e *evaluation) shown(v view) task.Shown {
	shown := task.Shown{Request: e.plan.RequestDigest}
	switch {
	case v.failure != nil:
	case v.single():
		shown.Resource = v.items[0].Snapshot
	case v.empty():
		shown.Resource = task.AbsentSnapshot()
	}
	return shown
}

// checkApproval parks a task whose request has no approval, with its resource as it is now. People are asked
// at once even if that cannot be read, or the target is held. Only what they are shown can then cover it.
func (e *evaluation) checkApproval() Action {
	if e.approved() {
		return nil
	}
	var v view
	if e.approvalCoversResource() && e.purpose == driving && !e.held {
		var action Action
		v, action = e.lookBeforeSend(Observe{Source: Read, Known: e.known(e.plan.ID), Optional: true})
		if request, isNew := action.(Observe); isNew {
			request.Step = Checking // no send follows, so it does not wait for the target's rate
			return request
		}
	}
	return e.askForApproval(v)
}

func (e *evaluation) askForApproval(v view) Action {
	return e.stopped(e.t.AskForApproval(e.shown(v), e.plan.Approvals, e.now))
}

// checkApprovedResource lets an approved write pass only if its resource is as the approvers had it.
func (e *evaluation) checkApprovedResource() Action {
	if !e.approvalCoversResource() {
		return nil
	}
	v, known := e.latestRead()
	if !known {
		var action Action
		v, action = e.require(Read, e.plan.ID)
		if action != nil {
			return action
		}
	}
	now := e.shown(v)
	if e.atVersion(v) {
		e.t.AssumeAsked(now.Resource)
	} else if e.t.Intent.IfMatch != "" && v.single() && v.items[0].Resource.Version != "" {
		return e.endAtOtherVersion(v) // no approval could make this write succeed
	}
	if !e.t.ApprovedFor(now, e.plan.Approvals) && e.t.MayBeApprovedFor(now, e.plan.Approvals) {
		if action := e.findVolatileParts(v); action != nil {
			return action
		}
	}
	e.t.KeepSample(nil, time.Time{})
	if !e.t.ApprovedFor(now, e.plan.Approvals) {
		return e.askForApproval(v)
	}
	return nil
}

// The time between the two reads of findVolatileParts. It is long enough for a clock of whole seconds to
// move, and short enough that a person is unlikely to edit within it.
const (
	shortestSampleGap = 1100 * time.Millisecond
	longestSampleGap  = 10 * time.Second
)

// findVolatileParts reads a resource that has changed a second time. Many resources differ on each read, by
// a count of views, a clock or a signed link, and no approval could ever cover those parts.
func (e *evaluation) findVolatileParts(v view) Action {
	resource := e.shown(v).Resource
	if e.t.Sample == nil {
		e.t.KeepSample(resource, e.now)
	}
	switch gap := v.began.Sub(e.t.SampledAt); {
	case gap < shortestSampleGap:
		return e.postpone(e.t.SampledAt.Add(shortestSampleGap))
	case gap <= longestSampleGap:
		e.t.LearnVolatile(resource)
	}
	return nil
}

// mayResendTo reports whether the approval, if one is needed, also covers the resource that a view shows.
// Where the intent has an if_match, leftVersion answers that.
func (e *evaluation) mayResendTo(v view) bool {
	if !e.approvalCoversResource() || e.t.Intent.IfMatch != "" {
		return e.approved()
	}
	return e.t.ApprovedFor(e.shown(v), e.plan.Approvals)
}
