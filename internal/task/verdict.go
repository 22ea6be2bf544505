package task

import (
	"cmp"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Verdict is what the task says of itself. It follows from the record alone, so that any worker
// can publish it after any crash.
func (t *Task) Verdict() wire.Verdict {
	v := wire.Verdict{
		Task: t.ID, Revision: t.Revision, IntentSeq: t.IntentSeq, Erased: t.Erased,
		Agent: t.Agent, User: t.Intent.User, Key: t.Intent.Key, Target: t.Target, Operation: t.Intent.Operation, Fingerprint: t.Fingerprint,
		Status: t.Status, Reason: t.Reason, Final: t.Status.Final(), Next: t.Status.Next(),
		Created: t.created(), Content: cmp.Or(t.Comparison.Content, wire.Unverified), Summary: t.summary(),
		Resource: t.Resource,
		Compared: append([]string{}, t.Comparison.Compared...), Skipped: append([]string{}, t.Comparison.Skipped...),
		Unchecked: t.Comparison.Unchecked, Digest: t.Comparison.Digest, Diff: t.Comparison.Diff,
		Sends: t.Sent, Evidence: t.timeline(), WaitingFor: t.WaitingFor, Problem: t.Problem,
		Params: t.Intent.RawParams, Metadata: t.Intent.RawMetadata, At: t.UpdatedAt,
		WaitingForKey: t.WaitingForKey(), DuplicateOf: t.DuplicateOf, Origin: t.Intent.Call.Origin(),
	}
	if t.Result.Value != "" {
		v.Result = []byte(t.Result.Value)
	}
	if t.ApprovalsNeeded > 1 {
		v.Approvals = wire.Approvals{Required: t.ApprovalsNeeded, By: t.Approvers}
	}
	return v
}

func (t *Task) created() *bool {
	if !t.mayCreate() {
		return new(false)
	}
	// A write that turns up after its send was ruled out may still have come from that send.
	maybe := t.WasUnclear && t.Status == wire.Confirmed
	for _, s := range t.Sends {
		// Some targets answer every update with 201.
		if t.Kind != Update && s.saysCreated() && s.Response.Flag == NoFlag {
			return new(true)
		}
		maybe = maybe || s.mayHaveWritten() && s.Response.Flag != Deduplicated
	}
	switch {
	case !maybe:
		return new(false)
	case t.Kind == Update && slices.ContainsFunc(t.Sends, Send.saysReplaced): // the read before it may have lagged
		return nil
	case t.AbsentBefore && t.Seen:
		return new(true)
	}
	return nil
}

// mayCreate is true for an update whose resource was missing before the send: writing a file may make it. It is also
// true for one that did not look, if the target says that it has created, or if it is a call, whose kind may be no
// more than a guess from a name or a method.
func (t *Task) mayCreate() bool {
	if t.Kind != Update {
		return t.Kind != Delete
	}
	if t.AbsentBefore || t.Baseline == AbsentBaseline {
		return true
	}
	didNotLook := t.Baseline == "" && !t.Differed
	return didNotLook && (t.IsCall() || slices.ContainsFunc(t.Sends, Send.saysCreated))
}

func (s Send) saysCreated() bool {
	return s.accepted() && s.Response.Created != nil && *s.Response.Created
}

// saysReplaced is never true of a tool's result, which has no status to tell the two apart.
func (s Send) saysReplaced() bool {
	return s.accepted() && s.Response.HTTPStatus != 0 && !s.saysCreated()
}

func (t *Task) summary() string {
	switch {
	case !t.Status.Active():
		return t.Summary
	case t.waitSummary() != "":
		return t.waitSummary()
	case t.Attestation != nil:
		return t.Attestation.By + " says that the write is there, which is being checked."
	case t.Status == wire.Pending:
		return "The write has not been sent yet."
	case !t.MayHaveWritten():
		return Attributed("The write has not been made yet. No earlier send has changed anything.", t.Evidence)
	default:
		return "The write has been sent, and its outcome is not known yet."
	}
}

// Message is an intent that makes no task, and is answered under an id of its own.
type Message struct {
	Agent, Target string
	// Seq and StoredAt are the intent's in its stream. For a status request they are zero, and its time.
	Seq      uint64
	StoredAt time.Time
	Intent   *intent.Intent
}

// Invalid is the answer to an intent that cannot be carried out as it is written.
func (m Message) Invalid(cause string, now time.Time) wire.Verdict {
	t := m.answer(wire.Rejected, wire.InvalidIntent, now)
	t.Summary, t.Problem = InvalidSummary(cause), InvalidProblem(cause)
	v := t.Verdict()
	if len(m.Intent.Raw) > wire.MaxIntentBytes {
		v.Params = nil // they may be too big for any message
	}
	return v
}

// KeyReused is the answer to an intent whose key belongs to a task with other content.
func (m Message) KeyReused(fingerprint string, owner *Task, now time.Time) wire.Verdict {
	t := m.answer(wire.Conflict, wire.KeyReused, now)
	t.Fingerprint = fingerprint
	t.Summary = "The key belongs to task " + owner.ID + ", whose content differs. Nothing was sent for this intent: other content needs a new key."
	t.Problem = &wire.Problem{Title: "Key reused", Status: 422, Detail: "the key was first used with the fingerprint " + owner.Fingerprint}
	v := t.Verdict()
	v.Repeat = true
	return v
}

func (m Message) answer(status wire.Status, reason wire.Reason, now time.Time) *Task {
	return &Task{
		ID: MessageID(m.Agent, m.Seq, m.StoredAt), Revision: 1, IntentSeq: m.Seq,
		Agent: m.Agent, Target: m.Target, Intent: m.Intent, Status: status, Reason: reason, UpdatedAt: now,
		Evidence: []wire.Evidence{{At: now, Step: "admit", Outcome: string(reason)}},
	}
}

// InvalidSummary is the summary of a verdict on an invalid intent.
func InvalidSummary(cause string) string { return "The intent is invalid: " + cause + "." }

// InvalidProblem is the problem of a verdict on an invalid intent.
func InvalidProblem(cause string) *wire.Problem {
	return &wire.Problem{Title: "Invalid intent", Status: 400, Detail: cause}
}
