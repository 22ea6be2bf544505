package service

import (
	"fmt"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// Item is a task, or an intent that was refused and made no task.
type Item struct {
	Verdict wire.Verdict
	// Intent is the intent as it was submitted, with the values of its "from" once it has them.
	// A finished task has its body only under keep_bodies.
	Intent []byte

	// Record is nil if the intent made no task.
	Record *task.Task
	// damage is set if the record cannot be read. Then Record is rebuilt from a queue entry.
	damage *task.DamagedError
	// letter is an invalid intent's entry in the dead letters, until it is discarded.
	letter *kv.Row
}

// SentAt is when the first send was claimed, or zero if there was none.
func (i Item) SentAt() time.Time {
	if i.Record == nil {
		return time.Time{}
	}
	return i.Record.SentAt
}

// Candidates returns the ids of the resources that a review is about.
func (i Item) Candidates() []string {
	if i.Record == nil {
		return nil
	}
	return i.Record.CandidateIDs
}

// Excluded lists the resources that earlier reviews showed, after which a person said that the write was not there.
func (i Item) Excluded() []string {
	if i.Record == nil {
		return nil
	}
	return i.Record.ExcludedIDs
}

// IntentKept reports whether Intent is the whole intent, and not only what a finished task keeps of it.
func (i Item) IntentKept() bool {
	t := i.Record
	if t == nil || i.Damaged() {
		return i.Intent != nil
	}
	return !t.Status.Final() || t.Intent.RawBody != nil || t.Intent.Fingerprint(t.Target) == t.Fingerprint
}

// Discardable reports whether the item is among the dead letters.
func (i Item) Discardable() bool { return i.letter != nil || i.Verdict.Status == wire.DeadLetter }

// Damaged reports whether the record cannot be read, so that the task can only be abandoned.
func (i Item) Damaged() bool { return i.damage != nil }

// LacksValues reports whether the intent still waits for the values of its "from".
func (i Item) LacksValues() bool { return i.Record != nil && i.Record.Intent.Unfilled() }

// BodyLost reports whether the task was rebuilt by a repair, and its intent has not been sent again since.
func (i Item) BodyLost() bool { return i.Record != nil && i.Record.BodyLost }

// Kind is the kind of the task's operation as of its latest send. It is empty before the first.
func (i Item) Kind() task.Kind {
	if i.Record == nil {
		return ""
	}
	return i.Record.Kind
}

// Applied reports whether the task has lately dealt with the decision that has this id.
func (i Item) Applied(decisionID string) bool { return i.Record != nil && i.Record.Applied(decisionID) }

// MayHaveForgotten reports whether Applied can be false for a decision that was applied long ago.
func (i Item) MayHaveForgotten() bool { return i.Record != nil && i.Record.MayHaveForgotten() }

// DecidedAfter reports whether a person made another decision after the one that has this id.
func (i Item) DecidedAfter(decisionID string) bool {
	return i.Record != nil && i.Record.DecidedAfter(decisionID)
}

// WaitID names the task's present wait for a person. It stays the same while approvals are added, and
// differs between two stores that have a task with this id.
func (i Item) WaitID() string {
	if i.Record == nil {
		return i.Verdict.Task
	}
	return fmt.Sprint(i.Record.ID, "-", i.Record.QueueRevision(), "-", i.Record.ParkedAt.UnixNano())
}

// Refusal returns why a worker turned down the latest decision after reading the target, or nil.
func (i Item) Refusal() *task.Refusal {
	if i.Record == nil {
		return nil
	}
	return i.Record.Refusal
}

// Outdates reports whether the task has changed for a person who saw it at a revision. Another
// person's approval does not count, while more are needed.
func (i Item) Outdates(revision int) bool {
	if i.Record == nil {
		return revision != i.Verdict.Revision || !i.Discardable()
	}
	return i.Record.Refuses(task.Decision{Task: i.Record.ID, Revision: revision, Action: task.Wake}) != nil
}
