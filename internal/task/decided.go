package task

import (
	"slices"
	"strings"
)

// MayHaveForgotten reports whether the task has been erased, or has dealt with so many decisions that
// Applied may be false for an early one.
func (t *Task) MayHaveForgotten() bool { return t.Erased || len(t.Decisions) >= keepDecisions }

// DecidedAfter reports whether a person made another decision after the one with this id. The ids of
// the decisions that workers send each other begin with their action, and those of a restore with "restore".
func (t *Task) DecidedAfter(decisionID string) bool {
	i := slices.Index(t.Decisions, decisionID)
	return i >= 0 && slices.ContainsFunc(t.Decisions[i+1:], func(id string) bool {
		action, _, _ := strings.Cut(id, "-")
		return !slices.Contains([]Action{Wake, TimerFired, Conclude, "restore"}, Action(action))
	})
}
