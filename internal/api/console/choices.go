package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

// choice is one button of a decision.
type choice struct {
	Action task.Action
	Label  string
	// Consequence says what happens, and what a mistake would cost.
	Consequence string
	// Tone is "go" for the choice that sends the write, "stop" for one that ends the task unsent, or empty.
	Tone string
}

// choices lists what a person can decide now. The plan is zero if this worker has no profile for the task.
func choices(item operators.TaskWithDecisions, plan strategies.Plan, by string) []choice {
	v := item.Verdict
	approve := "We send this request and check the result. It cannot be taken back from here."
	if plan.Kind != "" && !plan.HasRead && plan.LookupRequest == "" {
		approve = "We send this request. The profile has no way to check the result, and it cannot be taken back from here."
	}
	if plan.Kind == task.Delete && plan.HasRead {
		approve = "We send this request unless the resource is gone, and check the result. It cannot be taken back from here."
	}
	if v.Approvals.Required > 1 {
		approve = fmt.Sprintf("Once %d people have approved, we send this request. It cannot be taken back from here.", v.Approvals.Required)
	}
	discard := "The task ends as rejected and is never sent. This cannot be undone."
	if v.Reason == wire.InvalidIntent {
		discard = "The intent's bytes are removed from the dead letters. Its agent has its answer already."
	}
	written := "We confirm it and send nothing. If you are wrong the write is lost."
	if len(v.Diff) > 0 {
		written = "We confirm it as it was found and send nothing. The differences stay."
	}
	// The caller of a call has had its answer, and hears more only if it makes the same call again.
	decline := "Nothing is sent. The agent is told that it was declined."
	abandon := "We close the task and send nothing. The agent is told that the write may be there."
	cancel := "Unless it has written by then, the task ends as cancelled and its key never writes."
	if v.Origin.Via != "" {
		decline = "Nothing is sent. The agent may make the same call again."
		abandon = "We close the task and send nothing. The write may be there, so for a while the same call is refused."
		cancel = "Unless it has written by then, the task ends as cancelled. The agent may make the same call again."
	}
	if v.Origin.Via == wire.ViaWrap {
		approve += " It is sent only while the session that called it still runs."
	}
	return slices.DeleteFunc([]choice{
		{task.Approve, "Approve", approve, "go"},
		{task.Decline, "Decline", decline, "stop"},
		{task.Recheck, "Look again", ifRechecked(v, plan), ""},
		{task.Written, "Written", written, ""},
		{task.NotWritten, "Not written", ifSentAgain(item.Item, plan), ""},
		{task.Abandon, "Abandon", abandon, "stop"},
		{task.Replay, "Replay", "We try the write again. Fix the cause first, or it comes back here.", "go"},
		{task.Discard, "Discard", discard, "stop"},
		{task.Cancel, "Cancel it", cancel, "stop"},
	}, func(c choice) bool { return !item.Allows(c.Action, by) })
}

func ifRechecked(v wire.Verdict, plan strategies.Plan) string {
	reads := plan.HasRead && (!plan.ReadNeedsID || cmp.Or(v.Resource.ID, plan.ID) != "")
	if plan.Kind != "" && !reads && plan.LookupRequest == "" {
		return "The profile has no way to find this write, so expect the task to come back."
	}
	return "We read the target and act on it. If it is still unclear, the task comes back."
}

// ifSentAgain says what "not written" costs, given what the target is known to hold.
func ifSentAgain(item service.Item, plan strategies.Plan) string {
	v, candidates := item.Verdict, item.Candidates()
	shown := slices.Concat(item.Excluded(), candidates)
	send := "We send it again"
	if v.Sends == 0 {
		send = "We send it"
	}
	// A review names only the first matches. The lookup before the send may find others, and ask about those.
	if v.Reason == wire.SeveralMatches {
		send += ", unless the target shows a further match"
	}
	// Copies can be counted only in a task's first review. An earlier "not written" may have left more of them.
	copyMade, copies, applied := "a second one", "two", "twice"
	if v.Sends > 1 || len(item.Excluded()) > 0 {
		copyMade, copies, applied = "another one", "a duplicate", "once more"
	}
	switch kind := cmp.Or(plan.Kind, item.Kind()); {
	case kind == task.Update || kind == task.Delete:
		return send + ". If you are wrong it is applied " + applied + ", and may undo a later change."
	case plan.ID != "":
		return send + ", under the same id " + plan.ID + "."
	case len(candidates) > 0 && len(shown) > 1:
		return send + ". This makes another one; resources " + strings.Join(shown, ", ") + " stay."
	case len(candidates) == 1:
		return send + ". This makes " + copyMade + "; resource " + candidates[0] + " stays."
	case v.Content != wire.Unverified || v.Reason == wire.SeveralMatches:
		return send + ". This makes another one; what the target holds stays."
	case v.Resource.ID != "":
		return send + ". The target accepted it as resource " + v.Resource.ID + ", so unless that is gone this makes " + copyMade + "."
	}
	return send + ". If you are wrong there will be " + copies + "."
}
