package task

import (
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// This file has the parts of Recover that start from a verdict.

// IntentOfVerdict is what a verdict tells of its intent, which is all but the body and the conditions.
func IntentOfVerdict(v wire.Verdict) *intent.Intent {
	in := (&intent.Intent{Key: v.Key, User: v.User, Operation: v.Operation, RawParams: v.Params, RawMetadata: v.Metadata}).WithoutBody()
	if parsed, err := intent.ParseStored(in.Raw); err == nil {
		return parsed // which also has the params as values
	}
	return in
}

// fromVerdict is a task with what any verdict tells of it.
func fromVerdict(v wire.Verdict, kind Kind) Task {
	return Task{
		Format: Format, ID: v.Task, Agent: v.Agent, Target: v.Target, Fingerprint: v.Fingerprint, IntentSeq: v.IntentSeq, Intent: IntentOfVerdict(v),
		Erased: v.Erased, Revision: v.Revision, UpdatedAt: v.At, Driver: Driver{Seq: v.IntentSeq}, Evidence: slices.Clone(v.Evidence),
		History: History{Kind: kind, Sent: v.Sends}, Findings: Findings{Resource: v.Resource},
	}
}

// rebuildFinished gives a task whose verdict is the one that it was made from.
func rebuildFinished(v wire.Verdict, kind Kind) Task {
	t := fromVerdict(v, kind)
	t.Status, t.Reason, t.Summary, t.Problem = v.Status, v.Reason, v.Summary, v.Problem
	t.Comparison = Comparison{Content: v.Content, Compared: v.Compared, Skipped: v.Skipped, Unchecked: v.Unchecked, Digest: v.Digest, Diff: v.Diff}
	t.Result.Value, t.DuplicateOf = string(v.Result), v.DuplicateOf
	t.ApprovalsNeeded, t.Approvers = v.Approvals.Required, v.Approvals.By

	// One send stands for all, and is of the sort from which the verdict's "created" follows.
	send := Send{N: v.Sends, At: v.At, Response: Response{Class: OK, Created: v.Created}}
	if kind == Update && (v.Created == nil || *v.Created) {
		t.AbsentBefore, t.Seen = true, v.Created != nil
	}
	switch {
	case v.Created == nil:
		send.Response, send.Account = Response{Class: Unknown}, Found
	case *v.Created:
	case v.Sends == 0:
		return t
	case v.Status == wire.Confirmed || v.Status == wire.Abandoned:
		send.Response.Flag = Deduplicated
	default:
		send.Response = Response{Class: Refused}
	}
	t.Sends = []Send{send}
	return t
}

func rebuildUnfinished(from Remains, now time.Time) Task {
	v, op := *from.Verdict, from.Operation
	t := fromVerdict(v, op.Kind)
	summary := "The task's record was lost, so nobody knows what was sent after its last verdict. The write may be there."
	if from.Intent != nil {
		t.Intent = from.Intent
	} else {
		t.BodyLost = true
		summary += " Its body was lost too: have the agent send the same intent again, or check the target and abandon the task."
	}
	t.Status = wire.Pending
	t.Wakes = v.Revision // more than any lock can have counted

	// It may have written, so it holds its resource, and it is ahead of whatever has joined its line since.
	if op.ResourceKey != "" {
		t.UseLock(LockName(t.Target, op.ResourceKey))
		if op.Ordered {
			t.JoinLine(LineOf(t.Target, op.ResourceKey))
		}
	}
	t.skipRevisions(v.At, now)
	t.presumeSend(op, v.At, now)
	t.VoidGrounds()
	_ = t.Park(wire.NeedsReview, wire.OutcomeUnknown, summary, now) // any active task may go to review
	t.BumpRevision(now)
	return t
}

// DamageProblem is the title of the problem in a verdict on a damaged record.
const DamageProblem = "Damaged record"

// standInForDamaged takes from the verdict only what names the task, since the record may be much newer.
func standInForDamaged(v wire.Verdict, damage *DamagedError, now time.Time) Task {
	in := (&intent.Intent{Key: v.Key, User: v.User, Operation: v.Operation}).WithoutBody()
	t := New(v.Agent, v.Target, in, v.Fingerprint, v.IntentSeq, now)
	t.Revision, t.UpdatedAt, t.KVRevision, t.Evidence = v.Revision, now, damage.KVRevision, nil
	t.Sends, t.Sent = []Send{{N: 1}}, 1
	t.Problem = &wire.Problem{Title: DamageProblem, Status: 500, Detail: "key t." + t.RecordKey() + " of the task bucket: " + damage.Cause.Error()}
	t.Status, t.Reason = wire.NeedsReview, wire.OutcomeUnknown
	t.Summary = "The task's record is damaged, so nobody knows what was sent. Restore the record, or check the target and abandon the task."
	return *t
}
