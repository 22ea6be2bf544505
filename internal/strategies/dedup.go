package strategies

import (
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Strategy 1, the dedup flag: was anything created? The flag is only a hint. It picks the reason for a
// write that has been verified, and it keeps one that has not from being confirmed.

// confirmAccepted ends a task whose accepted send has been read back with the same content.
func (e *evaluation) confirmAccepted(response task.Response) Action {
	switch {
	case response.Flag == task.Deduplicated:
		return e.alreadyPresent()
	case e.plan.Kind == task.Delete:
		return e.confirm(wire.Written, "The delete was accepted, and the resource is gone.")
	}
	return e.confirm(wire.Written, "The write was accepted, and "+e.resource()+" reads back "+e.asSent()+".")
}

// confirmUnverified ends a task whose accepted send cannot be verified. The view is empty if nothing could be observed.
func (e *evaluation) confirmUnverified(send task.Send, v view) Action {
	switch {
	case send.JobState == task.JobUnknown:
		return e.review(wire.Unverifiable, "The write was accepted, but its job was never seen to succeed, and the profile gives no way to verify it.")
	case send.Response.Flag == task.Deduplicated:
		return e.review(wire.Unverifiable, "The target says that it created nothing, and the profile gives no way to see what it holds.")
	case send.Response.Flag == task.UnreadableFlag:
		return e.review(wire.Unverifiable, "The answer's dedup flag could not be read, and the profile gives no way to see what the target holds.")
	case !e.mayGoUnverified(v):
		return e.review(wire.Unverifiable, "The write was accepted, and the profile gives no way to verify it.")
	}
	if action := e.checkSingle(view{}); action != nil {
		return action
	}
	why := "the profile gives no way to read it back"
	if e.isIncomparable(v) {
		why = "not one field could be compared"
	}
	return e.confirm(wire.Written, send.Response.WithStatus("The target accepted the write")+". It was not checked: "+why+".")
}

// alreadyPresent ends a task whose content is there although its latest request wrote nothing.
func (e *evaluation) alreadyPresent() Action {
	if e.t.WasUnclear {
		return e.confirmRecovered()
	}
	return e.confirmPresent()
}

func (e *evaluation) confirmPresent() Action {
	if e.plan.Kind == task.Delete {
		return e.confirm(wire.AlreadyPresent, "The resource is gone already.")
	}
	if len(e.t.Comparison.Unchecked) > 0 {
		return e.confirm(wire.AlreadyPresent, "The target already has "+e.resource()+", with the compared fields as the intent has them.")
	}
	return e.confirm(wire.AlreadyPresent, "The target already has "+e.resource()+" with this content.")
}
