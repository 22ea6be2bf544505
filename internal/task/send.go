package task

import (
	"slices"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
)

// Send is one claim to make the write request, and what came of it.
type Send struct {
	N  int       `json:"n"`
	At time.Time `json:"at"`
	// Deadline is when the request's timeout runs out. No byte of it leaves after that.
	Deadline time.Time `json:"deadline"`
	// Over is the deadline plus the margin, and Settled is Over plus settles_in.
	Over    time.Time `json:"over"`
	Settled time.Time `json:"settled"`
	// JobWait is how much later than Settled the write may show, if the target answers with a job.
	JobWait time.Duration `json:"job_wait,omitempty"`
	// Profile is the digest of the profile that the send left with.
	Profile string `json:"profile"`

	// Response has no class until one is recorded.
	Response    Response  `json:"answer,omitzero"`
	RespondedAt time.Time `json:"answered_at,omitzero"`
	// NeedsLookup is true from an error response until a lookup or a read has found no trace of the write.
	// Some targets store a write and then answer with an error.
	NeedsLookup bool `json:"needs_lookup,omitempty"`
	// Readable is true if the operation has no lookup, but a read by an id that is known before the send.
	Readable bool `json:"readable,omitempty"`
	// JobState is how the job that the response named has ended, at JobEndedAt. It is empty while the job runs.
	JobState   JobState  `json:"job_state,omitempty"`
	JobEndedAt time.Time `json:"job_ended_at,omitzero"`
	Account    Account   `json:"account,omitempty"`

	// ParkedAs is set on a send that a restore presumed for a task that waited for a person.
	ParkedAs ParkedAs `json:"rested_as,omitzero"`
}

// Account says what, other than its own response, has settled the outcome of a send.
type Account string

const (
	// Found means that the send's write was seen, or that a person says that it is there.
	Found Account = "found"
	// NotThere means that an observation after settles_in, or a person, showed that the send wrote nothing.
	NotThere Account = "not_there"
	// Replayed means that the target turned the send down, and a person has asked for another try.
	Replayed Account = "replayed"
)

// Unaccounted reports whether nobody knows if the send has written or still will. A claim without a
// recorded response is such a send.
func (s Send) Unaccounted() bool {
	return s.Account == "" && (s.Response.Class == "" || s.Response.Class == Unknown)
}

// Presumed reports whether a recovery has added the send, which may never have been made.
func (s Send) Presumed() bool { return s.Response.Class == Unknown && s.RespondedAt.IsZero() }

func (s Send) accepted() bool { return s.Response.Class == OK && s.Account != NotThere }

func (s Send) needsLookup() bool { return s.NeedsLookup }

func (s Send) mayHaveWritten() bool {
	return s.Unaccounted() || s.accepted() || s.NeedsLookup || s.Account == Found
}

func (s Send) turnedDown() bool {
	return s.Account == "" && (s.Response.Class == Refused || s.Response.Class == Stale || s.Response.Class == Unauthorized)
}

// History is the task's sends, and the counts that bound them.
type History struct {
	// Kind and LookupRequest are the operation's, as of the latest claim.
	Kind          Kind   `json:"kind,omitempty"`
	LookupRequest string `json:"lookup_request,omitempty"`
	// Sends holds the latest send, and each earlier one that has, or may have, written.
	Sends []Send `json:"sends,omitempty"`
	// Sent counts the sends that may have reached the target, and SentAt is the first claim's time.
	Sent   int       `json:"sent,omitempty"`
	SentAt time.Time `json:"sent_at,omitzero"`
	// Attempts counts the sends that are charged to "retry.attempts".
	Attempts int `json:"attempts,omitempty"`
	// ExcusedSend is the number of a send whose failure does not end the task, because the target was
	// down or busy. One more send may follow it.
	ExcusedSend int `json:"excused_send,omitempty"`
	// BusyRetries counts the sends that were excused because the target was busy.
	BusyRetries int `json:"busy_retries,omitempty"`
	// WasUnclear is true once the task has gone on after a send whose effect was in doubt.
	WasUnclear bool `json:"was_unclear,omitempty"`
	// ProvedAbsent is true once the task has used ground 3, and ExtraResends counts its uses after the first.
	ProvedAbsent bool `json:"proved_absent,omitempty"`
	ExtraResends int  `json:"extra_resends,omitempty"`
}

// Phase is what is known about an active task's sends. It follows from the record alone, so a worker
// that takes over needs nothing else.
type Phase int

const (
	// Unwritten means that nothing can have been written. A claim leaves this phase.
	Unwritten Phase = iota
	// Unconfirmed means that the target answered with an error, which a lookup or a read has yet to confirm.
	Unconfirmed
	// TurnedDown means that the target refused the latest send, and that no other may have written.
	TurnedDown
	// InDoubt means that a send is unaccounted for. Only an observation, a response or a person leaves this phase.
	InDoubt
	// Accepted means that the target answered a send with success, which is yet to be verified.
	Accepted
	// Attested means that a person says that the write is there.
	Attested
)

// Phase says what is known about the task's sends.
func (t *Task) Phase() Phase {
	switch {
	case t.Attestation != nil:
		return Attested
	case slices.ContainsFunc(t.Sends, Send.accepted):
		return Accepted
	case t.inDoubt():
		return InDoubt
	case slices.ContainsFunc(t.Sends, Send.needsLookup):
		return Unconfirmed
	case t.LastSendTurnedDown():
		return TurnedDown
	default:
		return Unwritten
	}
}

func (t *Task) inDoubt() bool { return slices.ContainsFunc(t.Sends, Send.Unaccounted) }

// MayHaveWritten is false only if the task has certainly changed nothing.
func (t *Task) MayHaveWritten() bool { return slices.ContainsFunc(t.Sends, Send.mayHaveWritten) }

// LastSend is the latest send, or the zero Send before the first.
func (t *Task) LastSend() Send {
	if len(t.Sends) == 0 {
		return Send{}
	}
	return t.Sends[len(t.Sends)-1]
}

// LastSendTurnedDown reports whether the target refused the latest send, and nothing has excused that.
func (t *Task) LastSendTurnedDown() bool { return t.LastSend().turnedDown() && !t.lastSendExcused() }

func (t *Task) lastSendExcused() bool { return t.ExcusedSend != 0 && t.ExcusedSend == t.LastSend().N }

// HasAttemptsLeft reports whether the retry settings allow another send.
func (t *Task) HasAttemptsLeft(retry Retry) bool {
	return t.Attempts < retry.Attempts || t.lastSendExcused()
}

// AcceptedSends returns the sends that the target answered with success, oldest first.
func (t *Task) AcceptedSends() []Send {
	return slices.DeleteFunc(slices.Clone(t.Sends), func(s Send) bool { return !s.accepted() })
}

// OpenSends returns the sends whose outcome is still to be established, oldest first.
func (t *Task) OpenSends() []Send {
	return slices.DeleteFunc(slices.Clone(t.Sends), func(s Send) bool {
		return !s.mayHaveWritten() && (s.N != t.LastSend().N || !t.LastSendTurnedDown())
	})
}

// InFlight reports whether some worker may still be waiting for the response to the latest claim.
func (t *Task) InFlight(now time.Time) bool {
	last := t.LastSend()
	return last.Response.Class == "" && now.Before(last.Deadline)
}

// DoubtEnds returns when every unaccounted send is over, and when each has settled.
// Both are zero if there is none.
func (t *Task) DoubtEnds() (over, settled time.Time) {
	for _, s := range t.Sends {
		if s.Unaccounted() {
			over, settled = clock.Later(over, s.Over), clock.Later(settled, s.Settled.Add(s.JobWait))
		}
	}
	return over, settled
}
