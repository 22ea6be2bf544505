package strategies

import (
	"cmp"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// A lookup by name or content also finds resources that are not this write: an older order for the same
// mug, or the "Thanks!" that another task has just posted. So a match counts as the write of a send that
// was not accepted only if both of these are shown:
//
//  1. It is new since the send (listing_age.go).
//  2. It cannot be another task's (listing_others.go).
//
// Any other match is neither presence nor absence. Such a lookup never skips a write.

// Listing describes a lookup by name or content. It is zero for a lookup by key, and if there is none.
type Listing struct {
	// Name is the same for all of a target's writes whose lookups may find each other's resources.
	Name      string
	ByContent bool
	Content   task.ContentDigest
}

// maxCandidates bounds the matches that a review names.
const maxCandidates = 10

func (e *evaluation) listed() bool { return e.plan.Listing.Name != "" }

// takeListSnapshot notes what the lookup finds just before a send. The write does not depend on this lookup,
// which is brief, and goes ahead if it fails.
func (e *evaluation) takeListSnapshot() Action {
	if e.t.WasUnclear && e.t.ListSnapshot.Profile == e.plan.Guarantees.Profile {
		return e.checkLateArrival()
	}
	v, action := e.lookBeforeSend(e.briefLookup(""))
	if action != nil {
		return action
	}
	snapshot := task.ListSnapshot{Profile: e.plan.Guarantees.Profile, At: v.began}
	if v.failure == nil {
		for _, item := range v.items {
			snapshot.Items = append(snapshot.Items, task.ListedAs(item.Resource.ID, item.Differs))
		}
	}
	if o := v.source; v.failure == nil && o.Age == 0 {
		snapshot.ServerTime, snapshot.Complete, snapshot.CompleteAfter = o.ServerTime, !o.Partial, o.CompleteAfter
	}
	e.t.TookListSnapshot(snapshot)
	// A resource with the write's chosen id may have been there with other content.
	mayReplace := e.plan.Listing.ByContent && e.plan.ID != ""
	e.t.SawBeforeWrite(snapshot.Complete && len(snapshot.Items) == 0 && !mayReplace, "")
	return nil
}

// checkLateArrival looks once more for the write of a send that has been ruled out. The task keeps the
// snapshot from before that send, so that its write would still be recognized.
func (e *evaluation) checkLateArrival() Action {
	v, action := e.search()
	if action != nil {
		return action
	}
	if !e.isWritten(v) {
		return e.allowForLagAfterError(v) // a person may have asked for this send soon after an error
	}
	e.record(v)
	return e.alreadyPresent()
}

func (e *evaluation) briefLookup(id string) Observe {
	known := e.known(id)
	known.Brief = true
	return Observe{Source: Lookup, Known: known, Optional: true}
}

// snapshotTime is when the task looked before its send or, if it did not, when it first sent.
func (e *evaluation) snapshotTime() time.Time { return cmp.Or(e.t.ListSnapshot.At, e.t.SentAt) }

// lookUp runs the lookup. The view's items are those that may be the task's own.
func (e *evaluation) lookUp() (view, Action) {
	accepted := e.t.AcceptedSends()
	switch phase := e.t.Phase(); {
	case !e.listed():
	case phase == task.Attested && e.t.Resource.ID != "":
		return e.lookUpAccepted(e.t.Resource.ID)
	case phase == task.Accepted && accepted[len(accepted)-1].JobState != task.JobFailed:
		return e.lookUpAccepted(accepted[len(accepted)-1].Response.ID)
	}
	return e.lookUpNew()
}

// lookUpNew keeps the matches that are shown to be new, and to be no other task's. A business key needs neither.
func (e *evaluation) lookUpNew() (view, Action) {
	if !e.listed() {
		return e.require(Lookup, e.plan.ID)
	}
	v, action := e.require(Lookup, "")
	if action != nil {
		return v, action
	}
	matches := len(v.items)
	v.items, v.unproven = e.sortByAge(v)
	if len(v.items)+len(v.unproven) > 0 {
		if action := e.leaveOthersTheirs(&v, noticeHorizon); action != nil {
			return v, action
		}
	}
	v.items = preferSameContent(v.items)
	switch {
	case len(v.items) > 0:
	case v.contested:
		v.inconclusive = "a match may be another task's write"
	case len(v.unproven) > 0:
		v.inconclusive = "a match is not shown to be new"
	case matches > 0:
		v.inconclusive = "each match is older than the send, or another task's"
	}
	e.noteEvidence(v)
	return v, nil
}

// preferSameContent drops the items with other content if some have the write's. It keeps maxCandidates at most.
func preferSameContent(items []Item) []Item {
	same := slices.DeleteFunc(slices.Clone(items), func(item Item) bool { return item.Differs })
	if len(same) > 0 {
		items = same
	}
	return items[:min(len(items), maxCandidates)]
}

// lookUpAccepted finds the resource of a write that the target has accepted. If the risk is low, it does
// not read through a long list for that.
func (e *evaluation) lookUpAccepted(id string) (v view, action Action) {
	if e.plan.LowRisk {
		v, action = e.fetch(e.briefLookup(id))
	} else {
		v, action = e.require(Lookup, id)
	}
	if action != nil {
		return v, action
	}
	if v.failure != nil || v.outdated {
		v.items, v.failure, v.outdated, v.source.Partial = nil, nil, false, true
		v.inconclusive = "the list could not be read"
		return v, nil
	}
	named := slices.ContainsFunc(v.items, func(item Item) bool { return item.Resource.ID != "" })
	if id != "" && named {
		v.items = slices.DeleteFunc(slices.Clone(v.items), func(item Item) bool { return item.Resource.ID != id })
	} else if action := e.pickWithoutID(&v, id); action != nil {
		return v, action
	}
	e.noteEvidence(v)
	return v, nil
}

// pickWithoutID finds the match of an accepted write where no id tells which it is.
func (e *evaluation) pickWithoutID(v *view, id string) Action {
	matches, response := v.items, e.t.LastSend().Response
	v.items, v.unproven = e.sortByAge(*v)
	isNew := len(v.items) > 0
	if isNew && v.items[0].Resource.ID != "" { // the verdict would name it
		if action := e.leaveOthersTheirs(v, 0); action != nil {
			return action
		}
	}
	madeNew := response.Queued || response.Created != nil && *response.Created
	if !isNew && !madeNew && !e.plan.Listing.ByContent {
		v.items = matches // the target may have put the write into the resource that had the name
	}
	v.items = preferSameContent(v.items)
	switch {
	case len(v.items) == 0 && len(matches) > 0:
		v.inconclusive = "no match is shown to be new, and no other task's"
	case len(v.items) == 0, v.items[0].Comparison.Content != wire.Match, isNew && v.single() && id == "":
	default: // the content is there, but nobody can say which of these resources is the write's
		item := v.items[0]
		item.Resource = wire.Resource{ID: id}
		v.items = []Item{item}
	}
	return nil
}

// traceInList is trace for a lookup by name or content. A read does not show whether its resource is new,
// so it can only confirm that nothing is there.
func (e *evaluation) traceInList() (view, Action) {
	v, action := e.search()
	if action != nil || !v.empty() || !e.canRead(e.plan.ID) {
		return v, action
	}
	read, action := e.require(Read, e.plan.ID)
	if len(read.items) > 0 {
		v.unproven, v.inconclusive = read.items, "the read finds a resource that the lookup does not"
	}
	if read.date.Before(v.date) {
		v.date = read.date
	}
	return v, action
}
