package strategies

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// view is an observation together with what decides how much it proves.
type view struct {
	request Observe
	// observed is false if the profile gives no way to observe the resource.
	observed bool
	// failure is nil if the observation was complete. If it is not, items means nothing.
	failure *task.Response
	items   []Item
	job     JobStatus

	// began is when the request started. date is the earliest time that the response can be from, which
	// is before began if it came from a cache.
	began, date time.Time
	// outdated is true if the response is from before the send that it should tell about.
	outdated bool
	// otherProfile is true if such a send left under another profile. The write may then be at an
	// address where this observation did not look, so finding nothing proves nothing.
	otherProfile bool

	// searched is true if the lookup ran.
	searched bool
	// listedOnly is true if the lookup has a match that the read does not find. That is neither
	// presence nor absence.
	listedOnly bool

	// source is the observation as it came, and ended is when it did.
	source Observation
	ended  time.Time
	// inconclusive says why a lookup by name or content that has no items does not show absence either.
	inconclusive string
	// unproven has its matches that may be the write or not, and contested is true if one may be another task's.
	unproven  []Item
	contested bool
}

// empty reports whether the observation found nothing, and absent whether that counts as evidence.
func (v view) empty() bool {
	return v.observed && !v.listedOnly && v.inconclusive == "" && len(v.items) == 0
}
func (v view) absent() bool  { return v.empty() && !v.otherProfile }
func (v view) single() bool  { return len(v.items) == 1 }
func (v view) several() bool { return len(v.items) > 1 }

// content is Unverified unless there is a single item with a field to compare.
func (v view) content() wire.Content {
	if !v.single() {
		return wire.Unverified
	}
	return cmp.Or(v.items[0].Comparison.Content, wire.Unverified)
}

// judge says what an observation is worth as evidence. Every rule sees observations only through it.
// That a lookup has read every page is for the target to ensure: if it has not, it reports a failure, or that it is partial.
func judge(o Observed, t *task.Task, p *Plan) view {
	v := view{
		request: o.Request, observed: true, searched: o.Request.Source == Lookup,
		failure: o.Failure, items: o.Items, job: o.Job, began: o.Began, date: o.Began, source: o.Observation,
	}
	if o.Partial {
		v.inconclusive = "the list is too long to read through"
	}
	if v.searched && len(t.ExcludedIDs) > 0 {
		v.items = slices.DeleteFunc(slices.Clone(v.items), func(item Item) bool { return slices.Contains(t.ExcludedIDs, item.Resource.ID) })
	}
	open := t.OpenSends()
	v.otherProfile = slices.ContainsFunc(open, func(s task.Send) bool { return s.Profile != p.Guarantees.Profile })
	if !o.HasAge || o.Failure != nil {
		return v
	}
	v.date = o.Began.Add(-o.Age - time.Second) // a cache rounds the age down to whole seconds
	if len(open) > 0 {
		// To confirm an error, absence must date from after the response. The write may have been stored just before it.
		last := open[len(open)-1]
		v.outdated = o.Age > 0 && o.Began.Add(-o.Age).Before(last.At) || last.NeedsLookup && v.empty() && v.date.Before(last.RespondedAt)
	} else if o.Age > p.ReadWait {
		v.failure = &tooOld
	}
	return v
}

// tooOld is the failure of an observation that a cache answered with an old response.
var tooOld = task.Response{Class: task.Unknown, Detail: `a cache gave a response that is too old to prove anything; "cache_bust" may help`}

// admitEvidence judges an observation, and adds it to the task's evidence.
func (e *evaluation) admitEvidence(o Observed) view {
	v := judge(o, e.t, e.plan)
	v.ended = e.now
	// The matches of a lookup by name or content are noted once it is known which of them count.
	notYet := e.listed() && v.searched && v.failure == nil && !v.outdated
	if !o.Request.Optional && !notYet {
		e.noteEvidence(v)
	}
	return v
}

func (e *evaluation) noteEvidence(v view) {
	note := wire.Evidence{At: v.began, Step: string(v.request.Source), HTTPStatus: v.source.HTTPStatus}
	switch {
	case v.failure != nil:
		note.Outcome, note.HTTPStatus, note.Detail = "failed", v.failure.HTTPStatus, v.failure.Detail
		note.Cause = v.failure.Cause
	case v.outdated:
		note.Outcome, note.Detail = "failed", tooOld.Detail
	case v.request.Source == Job:
		note.Outcome = string(v.job.State)
	case v.empty():
		note.Outcome = "absent"
		if v.searched && len(e.t.ExcludedIDs) > 0 {
			note.Detail = "resources that a person has set aside do not count"
		}
		if v.otherProfile {
			note.Detail = "this proves nothing, since the profile has changed after the send"
		}
	case len(v.items) == 0:
		note.Outcome, note.Detail = "inconclusive", v.inconclusive
	case v.several():
		note.Outcome, note.Detail = "several", fmt.Sprintf("at least %d matches", len(v.items))
	case v.content() == wire.Unverified || e.plan.Kind == task.Delete:
		note.Outcome = "found"
	default:
		note.Outcome = string(v.content())
	}
	e.t.Note(note)
}

// forgetOldViews drops the views that were recent enough to tell about a send, and are too old to precede the next.
func (e *evaluation) forgetOldViews() {
	e.views = slices.DeleteFunc(slices.Clone(e.views), func(v view) bool { return v.began.Sub(v.date) > e.plan.ReadWait+time.Second })
}

// record makes a view the task's knowledge of the remote content.
func (e *evaluation) record(v view) {
	if v.single() {
		if v.otherProfile { // what was absent at one address may long have been at the other
			e.t.SawBeforeWrite(false, e.t.Baseline)
		}
		item := v.items[0]
		if e.plan.Kind == task.Delete {
			item.Comparison = task.Comparison{Content: wire.Mismatch}
		}
		e.t.Saw(item.Resource, item.Comparison, item.Result)
		return
	}
	e.t.SawNothing()
	if e.plan.Kind == task.Delete && v.absent() {
		e.t.SawDeleted(cmp.Or(e.t.Resource.ID, e.plan.ID))
	}
}

// isWritten reports whether a view shows the resource as the intent wants it.
func (e *evaluation) isWritten(v view) bool {
	if e.plan.Kind == task.Delete {
		return v.absent()
	}
	return v.content() == wire.Match
}

// showsWrite reports whether a view has found what may be an unaccounted send's write. For a create
// that includes a resource with other content. The resource of an update or a delete was there before.
func (e *evaluation) showsWrite(v view) bool {
	if e.isWritten(v) {
		return e.provesWrite(v)
	}
	return e.plan.Kind == task.Create && len(v.items) > 0
}

// wouldShowWrite reports whether a view that shows no trace of a write would have, had the write been
// there. Other content alone is not enough for an update: the target may have rewritten what it got. And
// if the compared fields had its content all along, they say nothing about the rest of it.
func (e *evaluation) wouldShowWrite(v view) bool {
	switch {
	case v.otherProfile, e.plan.MayReplace && e.isWritten(v):
		return false
	case e.plan.Kind == task.Update:
		return e.atVersion(v) || e.t.Baseline != "" && e.t.Baseline == baseline(v) && !e.isWritten(v)
	}
	return v.absent() || v.single()
}
