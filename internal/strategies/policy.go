package strategies

import "github.com/writeproof/writeproof/internal/task"

// checkPolicy rejects a task that its agent may not run. It applies on every run, so no replay, approval
// or dependency carries a task past a change of policy.
//
// "Rejected" says that nothing was changed, so a task that may have written passes, as does every task that a
// restore presumes to have been sent. It is looked for, and confirmed if its write is there. It is never sent:
// if the write is shown to be absent, write applies this rule again, and otherwise a person decides.
func (e *evaluation) checkPolicy() Action {
	switch {
	case e.t.MayHaveWritten() || e.t.Attestation != nil:
		return nil
	case e.plan.NotAllowed:
		return e.stopped(e.t.Forbid(e.now))
	case e.overQuota():
		return e.stopped(e.t.ExceedQuota(e.plan.Quota, e.now))
	}
	return nil
}

// chargeQuota charges each task once, whether it was admitted from the queue or recovered.
func (e *evaluation) chargeQuota() Action {
	switch {
	case e.t.Quota != task.QuotaDue:
		return nil
	case e.plan.Quota == "" || e.plan.NotAllowed:
		e.t.SettleQuota(true)
		return nil
	}
	return Charge{}
}

// overQuota is false again if the operator has removed the quota meanwhile.
func (e *evaluation) overQuota() bool { return e.t.Quota == task.QuotaExceeded && e.plan.Quota != "" }
