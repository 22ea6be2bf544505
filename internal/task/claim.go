package task

import (
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
)

// This file has every change that can be made to a task's sends.

// Claim records a send before it leaves. Only a successful save of this claim permits the request.
func (t *Task) Claim(kind Kind, lookupRequest string, g Guarantees, now time.Time) Send {
	send := t.nextSend(g, now, now)
	t.WasUnclear = t.WasUnclear || t.inDoubt()
	if !t.inDoubt() {
		t.Problem = nil // it is about a send that is accounted for, and would be taken for this one's
	}
	// A send without a response stays, since its response may still come.
	kept := slices.DeleteFunc(slices.Clone(t.Sends), func(s Send) bool { return s.Response.Class != "" && !s.mayHaveWritten() })
	t.addSend(fold(kept), send)
	t.Attempts++
	t.Status, t.Kind, t.LookupRequest = wire.Submitted, kind, lookupRequest
	t.ObserveFailures, t.LagSince = 0, time.Time{}
	return send
}

// MarkReadable records that a read can look for the write of the send that has just been claimed.
func (t *Task) MarkReadable() { t.editSend(len(t.Sends) - 1).Readable = true }

// nextSend is a send that starts between earliest and latest.
func (t *Task) nextSend(g Guarantees, earliest, latest time.Time) Send {
	deadline := latest.Add(g.Timeout)
	return Send{
		N: t.LastSend().N + 1, At: earliest, Profile: g.Profile, JobWait: g.JobWait,
		Deadline: deadline, Over: deadline.Add(g.Margin), Settled: deadline.Add(g.Margin + g.SettlesIn),
	}
}

func (t *Task) addSend(earlier []Send, send Send) {
	t.Sends = append(slices.Clip(earlier), send)
	t.Look = nil
	t.Sent++
	if t.SentAt.IsZero() {
		t.SentAt = send.At
	}
	t.SawNothing()
	t.changed = true
}

// maxSends bounds a record whatever the number of attempts.
const maxSends = 32

// fold merges neighbouring unaccounted sends while there are too many. The merged send has the later
// times of the two. The first unaccounted send is kept as it is, since honored_for counts from it.
func fold(sends []Send) []Send {
	for i := slices.IndexFunc(sends, Send.Unaccounted) + 1; i+1 < len(sends) && len(sends) >= maxSends; i++ {
		if a, b := sends[i], &sends[i+1]; a.Unaccounted() && b.Unaccounted() && a.Profile == b.Profile && a.ParkedAs == b.ParkedAs {
			b.Over, b.Settled, b.JobWait = clock.Later(a.Over, b.Over), clock.Later(a.Settled, b.Settled), max(a.JobWait, b.JobWait)
			sends = slices.Delete(sends, i, i+1)
		}
	}
	return sends
}

// editSend returns a send to change. It copies the list first, which other copies of the task share.
func (t *Task) editSend(i int) *Send {
	t.Sends, t.changed = slices.Clone(t.Sends), true
	t.Look = nil
	return &t.Sends[i]
}

// editSends changes each send that is picked.
func (t *Task) editSends(pick func(Send) bool, edit func(*Send)) {
	for i, s := range t.Sends {
		if pick(s) {
			edit(t.editSend(i))
		}
	}
}

// Record stores the response to send n, however late it comes. It reports false if the task has no
// such send, or if that has a response already. A failure during an outage uses up no attempt.
func (t *Task) Record(n int, r Response, retry Retry, outage bool, now time.Time) bool {
	i := slices.IndexFunc(t.Sends, func(s Send) bool { return s.N == n && s.Response.Class == "" })
	if i < 0 {
		return false
	}
	if t.Erased {
		r = r.erased()
	}
	send := t.editSend(i)
	send.Response, send.RespondedAt = r, now
	send.Response.RetryAfter, send.Response.Detail, send.Response.Problem, send.Response.Result = 0, "", nil, Result{}
	send.Response.Receipt, send.Response.Cause = Receipt{}, ""
	if r.Over {
		send.endAt(now)
	}
	send.NeedsLookup = send.Account == "" && t.errorCanBeChecked(*send)
	outcome := string(r.Class)
	if r.Flag == Deduplicated {
		outcome = string(Deduplicated)
	}
	t.Note(wire.Evidence{At: now, Step: "write", Outcome: outcome, Send: n, HTTPStatus: r.HTTPStatus, Detail: r.Detail, Cause: r.Cause})
	if t.Status.Final() {
		return true
	}

	switch {
	case r.Class == OK:
		send.Account = "" // the target's response outweighs an earlier conclusion that the send wrote nothing
		t.Identify(r.ID)
		t.Problem, t.NotBefore, t.ObserveFailures, t.Result = nil, time.Time{}, 0, r.Result
		t.Receipt = r.Receipt
	case r.NeverLeft():
		t.Sent--
		if t.Sent == 0 {
			t.SentAt = time.Time{}
		}
	default:
		t.Problem = r.Problem
	}
	if r.NamesWait() || outage && r.Class != OK && r.Class != Refused && r.Class != Stale {
		t.Attempts = max(0, t.Attempts-1)
	}
	if inReview := t.Status == wire.NeedsReview || t.Attestation != nil; inReview || t.Parked() {
		t.LateResponse = t.LateResponse || r.Class == OK || inReview && r.Class != Unknown
	} else {
		t.backOff(r, retry, now)
	}
	return true
}

// endAt makes the margin and settles_in count from that time, and not from the deadline.
func (s *Send) endAt(end time.Time) {
	shift := end.Sub(s.Deadline)
	s.Over, s.Settled = s.Over.Add(shift), s.Settled.Add(shift)
	s.Response.Over = false // the record does not keep it
}

// errorCanBeChecked reports whether the send got an error that says that it wrote nothing, and whether
// an observation could show otherwise.
func (t *Task) errorCanBeChecked(s Send) bool {
	switch r := s.Response; {
	case r.Class == OK || r.NeverLeft() || r.Class == Unknown:
		return false
	case s.Readable:
		return r.Class != Stale // a stale write is read anyway
	}
	return t.Kind == Create && t.LookupRequest != ""
}

// backOff sets the time of the next request after a failed send.
func (t *Task) backOff(r Response, retry Retry, now time.Time) {
	if t.Sent == 0 {
		t.Status = wire.Pending
	}
	switch {
	case r.NamesWait() || r.Class == Unknown && r.RetryAfter > 0:
		t.NotBefore = clock.Later(t.NotBefore, now.Add(r.RetryAfter))
	case (r.Class == Throttled || r.Class == Unsent) && t.HasAttemptsLeft(retry):
		t.NotBefore = clock.Later(t.NotBefore, now.Add(retry.Delay(t.Attempts)))
	}
	if t.Phase() == Unconfirmed && t.Intent.ExpiredAt(t.NotBefore) {
		t.NotBefore = t.Intent.ExpiresAt // the task can expire only after its lookup
	}
}

// ExcuseLastSend allows one more send, because the latest failed during an outage.
func (t *Task) ExcuseLastSend() { t.ExcusedSend, t.changed = t.LastSend().N, true }

// ExcuseBusyTarget allows one more send, because the target refused the latest although its precondition held.
func (t *Task) ExcuseBusyTarget() {
	t.BusyRetries++
	t.ExcuseLastSend()
}

// ConfirmErrors records that the errors with which the target answered sends are believed.
func (t *Task) ConfirmErrors() {
	t.editSends(Send.needsLookup, func(s *Send) { s.NeedsLookup = false })
}

// DoubtErrors treats the sends whose errors a lookup did not confirm as unaccounted for.
func (t *Task) DoubtErrors(why string, now time.Time) {
	t.editSends(Send.needsLookup, func(s *Send) {
		s.NeedsLookup, s.Response.Class = false, Unknown
		t.Note(wire.Evidence{At: now, Step: "write", Outcome: string(Unknown), Send: s.N, HTTPStatus: s.Response.HTTPStatus, Detail: why})
	})
}

// EndJob records how the job of send n has ended, and the id of the resource that it made, if any.
func (t *Task) EndJob(n int, state JobState, resourceID string, now time.Time) {
	t.editSends(func(s Send) bool { return s.N == n }, func(s *Send) {
		s.JobState, s.JobEndedAt = state, now
		s.Settled = s.Settled.Add(max(now.Sub(s.Deadline), 0)) // settles_in counts from the end of the job
		if resourceID != "" {
			s.Response.ID = resourceID
		}
	})
	t.Identify(resourceID)
	t.ObserveFailures = 0
}

// RuleOutFailedJob treats send n as refused, because its job failed and left no trace.
func (t *Task) RuleOutFailedJob(n int) {
	t.editSends(func(s Send) bool { return s.N == n }, func(s *Send) { s.Response.Class = Refused })
	t.Resource, t.Result, t.Receipt = wire.Resource{}, Result{}, Receipt{}
	t.SawNothing()
}

// WriteFound accounts for the send in doubt once its write has been seen. If several sends may have
// written, nobody can say which one did, and they stay unaccounted for until they settle.
func (t *Task) WriteFound() {
	i := slices.IndexFunc(t.Sends, Send.mayHaveWritten)
	if i >= 0 && t.Sends[i].Unaccounted() && !slices.ContainsFunc(t.Sends[i+1:], Send.mayHaveWritten) {
		t.editSend(i).Account = Found
	}
}

// AbsenceProofs is how often the task has used ground 3.
func (t *Task) AbsenceProofs() int {
	if !t.ProvedAbsent {
		return 0
	}
	return 1 + t.ExtraResends
}

// ProveAbsent accounts for every send so far, on ground 3.
func (t *Task) ProveAbsent() {
	t.ExtraResends, t.ProvedAbsent = t.AbsenceProofs(), true
	t.ruleOutSends()
}

// ruleOutSends accounts for every send so far as having written nothing.
func (t *Task) ruleOutSends() {
	t.WasUnclear = t.WasUnclear || t.MayHaveWritten()
	t.editSends(func(s Send) bool { return s.mayHaveWritten() || s.turnedDown() }, func(s *Send) {
		s.Account, s.NeedsLookup = NotThere, false
	})
	t.Resource, t.Result, t.AbsentBefore, t.LagSince, t.changed = wire.Resource{}, Result{}, false, time.Time{}, true
	t.Receipt = Receipt{}
	t.SawNothing()
}
