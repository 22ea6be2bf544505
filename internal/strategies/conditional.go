package strategies

import (
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Strategy 4, the conditional write: has someone changed it meanwhile?

// checkVersion reads before a delete, and before an update whose if_match the target does not enforce.
func (e *evaluation) checkVersion() Action {
	checks := e.t.Intent.IfMatch != "" && !e.plan.Guarantees.Conditional
	if action := e.tryRead(checks); action != nil {
		return action
	}
	if !checks && (e.plan.Kind != task.Delete || !e.hasRead()) {
		return nil
	}
	if !e.canRead(e.plan.ID) {
		return e.invalid("the resource must be read before this write, and its id is not known")
	}
	v, action := e.require(Read, e.plan.ID)
	if action != nil {
		return action
	}
	e.t.SawNothing()
	if v.single() {
		e.record(v)
	}
	switch {
	case v.single() && (!checks || e.atVersion(v)):
		return nil
	case v.single() && v.items[0].Resource.Version == "":
		return e.invalid(`"if_match" cannot be checked, because the target gives no version for the resource`)
	}
	return e.endAtOtherVersion(v)
}

// endAtOtherVersion ends a task whose resource, before the send, is gone or has left the intent's if_match.
func (e *evaluation) endAtOtherVersion(v view) Action {
	if action := e.allowForLag(v); action != nil {
		return action
	}
	switch {
	case v.single():
		e.record(v)
		return e.versionChanged(v)
	case e.plan.Kind == task.Delete && e.t.WasUnclear && e.t.LastSend().Profile == e.plan.Guarantees.Profile:
		e.record(v)
		return e.confirmRecovered()
	case e.t.IsCall() && e.t.Intent.IfMatch == "": // its caller is to get the target's own answer
		e.nothingToDelete = true
		return nil
	}
	return e.notFound()
}

// observeAfterStale finds out why the target turned a send down as stale.
func (e *evaluation) observeAfterStale() Action {
	if e.listed() { // confirmError has looked, and an older resource of that name explains nothing
		return e.refused()
	}
	send := e.t.LastSend()
	v, action := e.trace()
	if action == nil && !v.observed {
		v, action = e.observe(send.Response.ID)
	}
	if action != nil {
		return action
	}
	// The target has just said that something is there, or has changed. A view that disagrees may lag.
	e.record(v)
	if v.observed && !e.explainsStale(v) {
		if action := e.observeAgain(v, send.RespondedAt, send.RespondedAt.Add(e.plan.ReadWait)); action != nil {
			return action
		}
	}
	switch {
	case v.listedOnly:
		return e.unreadableMatch()
	case v.empty() && v.otherProfile && send.NeedsLookup:
		e.t.DoubtErrors(errorUnderOtherProfile, e.now)
		return e.evaluate()
	case len(v.items) > 0 && e.plan.LookupByToken && e.t.AbsentBefore && send.NeedsLookup:
		e.t.DoubtErrors("the target answered with a conflict, but a resource has turned up with this task's token", e.now)
		return e.evaluate()
	}
	e.t.ConfirmErrors()
	switch {
	case e.plan.Kind == task.Create && len(v.items) > 0:
		return e.alreadyThere(v)
	case e.provesWrite(v):
		return e.alreadyPresent()
	case e.atVersion(v):
		return e.retryIfBusy()
	case e.t.Intent.IfMatch != "" && v.single() && v.items[0].Resource.Version != "":
		return e.versionChanged(v)
	}
	return e.refused()
}

// explainsStale reports whether a view shows the write, or what stood in its way.
func (e *evaluation) explainsStale(v view) bool {
	if v.listedOnly || e.atVersion(v) {
		return false
	}
	return e.showsWrite(v) || v.single() && e.leftVersion(v) || v.empty() && e.plan.Kind == task.Delete
}

// versionChanged ends an update or a delete whose resource is not at the version that it was based on.
func (e *evaluation) versionChanged(v view) Action {
	if e.provesWrite(v) {
		return e.alreadyPresent()
	}
	return e.finish(wire.Conflict, wire.VersionChanged,
		"The write was based on another version of "+e.resource()+": the current one is "+v.items[0].Resource.Version+". Nothing was changed.")
}

// atVersion reports whether the resource is still at the intent's if_match. A proxy that compresses a
// response marks its ETag as weak, which is no change of version.
func (e *evaluation) atVersion(v view) bool {
	return e.t.Intent.IfMatch != "" && v.single() &&
		strings.TrimPrefix(v.items[0].Resource.Version, "W/") == strings.TrimPrefix(e.t.Intent.IfMatch, "W/")
}

// leftVersion reports whether the resource has left the intent's if_match. If the read gives no version,
// it is assumed to have, unless the target enforces the precondition.
func (e *evaluation) leftVersion(v view) bool {
	if e.t.Intent.IfMatch == "" || !v.observed || e.atVersion(v) {
		return false
	}
	return !v.single() || v.items[0].Resource.Version != "" || !e.plan.Guarantees.Conditional
}
