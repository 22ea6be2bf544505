package task

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// Action is what a decision asks for.
type Action string

// What a person can decide. An agent can cancel too.
const (
	Approve    Action = "approve"
	Decline    Action = "decline"
	Written    Action = "written"
	NotWritten Action = "not_written"
	Recheck    Action = "recheck"
	Abandon    Action = "abandon"
	Replay     Action = "replay"
	Discard    Action = "discard"
	Cancel     Action = "cancel"
)

// What workers send each other. None permits a send.
const (
	// Wake gives a task a new driver.
	Wake Action = "wake"
	// TimerFired says that the task's timer is due.
	TimerFired Action = "timer"
	// Conclude ends a parked task with the outcome that a worker came to when its timer fired.
	Conclude Action = "conclude"
)

// ByPerson is false for the actions that workers send each other.
func (a Action) ByPerson() bool { return a != Wake && a != TimerFired && a != Conclude }

// Limits on a decision's texts, which are kept in the task's evidence.
const (
	maxByBytes   = 255
	MaxNoteBytes = 2000
	maxIDBytes   = 1024
)

const (
	keepDecisions   = 16
	keepExcludedIDs = 50
)

// Decision is one durable message that a worker applies to one revision of a task.
type Decision struct {
	Format   int    `json:"format"`
	ID       string `json:"id"`
	Task     string `json:"task"`
	Target   string `json:"target"`
	Revision int    `json:"revision"`
	Action   Action `json:"action"`
	// ResourceID and Force go with Written.
	ResourceID string `json:"resource_id,omitempty"`
	Force      bool   `json:"force,omitempty"`
	By         string `json:"by"`
	Note       string `json:"note,omitempty"`
	// CallerLeft goes with Cancel, if that withdraws a call whose caller no longer waits.
	CallerLeft bool `json:"caller_left,omitempty"`
	// Shown goes with Approve. It is what the person had before them, if anything.
	Shown Shown `json:"shown,omitzero"`
	// Salvage is what is still known of a task whose record is damaged. It goes with Abandon.
	Salvage *Salvage `json:"salvage,omitempty"`
	// Outcome goes with Conclude.
	Outcome *Outcome `json:"outcome,omitempty"`
}

// appliesTo is the status in which an action may be taken.
func (a Action) appliesTo() wire.Status {
	switch a {
	case Approve, Decline:
		return wire.AwaitingApproval
	case Written, NotWritten, Recheck, Abandon:
		return wire.NeedsReview
	case Replay, Discard:
		return wire.DeadLetter
	}
	return ""
}

// ErrTooLate is why a task that has written, or may have, cannot be cancelled.
var ErrTooLate = errors.New("it is too late to cancel: the write may have been made")

// Refuses says why the decision cannot be applied to the task as it is. It is nil if it can.
func (t *Task) Refuses(d Decision) error {
	switch {
	case d.Task != t.ID:
		return errors.New("the task is gone, and its key belongs to a newer one")
	case !t.isCurrent(d.Revision):
		return fmt.Errorf("the decision is about revision %d, and the task is %s at revision %d: look at it again", d.Revision, t.Status, t.Revision)
	case t.Status.Final():
		return fmt.Errorf("the task has ended as %s (%s)", t.Status, t.Reason)
	case d.Action == Wake, d.Action == Conclude && d.Outcome != nil && d.Revision == t.Revision:
		return nil
	case d.Action == Cancel && !t.cancellable():
		return ErrTooLate
	case d.Action != Cancel && d.Action.appliesTo() == "":
		return fmt.Errorf("%.64q is not a decision", d.Action)
	case d.Action != Cancel && d.Action.appliesTo() != t.Status:
		return fmt.Errorf("%s is for a task that is %s, and this one is %s", d.Action, d.Action.appliesTo(), t.Status)
	case t.LateResponse && (d.Action == NotWritten || d.Action == Decline || d.Action == Discard):
		return errors.New("the target's answer to a send has come in late, so a worker must look at the task again first")
	case d.Action == Approve && t.hasApproved(d.By):
		return fmt.Errorf("%s has approved already, and another person must too", d.By)
	}
	return d.checkTexts()
}

func (d Decision) checkTexts() error {
	switch {
	case d.By == "" || len(d.By) > maxByBytes:
		return fmt.Errorf("a decision says who made it, in 1 to %d bytes", maxByBytes)
	case len(d.Note) > MaxNoteBytes:
		return fmt.Errorf("the note has %d bytes, and the limit is %d", len(d.Note), MaxNoteBytes)
	case len(d.ResourceID) > maxIDBytes || d.ResourceID != "" && d.Action != Written:
		return fmt.Errorf("an id goes with %s only, and has %d bytes at most", Written, maxIDBytes)
	case len(d.Shown.Text()) > maxShownBytes:
		return errBadShown
	case d.Force && d.Action != Written:
		return fmt.Errorf("only %s can be forced", Written)
	}
	return nil
}

// isCurrent reports whether a person who saw that revision saw the task as it is. One person's
// approval does not outdate the page of another.
func (t *Task) isCurrent(revision int) bool {
	return revision == t.Revision ||
		t.Status == wire.AwaitingApproval && !t.LateResponse && t.QueueRevision() <= revision && revision < t.Revision
}

// cancellable is true if no send can have written, or if only a lookup is needed to show that.
func (t *Task) cancellable() bool {
	phase := t.Phase()
	return t.Status != wire.NeedsReview && (phase == Unwritten || phase == TurnedDown || phase == Unconfirmed)
}

// Applied reports whether the decision with this id is among the latest that the task has dealt with.
func (t *Task) Applied(decisionID string) bool { return slices.Contains(t.Decisions, decisionID) }

// markApplied records that the task has dealt with a decision, so that a redelivery does not apply it again.
func (t *Task) markApplied(d Decision) {
	t.Decisions, t.changed = tail(t.Decisions, []string{d.ID}, keepDecisions), true
}

// RefuseCancel records that a cancellation came too late, which only a lookup could show.
func (t *Task) RefuseCancel(d Decision, why string, now time.Time) {
	t.noteDecision(d, now)
	t.refuse(Refusal{Decision: d.ID, Reason: why}, now)
}

func (t *Task) noteDecision(d Decision, now time.Time) {
	t.markApplied(d)
	if d.Action != Wake || !t.Suspended() {
		t.Note(d.Evidence(now))
	}
}

// Evidence is how a task records the decision. Nobody has asked for the cancel that follows a caller's leaving.
func (d Decision) Evidence(at time.Time) wire.Evidence {
	if d.CallerLeft {
		return wire.Evidence{At: at, Step: "caller", Outcome: "left"}
	}
	return wire.Evidence{At: at, Step: "decision", Outcome: string(d.Action), By: d.By, Detail: d.Note, Forced: d.Force}
}

// Apply carries out a decision that the task does not refuse. Unless the task stays parked, the
// decision's message, which has the sequence seq, becomes its driver.
func (t *Task) Apply(d Decision, seq uint64, now time.Time) error {
	if d.Action == Conclude {
		return t.conclude(d)
	}
	t.noteDecision(d, now)
	if d.Action == Approve {
		t.approve(d.By, d.Shown)
		if !t.Approved {
			return nil
		}
	}
	t.Driver, t.Wakes, t.Refusal = Driver{Decision: true, Seq: seq}, t.Wakes+1, nil
	if t.Parked() && t.Lock != "" && !t.inDoubt() && !t.Seen {
		t.AbsentBefore = false // the resource may have been free meanwhile, so what turns up now may be another task's
	}

	switch d.Action {
	case Decline:
		return t.Finish(wire.Rejected, wire.Declined, d.By+" declined the write. Nothing was changed.")
	case Discard:
		return t.Finish(wire.Rejected, wire.Discarded, d.By+" discarded the dead letter. Nothing was changed.")
	case Cancel:
		if d.CallerLeft {
			return t.EndForCaller()
		}
		return t.Finish(wire.Rejected, wire.Cancelled, d.By+" cancelled the write. Nothing was changed.")
	case Abandon:
		return t.Finish(wire.Abandoned, wire.Reviewed, d.By+" closed the task. The write may be there.")
	case Written:
		// The summary and the candidates stay, in case the statement is refused.
		t.Attestation = &Attestation{ResourceID: d.ResourceID, By: d.By, Force: d.Force, Decision: d.ID, Reason: t.Reason}
		t.activate()
		return nil
	case NotWritten:
		t.NotBefore, _ = t.DoubtEnds()
		t.setCandidatesAside(now)
		t.Attempts, t.Problem = 0, nil
		t.ruleOutSends()
	case Recheck:
		if !t.LateResponse { // or else the review is out of date, and there is none to return to
			t.Look = &Look{Reason: t.Reason, Summary: t.Summary, CandidateIDs: t.CandidateIDs}
		}
	case Replay:
		if t.LastSend().turnedDown() {
			t.editSend(len(t.Sends) - 1).Account = Replayed
		}
		t.Attempts, t.Problem = 0, nil
	}
	if t.Attestation == nil {
		t.Summary, t.CandidateIDs = "", nil
	}
	t.activate()
	return nil
}

// setCandidatesAside has lookups ignore the resources that a review has shown. They may be this task's all the same,
// so the evidence, which outlasts the review, names them.
func (t *Task) setCandidatesAside(now time.Time) {
	t.ExcludedIDs = tail(t.ExcludedIDs, t.CandidateIDs, keepExcludedIDs)
	if len(t.CandidateIDs) > 0 && t.Kind != Update && t.Kind != Delete {
		t.Note(wire.Evidence{At: now, Step: setAsideStep, Outcome: "set_aside", Detail: strings.Join(t.CandidateIDs, ", ")})
	}
}

// tail returns the last n of list and more together.
func tail(list, more []string, n int) []string {
	all := slices.Concat(list, more)
	return all[max(0, len(all)-n):]
}
