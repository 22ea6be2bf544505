package strategies

import (
	"time"

	"github.com/writeproof/writeproof/internal/task"
)

// Some targets store a write and then answer with an error. So wherever the write can be looked for, an
// error is believed only once an observation has found no trace of it. Observations lag, so that one must
// date from read.wait after the error. Until then the task is not sent again, does not expire, cannot be
// cancelled and is not given up.

// confirmError deals with an error response that no observation has confirmed yet.
func (e *evaluation) confirmError() Action {
	last := e.t.LastSend()
	if last.Response.Class == task.Stale && !e.listed() {
		return e.observeAfterStale()
	}
	if action := e.takeLock(); action != nil {
		return action
	}
	v, action := e.observeAfterError()
	switch {
	case action != nil:
		return action
	case v.contested && len(v.items) == 0 && v.began.Before(last.Over): // the other task may yet say that the match is its own
		return e.observeAgain(v, last.RespondedAt, last.Over)
	case e.contradictsError(v):
		e.t.DoubtErrors("the target answered with an error, but the "+string(v.request.Source)+" finds what may be the write", e.now)
	case v.otherProfile:
		e.t.DoubtErrors(errorUnderOtherProfile, e.now)
	default:
		return e.believeError(v)
	}
	return e.evaluate()
}

func (e *evaluation) observeAfterError() (view, Action) {
	if e.t.LastSend().Readable {
		return e.require(Read, e.plan.ID)
	}
	return e.lookUpNew()
}

const errorUnderOtherProfile = "the target answered with an error, and the profile has changed, so no lookup can confirm that"

// contradictsError reports whether a view shows what may be the write that got an error. What a read
// finds under a known id may have been there before, so it must have the write's content.
func (e *evaluation) contradictsError(v view) bool {
	if v.searched {
		return len(v.items)+len(v.unproven) > 0
	}
	return e.provesWrite(v) && !e.atVersion(v)
}

// believeError accepts the error if the view, which shows no trace of the write, is late enough.
func (e *evaluation) believeError(v view) Action {
	if v.date.Before(e.errorLagEnds()) {
		if action := e.excuseIfOutage(); action != nil {
			return action
		}
		return e.allowForLagAfterError(v)
	}
	e.t.ConfirmErrors()
	e.t.ForgetDifference() // whatever changes from here on is somebody else's doing
	e.forgetOldViews()
	return e.evaluate()
}

// excuseIfOutage asks at once whether the target refuses everybody's credentials. By the time that the
// lag is over, a short outage may be over too, and the task would pay for it.
func (e *evaluation) excuseIfOutage() Action {
	if e.purpose != driving || !e.t.LastSendTurnedDown() || e.t.LastSend().Response.Class != task.Unauthorized {
		return nil
	}
	if e.outage == nil {
		return CheckOutage{}
	}
	if *e.outage {
		e.t.ExcuseLastSend()
	}
	return nil
}

// errorLagEnds is from when on an observation would show a write that the target stored before it
// answered the latest send with an error. It is zero if that send got no error.
func (e *evaluation) errorLagEnds() time.Time {
	last := e.t.LastSend()
	if last.Response.Class == task.OK || last.Response.NeverLeft() || last.RespondedAt.IsZero() {
		return time.Time{}
	}
	return last.RespondedAt.Add(e.plan.ReadWait)
}

// allowForLagAfterError returns nil if the view dates from errorLagEnds or later. Otherwise the target is
// observed again then, and not in between: most errors are true, and the target may be asking for less traffic.
func (e *evaluation) allowForLagAfterError(v view) Action {
	until := e.errorLagEnds()
	if !v.date.Before(until) {
		return nil
	}
	if !v.began.Before(until) { // a cache gave it
		return e.observeAgain(v, e.t.LastSend().RespondedAt, until)
	}
	if e.purpose == driving && e.t.LastSend().Response.Class == task.Throttled {
		// A cancellation may be waiting for the same moment. It gets a head start on the next send.
		until = until.Add(e.plan.ReadWait / 20)
	}
	e.t.ObservationWorked()
	return e.waitUntil(until)
}

// refusedAlike reports whether an observation has failed as the write did, and for a cause that does not
// pass: the credentials are refused for everything, or the id is one that the target takes nowhere.
// No observation can then say more than the error does.
func (e *evaluation) refusedAlike(failure task.Response) bool {
	last := e.t.LastSend()
	if e.t.Phase() != task.Unconfirmed {
		return false
	}
	if e.listed() && failure.Class == task.Refused { // such as the list of a parent that is not there
		return last.Response.Class == task.Refused
	}
	return failure.Class == last.Response.Class && (failure.Class == task.Unauthorized || failure.Class == task.Refused && last.Readable)
}
