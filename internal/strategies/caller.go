package strategies

import (
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// This file has what is different for the task of a call, whose caller waits and tries again by itself.
// Whether a call makes a task at all is in calls.go.

// checkCaller ends a call that has changed nothing, if its caller has left. It is asked before the task
// starts, and again just before the claim.
func (e *evaluation) checkCaller() Action {
	switch {
	case !e.t.NeedsCaller() || e.t.Phase() != task.Unwritten:
		return nil
	case e.sendHasFailed():
		return e.endAfterFailure()
	case e.callerWaits == nil:
		return AskCaller{}
	case !*e.callerWaits:
		return e.stopped(e.t.EndForCaller())
	}
	return nil
}

// sendHasFailed reports whether the latest send of a task that has changed nothing got an error. An access token
// that had gone out of date is none that the caller could do anything about.
func (e *evaluation) sendHasFailed() bool {
	last := e.t.LastSend()
	return len(e.t.Sends) > 0 && last.Account == "" && !last.Response.TokenRenewed
}

// endAfterFailure ends a call whose send has certainly changed nothing. Its caller has been given that
// failure, so another send by the worker would come on top of the caller's own.
func (e *evaluation) endAfterFailure() Action {
	last := e.t.LastSend()
	switch last.Response.Class {
	case task.Unsent:
		return e.giveUp(wire.AttemptsExhausted, "the target could not be reached"+e.causeOf(last))
	case task.Throttled:
		return e.giveUp(wire.AttemptsExhausted, last.Response.WithStatus("the target asked for less traffic"))
	case task.Unauthorized:
		return e.giveUp(wire.Unauthorized, last.Response.WhyUnauthorized(""))
	}
	return e.refused()
}

// unattended reports whether the task is a call about which nobody is to be asked.
func (e *evaluation) unattended() bool { return e.t.IsCall() && e.t.Intent.Call.Unattended }

// abandon ends such a call where another task would go to review. The model is told instead.
func (e *evaluation) abandon(reason wire.Reason, summary string) Action {
	if !e.t.MayHaveWritten() {
		return e.finish(wire.Rejected, reason, summary+" Nothing was changed.")
	}
	if reason == wire.OutcomeUnknown && e.t.LastSend().Response.ToolError {
		reason = wire.TargetError
	}
	return e.finish(wire.Abandoned, reason, summary)
}
