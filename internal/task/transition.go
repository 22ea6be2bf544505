package task

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// ErrIllegalTransition means that a change of status would break a promise. It is always a bug in the caller.
var ErrIllegalTransition = errors.New("illegal transition")

// transitions lists the statuses that may follow each status. A final status has no successor.
var transitions = map[wire.Status][]wire.Status{
	wire.Pending:          {wire.Submitted, wire.AwaitingApproval, wire.NeedsReview, wire.DeadLetter, wire.Confirmed, wire.Conflict, wire.Rejected},
	wire.Submitted:        {wire.Pending, wire.AwaitingApproval, wire.NeedsReview, wire.DeadLetter, wire.Confirmed, wire.Conflict, wire.Rejected, wire.Abandoned},
	wire.AwaitingApproval: {wire.Pending, wire.Submitted, wire.Rejected},
	wire.DeadLetter:       {wire.Pending, wire.Submitted, wire.Rejected},
	wire.NeedsReview:      {wire.Pending, wire.Submitted, wire.Confirmed, wire.Abandoned},
}

// Finish ends the task with a final status.
func (t *Task) Finish(status wire.Status, reason wire.Reason, summary string) error {
	if !status.Final() {
		return fmt.Errorf("%w: %s is not final", ErrIllegalTransition, status)
	}
	if err := t.stop(status, reason, summary); err != nil {
		return err
	}
	if status == wire.Confirmed {
		t.Problem, t.Result = nil, cmp.Or(t.Receipt.Result, t.Result)
	} else {
		t.Result = Result{}
	}
	t.Receipt = Receipt{}
	t.CandidateIDs, t.ExcludedIDs = nil, nil
	t.dropSnapshots()
	return nil
}

// Park makes the task wait for a person: for approval, for review, or as a dead letter.
func (t *Task) Park(status wire.Status, reason wire.Reason, summary string, now time.Time) error {
	if status.Final() || status.Active() {
		return fmt.Errorf("%w: no task waits for a person as %s", ErrIllegalTransition, status)
	}
	queuedRevision := 0
	if t.Look != nil && t.Look.Reason == reason {
		queuedRevision = t.QueueRevision()
	}
	if err := t.stop(status, reason, summary); err != nil {
		return err
	}
	t.ParkedRevision, t.ParkedAt, t.Refusal = t.Revision+1, now, nil
	t.QueuedRevision = queuedRevision
	if status == wire.DeadLetter {
		t.DeadLetterRevision = t.ParkedRevision
	}
	return nil
}

// Parked reports whether the task waits for a person.
func (t *Task) Parked() bool { return !t.Status.Active() && !t.Status.Final() }

// stop gives the task a status in which no worker works on it. It enforces P3: a status that says
// that nothing was changed is refused while a send may have written.
func (t *Task) stop(status wire.Status, reason wire.Reason, summary string) error {
	changedNothing := status != wire.Confirmed && status != wire.NeedsReview && status != wire.Abandoned
	switch {
	case !slices.Contains(transitions[t.Status], status):
		return fmt.Errorf("%w: task %s cannot go from %s to %s", ErrIllegalTransition, t.ID, t.Status, status)
	case changedNothing && t.MayHaveWritten():
		return fmt.Errorf("%w: task %s may have written, so it cannot be %s", ErrIllegalTransition, t.ID, status)
	}
	if changedNothing {
		summary = Attributed(summary, t.Evidence)
	}
	t.Status, t.Reason, t.Summary = status, reason, summary
	t.Waiting = Waiting{Lock: t.Lock}
	t.Attestation, t.LateResponse, t.changed = nil, false, true
	t.Look = nil
	return nil
}

// activate hands the task back to the workers.
func (t *Task) activate() {
	t.Status, t.Reason, t.WaitList = wire.Pending, "", List{}
	if t.Sent > 0 {
		t.Status = wire.Submitted
	}
	t.LateResponse = t.LateResponse && t.Attestation != nil // an attestation that is refused evaluates no response
	t.ObserveFailures, t.changed = 0, true
}
