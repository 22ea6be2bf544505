package task

import (
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// QuotaState is how a task stands with its agent's quota.
type QuotaState string

const (
	// QuotaSettled means that the task has been charged, or that its agent had no quota then.
	QuotaSettled QuotaState = ""
	// QuotaDue means that the task has yet to be charged.
	QuotaDue QuotaState = "due"
	// QuotaExceeded means that the quota had no room. The task is rejected as soon as it is known to have
	// written nothing, which for a recovered task takes a look at the target.
	QuotaExceeded QuotaState = "exceeded"
)

// SettleQuota records whether the quota had room for the task.
func (t *Task) SettleQuota(granted bool) {
	t.Quota = QuotaSettled
	if !granted {
		t.Quota = QuotaExceeded
	}
	t.changed = true
}

// Forbid rejects a task whose agent may not use its operation.
func (t *Task) Forbid(now time.Time) error {
	return t.refuseByPolicy(wire.NotAllowed, wire.Problem{
		Title: "Not allowed", Status: 403, Detail: "the agent " + t.Agent + " may not use " + t.Target + "." + t.Intent.Operation,
	}, "Do not try again, under any key: only an operator can allow it.", now)
}

// ExceedQuota rejects a task for which its agent's quota has no room.
func (t *Task) ExceedQuota(quota string, now time.Time) error {
	return t.refuseByPolicy(wire.QuotaExceeded, wire.Problem{
		Title: "Quota exceeded", Status: 429, Detail: "the agent " + t.Agent + " has used up its quota of " + quota,
	}, "Do not try again now. Once the quota has refilled, the write needs a new key.", now)
}

func (t *Task) refuseByPolicy(reason wire.Reason, problem wire.Problem, advice string, now time.Time) error {
	if err := t.Finish(wire.Rejected, reason, "Nothing was changed: "+problem.Detail+". "+advice); err != nil {
		return err
	}
	t.Problem = &problem
	t.Note(wire.Evidence{At: now, Step: "policy", Outcome: string(reason)})
	return nil
}
