// Package task is the record of one write and the changes that it may undergo. It does no I/O and
// reads no clock.
package task

import (
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Task is all that is known about one write. Its fields are exported so that they can be stored and
// shown. Only its methods change them, and they never write to a slice in place, so a copy of a Task
// is independent of the original.
type Task struct {
	Format      int    `json:"format"`
	ID          string `json:"id"`
	Agent       string `json:"agent"`
	Target      string `json:"target"`
	Fingerprint string `json:"fingerprint"`
	IntentSeq   uint64 `json:"intent_seq"`
	// StoredAt is when the intent was stored. Records before format 3 lack it: use IntentStoredAt.
	StoredAt time.Time `json:"stored_at,omitzero"`
	// Intent loses its body when the task ends, unless bodies are kept.
	Intent *intent.Intent `json:"-"`
	// BodyLost is true if the task was rebuilt from a verdict, and Intent has only what a verdict tells.
	BodyLost bool `json:"body_lost,omitempty"`
	// Erased is true once the task's user has been erased. Intent then has only the operation.
	Erased bool `json:"erased,omitempty"`

	// Trace is the W3C trace context of the first intent, by header name.
	Trace map[string]string `json:"trace,omitempty"`

	Revision  int       `json:"revision"`
	UpdatedAt time.Time `json:"updated_at"`
	// KVRevision is the store's sequence of this record, which the next save must name. Zero before the first.
	KVRevision uint64 `json:"-"`

	// Driver is the one message that may work on the task.
	Driver Driver `json:"driver"`
	// Wakes counts the decisions that have ended a wait, and Decisions holds the ids of the latest decisions.
	Wakes     int      `json:"wakes,omitempty"`
	Decisions []string `json:"decisions,omitempty"`

	// Quota says how the task stands with its agent's quota.
	Quota QuotaState `json:"quota,omitempty"`
	// ExpiryTimed is true once the task has been suspended with a timer for its expiry.
	ExpiryTimed bool `json:"expiry_timed,omitempty"`

	Status  wire.Status   `json:"status"`
	Reason  wire.Reason   `json:"reason,omitempty"`
	Summary string        `json:"summary,omitempty"`
	Problem *wire.Problem `json:"problem,omitempty"`

	Approval
	Review
	Waiting
	DependencyProgress
	DuplicateCheck
	LinePosition
	History
	Findings

	Evidence []wire.Evidence `json:"evidence"`

	changed bool
}

// Driver names a stored message: an intent, or a decision.
type Driver struct {
	Decision bool   `json:"decision,omitempty"`
	Seq      uint64 `json:"seq"`
}

// New admits an intent as a task that has not been saved yet.
func New(agent, target string, in *intent.Intent, fingerprint string, seq uint64, now time.Time) *Task {
	t := &Task{
		Format: Format, ID: NewID(Owner{agent, in.User}.RecordKey(in.Key), seq),
		Agent: agent, Target: target, Fingerprint: fingerprint, IntentSeq: seq, Intent: in,
		Driver: Driver{Seq: seq}, Status: wire.Pending,
	}
	t.Note(wire.Evidence{At: now, Step: "admit", Outcome: "admitted"})
	return t
}

// Task admits a stored intent as a task that has not been saved yet, nor charged to its agent's quota.
func (m Message) Task(fingerprint string, now time.Time) *Task {
	t := New(m.Agent, m.Target, m.Intent, fingerprint, m.Seq, now)
	t.StoredAt = m.StoredAt.UTC()
	t.Quota = QuotaDue
	return t
}

// AdmittedAt is when the task was made.
func (t *Task) AdmittedAt() time.Time {
	if len(t.Evidence) == 0 {
		return t.UpdatedAt
	}
	return t.Evidence[0].At
}

// IntentStoredAt is when the task's intent was stored or, if that is not known, when it was admitted.
func (t *Task) IntentStoredAt() time.Time {
	if t.StoredAt.IsZero() {
		return t.AdmittedAt()
	}
	return t.StoredAt
}

// RecordKey is where the task is stored.
func (t *Task) RecordKey() string { return t.ID[:recordKeyLength] }

// BumpRevision gives a task that has changed its next revision, and reports whether it must be saved.
func (t *Task) BumpRevision(now time.Time) bool {
	if !t.changed {
		return false
	}
	t.Revision++
	t.UpdatedAt, t.changed = now, false
	return true
}

// DropBody removes the intent's body from a finished task.
func (t *Task) DropBody() {
	if t.Status.Final() {
		t.keepDependencyKeys()
		t.Intent, t.Values = t.Intent.WithoutBody(), nil
	}
}
