package task

import (
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// A task can come back from a backup, from its last verdict, or from a record that cannot be read. In each
// case there is a time of which no record is left, and in which a worker may have sent it. So one rule holds
// for all: an unfinished task comes back with a send that nobody can account for.

// Remains is what is left of a task. It has either a Record or a Verdict.
type Remains struct {
	// Record is the task as it was at Since, or the task that a stored intent would have made then.
	Record *Task
	Since  time.Time
	// Decisions are those about the record that had not been applied by then.
	Decisions []StoredDecision

	// Verdict is the last verdict on a task whose record is lost or damaged.
	Verdict *wire.Verdict
	// Intent is a copy of that task's intent, or nil if none is left.
	Intent *intent.Intent
	// Damage is set if the record is there, and cannot be read.
	Damage *DamagedError

	// Operation is what the profile under which the task may have been sent says about it.
	Operation Operation
}

// StoredDecision is a decision, and the sequence of its message.
type StoredDecision struct {
	Decision
	Seq uint64
}

// Operation is what a recovery must know of a task's operation. A field is zero where that is not known.
type Operation struct {
	Kind          Kind
	LookupRequest string
	// Guarantees without a Profile give no ground for sending again.
	Guarantees                  Guarantees
	ResourceKey                 string
	Ordered, HasDuplicateWindow bool
}

// ParkedAs is what a task waited for a person to do.
type ParkedAs struct {
	Status wire.Status `json:"status"`
	Reason wire.Reason `json:"reason"`
}

// Recover is the one way in which a task comes back. It returns the task as it is to be stored:
//
//	from a finished record or a final verdict   finished, with the same verdict
//	from any other record                       with a presumed send, for a worker to look for
//	from any other verdict                      in review, since not even its last state is known
//	from a damaged record                       in review, to be stored only if a person abandons it
func Recover(from Remains, now time.Time) Task {
	switch {
	case from.Record != nil:
		return recoverRecord(from, now)
	case from.Damage != nil:
		return standInForDamaged(*from.Verdict, from.Damage, now)
	case from.Verdict.Final:
		return rebuildFinished(*from.Verdict, from.Operation.Kind)
	}
	return rebuildUnfinished(from, now)
}

func recoverRecord(from Remains, now time.Time) Task {
	t := *from.Record
	t.applyUndisputed(from.Decisions, from.Since)
	if t.Status.Final() {
		return t
	}
	t.skipRevisions(from.Since, now)
	t.WaitList = List{}
	// One that had expired by then cannot have been sent since.
	if !t.Intent.ExpiredAt(from.Since.Add(-from.Operation.Guarantees.Margin)) {
		t.presumeSend(from.Operation, from.Since, now)
	}
	t.BumpRevision(now)
	return t
}

// applyUndisputed applies a stored decision, unless another about the same revision asks for something
// else: nobody knows which of them won. A cancellation is forgotten, since it may have lost its race with a claim.
func (t *Task) applyUndisputed(stored []StoredDecision, at time.Time) {
	open := slices.DeleteFunc(slices.Clone(stored), func(d StoredDecision) bool { return d.Action == Cancel || t.Refuses(d.Decision) != nil })
	if len(open) == 0 || slices.ContainsFunc(open, func(d StoredDecision) bool { return d.Action != open[0].Action }) {
		return
	}
	decided := *t
	if decided.Apply(open[0].Decision, open[0].Seq, at) == nil {
		decided.BumpRevision(at)
		*t = decided
	}
}

// skipRevisions goes past every revision that the task can have had between two times, since subscribers
// keep the highest that they have seen. No task gains one every millisecond.
func (t *Task) skipRevisions(since, now time.Time) {
	t.Revision += int(max(now.Sub(since), time.Second).Milliseconds())
	t.changed = true
}

// presumeSend adds a send that is as early as it could have been for honored_for, and as late as it could
// have been for settles_in.
func (t *Task) presumeSend(op Operation, since, now time.Time) {
	send := t.nextSend(op.Guarantees, since, now)
	send.Response.Class = Unknown
	if t.Parked() {
		send.ParkedAs = ParkedAs{t.Status, t.Reason}
	} else {
		// In the lost time an update may have been applied, and then undone by the next task of its resource. So
		// a resource that is as it was before the send does not show that the update is absent.
		t.Baseline = ""
	}
	t.addSend(t.Sends, send)
	t.AbsentBefore = false // another task may have made the resource since that look
	if op.Kind != "" {
		t.Kind, t.LookupRequest = op.Kind, op.LookupRequest
	}
	t.Note(wire.Evidence{At: now, Step: "write", Outcome: "presumed", Send: send.N, Detail: "a send is presumed, since the record of that time is lost"})

	// Neither dead_letter nor awaiting_approval is true beside a send in doubt, and a decision to
	// discard or decline would say that nothing was changed.
	t.Status, t.Reason, t.Summary = wire.Submitted, "", ""
}

// VoidGrounds keeps a task that has just been recovered from being sent again on any guarantee. It can
// still be found.
func (t *Task) VoidGrounds() {
	if t.LastSend().Unaccounted() {
		t.editSend(len(t.Sends) - 1).Profile = ""
	}
}

// ParkAgain rules out the presumed send of a restored task, which then waits for a person as it did in the backup.
func (t *Task) ParkAgain(now time.Time) error {
	was := t.LastSend().ParkedAs
	t.Note(wire.Evidence{At: now, Step: "restore", Outcome: "proved_absent"})
	t.ruleOutSends()
	return t.Park(was.Status, was.Reason, "The task was restored from a backup, and has not been written since. It still waits for a person.", now)
}

// RegainBody gives a rebuilt task its intent back. The caller has checked the fingerprint.
func (t *Task) RegainBody(in *intent.Intent, now time.Time) {
	t.Intent, t.BodyLost = in, false
	t.Summary = "The task's record was lost, so nobody knows what was sent. The write may be there."
	t.Note(wire.Evidence{At: now, Step: "restore", Outcome: "body_regained", Detail: "the agent has sent the intent again"})
}
