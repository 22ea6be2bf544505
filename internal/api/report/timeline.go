package report

import (
	"slices"

	"github.com/writeproof/writeproof/client/wire"
)

// StatusStep is the step of the line that ends a timeline. Its outcome is the task's status.
const StatusStep = "status"

// Timeline is a verdict's evidence, and a last line for a task that has stopped. Without that, a task that
// has expired or was a duplicate would seem to end with its admission.
func Timeline(v wire.Verdict) []wire.Evidence {
	last := LastEvidence(v)
	saidAlready := v.Status == wire.AwaitingApproval || last.Step == "give_up" || last.Step == "admit" && last.Outcome == string(v.Reason)
	if v.Status.Active() || saidAlready {
		return v.Evidence
	}
	return append(slices.Clip(v.Evidence), wire.Evidence{At: v.At, Step: StatusStep, Outcome: string(v.Status), Detail: string(v.Reason)})
}

// LastEvidence is the zero entry if the verdict has none.
func LastEvidence(v wire.Verdict) wire.Evidence {
	if len(v.Evidence) == 0 {
		return wire.Evidence{}
	}
	return v.Evidence[len(v.Evidence)-1]
}

// NotFound reports whether a task was confirmed on a person's word, although the worker's look then found nothing.
func NotFound(v wire.Verdict) bool {
	onTheirWord := v.Status == wire.Confirmed && v.Reason == wire.Reviewed && v.Content == wire.Unverified
	return onTheirWord && LastEvidence(v).Outcome == "absent"
}
