package task

import (
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// fromVerdict is a task with what any verdict tells of it.
func fromVerdict(v wire.Verdict, kind Kind) *Task {
	in := (&intent.Intent{Key: v.Key, Operation: v.Operation, RawParams: v.Params, RawMetadata: v.Metadata}).WithoutBody()
	if parsed, err := intent.ParseStored(in.Raw); err == nil {
		in = parsed // which also has the params as values
	}
	return &Task{
		Format: Format, ID: v.Task, Agent: v.Agent, Target: v.Target, Fingerprint: v.Fingerprint, IntentSeq: v.IntentSeq, Intent: in,
		Revision: v.Revision, UpdatedAt: v.At, Driver: Driver{Seq: v.IntentSeq}, Evidence: slices.Clone(v.Evidence),
		History: History{Kind: kind, Sent: v.Sends}, Findings: Findings{Resource: v.Resource},
	}
}

// RebuildFinished stands in for a lost record whose last verdict was final. It gives the same verdict.
// Kind is the operation's, or empty if that is not known.
func RebuildFinished(v wire.Verdict, kind Kind) *Task {
	t := fromVerdict(v, kind)
	t.Status, t.Reason, t.Summary, t.Problem = v.Status, v.Reason, v.Summary, v.Problem
	t.Comparison = Comparison{Content: v.Content, Compared: v.Compared, Skipped: v.Skipped, Unchecked: v.Unchecked, Digest: v.Digest, Diff: v.Diff}
	t.Result.Value, t.DuplicateOf = string(v.Result), v.DuplicateOf
	t.ApprovalsNeeded, t.Approvers = v.Approvals.Required, v.Approvals.By

	// One send stands for all, and is of the sort from which the verdict's "created" follows.
	send := Send{N: v.Sends, At: v.At, Response: Response{Class: OK, Created: v.Created}}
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

// RebuildUnfinished stands in for a lost record whose last verdict was not final. Anything may have been
// sent since that verdict, so the task waits for review with a send that nobody can account for. The
// intent is nil if no copy of it is left.
func RebuildUnfinished(v wire.Verdict, in *intent.Intent, kind Kind, lookupRequest string, g Guarantees, now time.Time) (*Task, error) {
	t := fromVerdict(v, kind)
	summary := "The task's record was lost, so nobody knows what was sent after its last verdict. The write may be there."
	if t.BodyLost = in == nil; t.BodyLost {
		summary += " Its body was lost too: have the agent send the same intent again, or check the target and abandon the task."
	} else {
		t.Intent = in
	}
	g.Profile = ""                               // no ground for sending again holds
	t.Status, t.Wakes = wire.Pending, v.Revision // more than any lock can have counted
	t.presumeSend(Gap{From: v.At, To: now}, kind, lookupRequest, g)
	err := t.Park(wire.NeedsReview, wire.OutcomeUnknown, summary, now)
	t.BumpRevision(now)
	return t, err
}

// RegainBody gives a rebuilt task its intent back. The caller has checked the fingerprint.
func (t *Task) RegainBody(in *intent.Intent, now time.Time) {
	t.Intent, t.BodyLost = in, false
	t.Summary = "The task's record was lost, so nobody knows what was sent. The write may be there."
	t.Note(wire.Evidence{At: now, Step: "restore", Outcome: "body_regained", Detail: "the agent has sent the intent again"})
}
