package task

import (
	"cmp"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// Review is what a task keeps about its latest wait for a person.
type Review struct {
	// ParkedRevision and ParkedAt say when that wait began. Format 1 does not record them.
	ParkedRevision int       `json:"parked_revision,omitempty"`
	ParkedAt       time.Time `json:"parked_at,omitzero"`
	// QueuedRevision is set if that wait goes on with an earlier one's entry in the queue, because another
	// look changed nothing. The task then keeps its place, and nobody is notified again.
	QueuedRevision int `json:"queued_revision,omitempty"`
	// DeadLetterRevision is the ParkedRevision of the latest time that the task became a dead letter.
	DeadLetterRevision int `json:"dead_letter_revision,omitempty"`
	// CandidateIDs are the resources that the review is about. They become ExcludedIDs when a person
	// says that the write is not there, and lookups then ignore them.
	CandidateIDs []string `json:"shown,omitempty"`
	ExcludedIDs  []string `json:"disowned,omitempty"`
	// Attestation is set from a Written decision until the write has been read back.
	Attestation *Attestation `json:"vouch,omitempty"`
	// Look is set from a Recheck decision until the task stops again, or anything changes about its sends.
	Look *Look `json:"look,omitempty"`
	// Refusal is about the latest decision that a worker turned down after observing the target.
	Refusal *Refusal `json:"refusal,omitempty"`
	// LateResponse is set when a response arrives after the task was parked, so that it is evaluated again.
	LateResponse bool `json:"late_answer,omitempty"`
}

// Attestation is a person's statement that the write is there.
type Attestation struct {
	ResourceID string `json:"resource_id,omitempty"`
	By         string `json:"by"`
	// Force confirms the task even if the resource does not have the intent's content.
	Force bool `json:"force,omitempty"`
	// Decision is the id of the decision that made the statement.
	Decision string `json:"decision,omitempty"`
	// Reason is that of the review, to which the task returns if the statement is refused.
	Reason wire.Reason `json:"reason"`
}

// Look is the review that a person has asked the worker to look into again.
type Look struct {
	Reason       wire.Reason `json:"reason"`
	Summary      string      `json:"summary"`
	CandidateIDs []string    `json:"candidate_ids,omitempty"`
}

// Refusal says why a decision was not carried out.
type Refusal struct {
	Decision string `json:"decision"`
	Reason   string `json:"reason"`
	// Diff is how the resource that the person named differs from the intent.
	Diff []wire.Difference `json:"diff,omitempty"`
}

// QueueRevision is the revision of the task's entry in a queue for people, or zero if it should have
// none. It stays the same through one wait, so the task keeps its place in the queue.
func (t *Task) QueueRevision() int {
	if !t.Parked() && t.Attestation == nil && t.Look == nil {
		return 0
	}
	return cmp.Or(t.QueuedRevision, t.ParkedRevision, t.Revision)
}

// SetCandidates records which resources the review is about.
func (t *Task) SetCandidates(ids []string) { t.CandidateIDs = ids }

// RefuseAttestation returns the task to the review that a person tried to resolve, with all that it showed then.
func (t *Task) RefuseAttestation(why string, diff []wire.Difference, now time.Time) error {
	a, late := t.Attestation, t.LateResponse
	if err := t.stop(wire.NeedsReview, a.Reason, cmp.Or(t.Summary, "The write may be there.")); err != nil {
		return err
	}
	t.LateResponse = late
	t.refuse(Refusal{a.Decision, why, diff}, now)
	return nil
}

// ReturnToReview ends a look that has failed. The review is as it was before.
func (t *Task) ReturnToReview(now time.Time) error {
	look := t.Look
	t.CandidateIDs = look.CandidateIDs
	return t.Park(wire.NeedsReview, look.Reason, look.Summary, now)
}

func (t *Task) refuse(r Refusal, now time.Time) {
	t.Refusal = &r
	t.Note(wire.Evidence{At: now, Step: "decision", Outcome: "refused", Detail: r.Reason})
}
