package task

import (
	"errors"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Erasure says who erases an end user, and when.
type Erasure struct {
	By   string    `json:"by"`
	Note string    `json:"note,omitempty"`
	At   time.Time `json:"at"`
}

// EraseStep is the step of the evidence that records an erasure.
const EraseStep = "erase"

const erasedSummary = "The task's user has been erased, and with them all that came from the agent or the target."

// Check fails if the name or the note would not do for a decision.
func (e Erasure) Check() error { return Decision{By: e.By, Note: e.Note}.checkTexts() }

// erasedBaseline stands for the digest of a resource that was there before an update.
const erasedBaseline = "erased"

// Erase returns the next revision of a finished task, with nothing in it that came from the agent or the target.
// It names what stays, so that a field which is added to Task later is erased unless somebody decides otherwise.
//
// The fingerprint stays, so that a repeat is still told from a reused key. The sends stay without their ids,
// because other tasks ask them whether a resource may be this one's. UpdatedAt stays the time at which the task ended.
func (t *Task) Erase(e Erasure) (*Task, error) {
	if !t.Status.Final() {
		return nil, errors.New("only a finished task can be erased")
	}
	erased := &Task{
		Format: Format, ID: t.ID, Agent: t.Agent, Target: t.Target, Fingerprint: t.Fingerprint, IntentSeq: t.IntentSeq, StoredAt: t.StoredAt,
		Intent: (&intent.Intent{Operation: t.Intent.Operation}).WithoutBody(), Erased: true,
		Revision: t.Revision + 1, UpdatedAt: t.UpdatedAt, KVRevision: t.KVRevision, Driver: t.Driver, Wakes: t.Wakes,
		Status: t.Status, Reason: t.Reason, Summary: erasedSummary,
		Approval:     Approval{Approved: t.Approved, ApprovalsNeeded: t.ApprovalsNeeded, Approvers: t.Approvers},
		Review:       Review{ParkedRevision: t.ParkedRevision, ParkedAt: t.ParkedAt},
		Waiting:      Waiting{Lock: t.Lock},
		LinePosition: t.LinePosition,
		History: History{
			Kind: t.Kind, LookupRequest: t.LookupRequest, Sends: slices.Clone(t.Sends), Sent: t.Sent, SentAt: t.SentAt, WasUnclear: t.WasUnclear,
		},
		Findings: Findings{AbsentBefore: t.AbsentBefore, Seen: t.Seen, Comparison: Comparison{
			Content: t.Comparison.Content, Compared: t.Comparison.Compared, Skipped: t.Comparison.Skipped, Digest: t.Comparison.Digest,
		}},
		Evidence: slices.Clone(t.Evidence),
	}
	// Of an update's baseline, only what the verdict's "created" depends on stays.
	switch {
	case t.Kind == Update && t.mayCreate():
		erased.Baseline = AbsentBaseline
	case t.Kind == Update:
		erased.Baseline = erasedBaseline
	}
	for i := range erased.Sends {
		erased.Sends[i].Response = erased.Sends[i].Response.erased()
	}
	for i := range erased.Evidence {
		erased.Evidence[i].Detail = ""
	}
	erased.Note(wire.Evidence{At: e.At, Step: EraseStep, Outcome: "erased", By: e.By, Detail: e.Note})
	erased.changed = false
	return erased, nil
}

// erased is the response without the target's words.
func (r Response) erased() Response {
	return Response{
		Class: r.Class, HTTPStatus: r.HTTPStatus, Flag: r.Flag, NotFound: r.NotFound, Created: r.Created, Queued: r.Queued,
		NoUserToken: r.NoUserToken,
	}
}

// CancelQueued makes the task of an intent that is still queued, as it is once it has been cancelled. The key is
// nil unless it was cancelled before. Saving the task wins or loses against a worker that admits the intent.
func (m Message) CancelQueued(key *CancelledKey, e Erasure) (*Task, error) {
	if key == nil {
		key = &CancelledKey{By: e.By, Note: e.Note, At: e.At}
	}
	t := m.Task(m.Intent.Fingerprint(m.Target), e.At)
	if err := key.Apply(t); err != nil {
		return nil, err
	}
	t.markApplied(t.Announcement())
	t.BumpRevision(e.At)
	t.DropBody()
	return t, nil
}

// Announcement is a decision that a task from CancelQueued has applied already. All that is left of it for a worker
// is to publish the verdict and to wake the tasks that wait, as it would when the intent's own turn came.
func (t *Task) Announcement() Decision {
	return Decision{Format: Format, ID: "announce-" + t.ID, Task: t.ID, Target: t.Target, Action: Wake, By: "writeproof"}
}
