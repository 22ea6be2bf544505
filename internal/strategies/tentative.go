package strategies

import "github.com/writeproof/writeproof/internal/task"

// A tentative read is a guess, as in a draft. It may answer 404 for a resource that is there, need rights that
// the credentials lack, or show only the first page of a list. Believing it would skip a delete, or confirm one
// that was lost. So it is tried before the send, and the task does without it unless it works then.

// tryRead finds out whether a tentative read works. For a delete, it must show the resource.
func (e *evaluation) tryRead(checksVersion bool) Action {
	if !e.plan.ReadIsTentative || e.t.ReadWorked || e.plan.ReadNeedsID && e.plan.ID == "" {
		return nil
	}
	if checksVersion { // the write cannot do without the read
		e.t.SawReadWork()
		return nil
	}
	used := e.used
	v, action := e.lookBeforeSend(Observe{Source: Read, Known: e.known(e.plan.ID)})
	if action != nil {
		return action
	}
	// An approval covers the resource that was shown, so a read that worked for the approvers must work again.
	wasRead, wasThere := e.t.ShownToApprovers()
	switch {
	case v.failure != nil && (wasRead || v.failure.Class == task.Throttled):
		return e.observationFailed(Read, *v.failure)
	case v.failure == nil && (v.single() || wasThere || e.plan.Kind != task.Delete):
		e.t.SawReadWork()
		e.used = used // the checks that follow use the same view
	default:
		e.readDropped = true
	}
	return nil
}

// hasRead reports whether the operation has a read that the task may use.
func (e *evaluation) hasRead() bool {
	wasTried := e.readDropped || len(e.t.Sends) > 0
	return e.plan.HasRead && (!e.plan.ReadIsTentative || e.t.ReadWorked || !wasTried)
}
