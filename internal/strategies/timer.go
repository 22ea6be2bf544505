package strategies

import (
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// A task that waits for a person has no message in any queue. Its timer lets it expire, or be rechecked.

// longestRecheckInterval caps the doubling of the time between two rechecks.
const longestRecheckInterval = time.Hour

// NextTimer returns when a parked task should be evaluated again, or zero if only a person can move it on.
func NextTimer(t *task.Task, p Plan, now time.Time) time.Time {
	if t.Status == wire.AwaitingApproval {
		return t.Expiry()
	}
	if t.Status != wire.NeedsReview || !p.HasRead && p.LookupRequest == "" || p.Recheck.After <= 0 {
		return time.Time{}
	}
	parked := t.ParkedAt
	if parked.IsZero() {
		parked = t.UpdatedAt
	}
	interval := p.Recheck.After
	for at := parked.Add(interval); at.Sub(parked) <= p.Recheck.For; at = at.Add(interval) {
		if at.After(now) {
			return at
		}
		interval = min(2*interval, longestRecheckInterval)
	}
	return time.Time{}
}

func (e *evaluation) onTimer() Action {
	switch {
	case e.t.Status == wire.AwaitingApproval && e.t.Intent.ExpiredAt(e.now) && !e.t.MayHaveWritten():
		return e.expire()
	case e.t.Status == wire.NeedsReview && e.plan.Unbound == nil && e.plan.Recheck.For > 0:
		return e.recheck()
	}
	return NoChange{}
}

// recheck observes a task in review again. It can only confirm: if the rules that sent the task to review
// come to any other result, that is dropped.
func (e *evaluation) recheck() Action {
	inReview := *e.t
	action := e.observeInReview()
	confirmed := *e.t
	*e.t = inReview
	switch action := action.(type) {
	case Observe:
		return action
	case Finish:
		switch {
		case action.Status != wire.Confirmed || confirmed.Comparison.Content != wire.Match:
			return NoChange{}
		case inReview.Lock != "" && e.lock == nil:
			return ReadLock{}
		case e.othersMayHaveWritten():
			e.t.Saw(confirmed.Resource, confirmed.Comparison, confirmed.Result)
			e.t.SawBeforeWrite(false, inReview.Baseline)
			return e.confirmPresent()
		}
		*e.t = confirmed
		return action
	}
	return NoChange{}
}

// othersMayHaveWritten reports whether what a recheck has found may be the work of another task. Without
// a lock, only the target's acceptance or the task's own token ties it to this one.
func (e *evaluation) othersMayHaveWritten() bool {
	if e.listed() {
		return false // the lookup has ruled that out
	}
	if e.t.Lock != "" {
		return e.lock.Task != e.t.ID
	}
	return e.t.Phase() != task.Accepted && !e.plan.LookupByToken
}

func (e *evaluation) observeInReview() Action {
	if e.t.Phase() == task.Accepted {
		return e.verify()
	}
	v, action := e.trace()
	if action != nil || !e.provesWrite(v) {
		return action
	}
	e.record(v)
	switch {
	case e.t.MayHaveWritten():
		return e.recovered(v)
	case e.plan.Kind == task.Delete:
		return nil // absence confirms a delete only after a send
	}
	return e.alreadyPresent()
}
