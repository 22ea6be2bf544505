package report

import (
	"slices"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// StatusStep is the step of the line that ends a timeline. Its outcome is the task's status.
const StatusStep = "status"

// Timeline is a verdict's evidence, and a last line for a task that has stopped. Without that, a task that
// has expired or was a duplicate would seem to end with its admission.
func Timeline(v wire.Verdict) []wire.Evidence {
	last := LastEvidence(v)
	saidAlready := v.Status == wire.AwaitingApproval || last.Step == "admit" && last.Outcome == string(v.Reason)
	if v.Status.Active() || saidAlready {
		return v.Evidence
	}
	end := wire.Evidence{At: v.At, Step: StatusStep, Outcome: string(v.Status), Detail: string(v.Reason)}
	return slices.Insert(slices.Clone(v.Evidence), len(ownEvidence(v)), end)
}

// ownEvidence leaves out an erasure, which comes after the task has ended.
func ownEvidence(v wire.Verdict) []wire.Evidence {
	if i := slices.IndexFunc(v.Evidence, func(e wire.Evidence) bool { return e.Step == task.EraseStep }); i >= 0 {
		return v.Evidence[:i]
	}
	return v.Evidence
}

// LastEvidence is the latest thing that the task has met with. It is zero if there is none.
func LastEvidence(v wire.Verdict) wire.Evidence {
	evidence := ownEvidence(v)
	if len(evidence) == 0 {
		return wire.Evidence{}
	}
	return evidence[len(evidence)-1]
}

// NotFound reports whether a task was confirmed on a person's word, although the worker's look then found nothing.
func NotFound(v wire.Verdict) bool {
	onTheirWord := v.Status == wire.Confirmed && v.Reason == wire.Reviewed && v.Content == wire.Unverified
	return onTheirWord && LastEvidence(v).Outcome == "absent"
}
