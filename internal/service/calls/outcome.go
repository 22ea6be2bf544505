package calls

import (
	"encoding/json"
	"slices"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// Outcome is what a caller is to be told.
type Outcome struct {
	Kind Kind
	// Verdict is that of the task which the answer is about. For Refused that is the earlier task, and the
	// verdict is empty if that has no readable record.
	Verdict wire.Verdict
	// Response is the target's own, or nil if it gave none or that is no longer kept.
	Response *wire.Response
	// Resource goes with Recovered. It is the resource as it was read, or nil if there is none to read.
	Resource json.RawMessage
	// Replay is true if the outcome is that of an earlier call.
	Replay bool
	// Refusal goes with Refused. It is a clause that says why. The way out is for the front end to word.
	Refusal string
	// WriteKind is the kind of the call's operation.
	WriteKind task.Kind
	// Retract records that the caller has not got this outcome after all, as when the answer has crossed its
	// cancellation. It may be called at any time, and is nil where there is nothing to record.
	Retract func()
}

// Kind sorts the outcomes by how they are answered.
type Kind string

const (
	// Written means that the task is confirmed, and that Response is the one by which the target accepted the write.
	Written Kind = "written"
	// Recovered means that the task is confirmed, and that there is no such response.
	Recovered Kind = "recovered"
	// Unverified means that the target has accepted the write with Response, and that no read has shown it yet.
	Unverified Kind = "unverified"
	// Mismatch means that the target has accepted the write, and that a read shows other content, or no resource.
	Mismatch Kind = "mismatch"
	// TargetError means that the target has answered the call's own send with the error in Response. The task may
	// still be finding out whether that is true.
	TargetError Kind = "target_error"
	// Unknown means that the write may have been made. Response is the target's error, if there was one.
	Unknown Kind = "unknown"
	// AwaitsApproval means that nothing has been sent, and that the same call will get the result once a person has approved it.
	AwaitsApproval Kind = "awaits_approval"
	// NotSent means that nothing was changed, because the time ran out or the target could not be used.
	NotSent Kind = "not_sent"
	// Rejected means that nothing was changed, for the reason in the verdict. The same call would fare the same.
	Rejected Kind = "rejected"
	// Refused means that nothing was sent, because the call may be a duplicate.
	Refused Kind = "refused"
)

// passingReasons are those for which a call was not made this time, and may well be the next.
var passingReasons = []wire.Reason{wire.CallerLeft, wire.AttemptsExhausted, wire.UnknownTarget, wire.UnknownOperation}

// progress is what is known of the task that a call waits for.
type progress struct {
	task *task.Task
	// kept is the response to one of its sends, or nil.
	kept *kv.KeptResponse
	// own is true if this call has made the task.
	own bool
}

// isResponseTo reports whether a kept response belongs to a task, and not to an earlier one under its key.
func isResponseTo(kept *kv.KeptResponse, t *task.Task) bool {
	return kept != nil && slices.ContainsFunc(t.Sends, func(s task.Send) bool { return s.Deadline.Equal(kept.Deadline) })
}

func (p progress) accepted() bool { return p.kept != nil && p.kept.Response.Accepted }

// gotError reports whether the target has answered the call's send with an error of its own. After an unclear send
// an error is no answer, since it says nothing about that one.
func (p progress) gotError() bool {
	if !p.own || p.kept == nil || !p.kept.TurnedDown && !p.kept.Response.IsError {
		return false
	}
	first := p.task.Sends[0]
	return (first.N == 1 || !p.task.WasUnclear) && first.Deadline.Equal(p.kept.Deadline)
}

// kind returns how the call is answered if it waits no longer, and whether waiting could not improve on that.
func (p progress) kind() (_ Kind, settled bool) {
	t := p.task
	switch {
	case p.gotError():
		return TargetError, true
	case t.Status == wire.AwaitingApproval:
		return AwaitsApproval, true
	case t.ChangedNothing() && slices.Contains(passingReasons, t.Reason):
		return NotSent, true
	case t.Status == wire.Rejected || t.Status == wire.Conflict:
		return Rejected, true
	case t.Status == wire.Confirmed && p.accepted():
		return Written, true
	case t.Status == wire.Confirmed:
		return Recovered, true
	case t.Phase() == task.Accepted && (t.Reason == wire.ContentMismatch || readsBackAsAbsent(t)):
		return Mismatch, true
	case p.accepted():
		return Unverified, !t.Status.Active() || t.LastSend().Response.Job != ""
	}
	return Unknown, !t.Status.Active()
}

// readsBackAsAbsent reports whether a task has stopped because the last look for its write has shown that it is not there.
func readsBackAsAbsent(t *task.Task) bool {
	for _, e := range slices.Backward(t.Evidence) {
		if e.Step == "read" || e.Step == "lookup" || e.Step == "write" {
			// An absence has a detail only if it proves nothing.
			return t.Reason == wire.Unverifiable && e.Outcome == "absent" && e.Detail == ""
		}
	}
	return false
}

func (p progress) outcome() Outcome {
	o := Outcome{Verdict: p.task.Verdict(), Replay: !p.own}
	o.Kind, _ = p.kind()
	if p.kept != nil {
		o.Response = &p.kept.Response
	}
	return o
}

// IsResult reports whether the outcome is the result of a write that the target has accepted, or holds.
func (o Outcome) IsResult() bool {
	return o.Kind == Written || o.Kind == Recovered || o.Kind == Unverified
}

// receiving says what a caller has got with an outcome.
func (o Outcome) receiving(quickly bool) task.Receiving {
	switch {
	case o.IsResult() && quickly:
		return task.GotResultQuickly
	case o.IsResult():
		return task.GotResult
	case o.Kind == TargetError:
		return task.GotError
	}
	return task.GotNothing
}
