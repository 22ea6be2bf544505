package strategies

import (
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// The resource of an update or an upsert is there before the write, and may have some or all of its content
// already. So what a read says about the write can depend on the baseline: the resource just before the send.

// mayOverwrite reports whether the write is an update, or a create that may be an upsert.
func (e *evaluation) mayOverwrite() bool { return e.plan.Kind == task.Update || e.plan.MayReplace }

// readBaseline notes what a write is about to change, if it may later have to be shown that the write
// was applied, or that it was not. The write does not depend on this read, and goes ahead if it fails.
func (e *evaluation) readBaseline() Action {
	if !e.mayOverwrite() {
		return nil
	}
	g := e.plan.Guarantees
	// Only an update is ruled out by its compared fields, and with an if_match the version tells instead.
	byFields := e.plan.Kind == task.Update && e.t.Intent.IfMatch == ""
	absentBefore := e.plan.Kind == task.Create && e.t.AbsentBefore
	mayRuleOut := byFields && (g.Settles || g.JobWait > 0)
	if !mayRuleOut && !e.plan.SendsUnchecked && !e.plan.Clears || !e.canRead(e.plan.ID) {
		e.t.SawBeforeWrite(absentBefore, "")
		e.t.ForgetDifference()
		return nil
	}
	v, known := e.latestRead()
	if !known {
		var action Action
		v, action = e.lookBeforeSend(Observe{Source: Read, Known: e.known(e.plan.ID), Optional: true})
		if action != nil {
			return action
		}
	}
	digest := ""
	if byFields {
		digest = baseline(v)
	}
	if e.plan.Kind == task.Update {
		absentBefore = v.absent() && e.differsBeforeSend(v)
	}
	e.t.SawBeforeWrite(absentBefore, digest)
	e.t.ForgetDifference()
	if e.differsBeforeSend(v) {
		e.t.SawDifference(basisOf(v))
	}
	return nil
}

// latestRead returns the view that the decision has just gone past, if that is a read of the task's resource.
// The checks before a send share one read in this way.
func (e *evaluation) latestRead() (view, bool) {
	if e.used == 0 {
		return view{}, false
	}
	v := e.views[e.used-1]
	return v, v.request.Source == Read && v.request.Known.ID == e.plan.ID && !v.request.Optional
}

// baseline is a digest of the compared fields, or empty if the view says nothing about them.
func baseline(v view) string {
	switch {
	case v.failure != nil:
		return ""
	case v.absent():
		return task.AbsentBaseline
	case v.content() == wire.Unverified:
		return ""
	}
	return v.items[0].Comparison.Digest.Found
}

// differsBeforeSend reports whether a view shows that the resource lacks the update's content right now.
// One that a cache has kept, or that is of another version than the update's, may be of an earlier state.
func (e *evaluation) differsBeforeSend(v view) bool {
	cached := v.began.Sub(v.date) > time.Second
	if v.failure != nil || cached || e.leftVersion(v) {
		return false
	}
	return v.absent() || v.content() == wire.Mismatch
}

// basisOf is empty if the view has no resource.
func basisOf(v view) string {
	if !v.single() {
		return ""
	}
	return v.items[0].Comparison.Basis
}

// provesWrite reports whether a view can confirm a task that has no accepted send.
//
// An update or an upsert may send members that no compared field reads, and may be meant to change only those.
// Or it may be meant only to remove what it leaves out. Its compared fields then match whether it was applied or not. So that match counts only if it is new.
func (e *evaluation) provesWrite(v view) bool {
	if !e.isWritten(v) {
		return false
	}
	if !e.mayOverwrite() || len(v.items[0].Comparison.Unchecked) == 0 && !e.plan.Clears {
		return true
	}
	return e.t.Sent > 0 && !v.otherProfile && e.t.DifferedUnder(basisOf(v))
}

// allowEarlierEditToShow keeps a lagging read from confirming an update that undoes a recent edit. Such a
// read still shows the content from before that edit, which is the content that the update sends.
func (e *evaluation) allowEarlierEditToShow(v view) Action {
	if e.plan.Kind != task.Update || e.t.Differed || e.leftVersion(v) {
		return nil
	}
	return e.observeAgain(v, e.t.SentAt, e.t.SentAt.Add(e.plan.ReadWait))
}
