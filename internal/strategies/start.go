package strategies

import (
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// This file answers the question "why has this task not started?". Every run of an active task goes down
// the list in start, then through write (decide.go), and stops at the first rule that is not met. The first
// row that fits the task's stored record says which that was:
//
//	The record has             The task waits for                      It goes on
//	wait_list "after-…"        a dependency (dependencies.go)          when that one ends, or another fails
//	wait_list "line-…"         an earlier ordered task (order.go)      when those ahead of it are final
//	wait_list equal to lock    the holder of its resource (lock.go)    when the holder is final or parked, and has let go
//	waiting_for and lock       a holder whose write is settling        by itself: it polls
//	waiting_for and line       a head that is not yet in the line      by itself: it polls
//	missing_since              a dependency that may yet show          by itself, after StaleFor
//	not_before in the future   its next try                            at that time
//	none of these              a slot, the rate, a pause or a breaker  when flow control lets it
//
// A task with a wait_list is "suspended": it has no message, until a Wake decision gives it one (wake.go).
// It is also woken when it expires. Any other has a message, which is delivered again. A "parked" task waits
// for a person, and its status says so. An intent without a record is still in the queue, or has been put off
// by Admit (admit.go) or by flow control: a task is first stored when it must wait for another or make a request.
//
// A quota never makes a task wait. One that is "submitted" with quota "exceeded" was recovered, and is
// being looked for (policy.go).
//
// No set of tasks can wait in a circle, because each task passes these stages in order and never goes back:
//
//  1. It waits for a dependency only if that was stored before it, or waits for no dependency itself.
//  2. It joins a line only when it waits for no dependency, and waits there only for those ahead of it.
//  3. It goes for a lock only when it heads its line. From then on it waits for nothing but that lock.

// start returns nil once the task may use its target.
func (e *evaluation) start() Action {
	action := e.firstAction(
		(*evaluation).checkPolicy,
		(*evaluation).leaveToOtherWorker,
		(*evaluation).chargeQuota,
		(*evaluation).checkCaller,
		(*evaluation).awaitOtherTasks,
		(*evaluation).takeSlot,
		(*evaluation).prepare,
	)
	if action != nil {
		return action
	}
	e.started = true
	return nil
}

// awaitOtherTasks holds the rules by which other tasks can keep this one from starting.
func (e *evaluation) awaitOtherTasks() Action {
	if e.t.Attestation != nil {
		return nil // a person's statement is only checked, which sends nothing
	}
	return e.firstAction(
		(*evaluation).fillLines,
		(*evaluation).awaitDependencies,
		(*evaluation).bindValues,
		(*evaluation).checkDuplicates,
		(*evaluation).awaitTurn,
	)
}

// otherWorkerPause is how long a message stays away so that a worker that has its operation can take it.
const otherWorkerPause = 250 * time.Millisecond

// leaveToOtherWorker keeps a task from becoming a dead letter while a new operation is being rolled out.
func (e *evaluation) leaveToOtherWorker() Action {
	switch {
	case e.plan.Unbound == nil || e.plan.Unbound.Reason != wire.UnknownOperation:
		return nil
	case e.otherWorkerHasIt == nil:
		return FindOperation{}
	case *e.otherWorkerHasIt:
		return ComeBack{e.now.Add(otherWorkerPause)}
	}
	return nil
}

// bindValues has the plan made again once the intent has the values of its "from".
func (e *evaluation) bindValues() Action {
	if e.plan.Unfilled && !e.t.Intent.Unfilled() {
		return Bind{}
	}
	return nil
}

func (e *evaluation) takeSlot() Action {
	if !e.hasSlot {
		return TakeSlot{}
	}
	return nil
}

func (e *evaluation) prepare() Action {
	if e.plan.NeedsPrepare && e.purpose == driving {
		return Prepare{}
	}
	return nil
}

// expireBeforeStart ends a task that has expired while it waited. One that a restore presumes to have
// been sent keeps waiting, and is looked for when its turn comes.
func (e *evaluation) expireBeforeStart() Action {
	if e.t.Phase() == task.Unwritten && e.t.Intent.ExpiredAt(e.now) {
		return e.expire()
	}
	return nil
}

// refuseToStart ends a task that may not start. After a restore it may have been sent all the same, so
// a person must decide.
func (e *evaluation) refuseToStart(status wire.Status, reason wire.Reason, cause string) Action {
	if e.t.MayHaveWritten() {
		return e.review(wire.OutcomeUnknown, "The write may be there, and cannot be sent now: "+cause+".")
	}
	return e.finish(status, reason, "The write was not made: "+cause+". Nothing was changed.")
}

// suspend ends the run. The task then costs nothing until it is woken.
func (e *evaluation) suspend(list task.List) Action {
	e.t.Suspend(list)
	return Wait{list}
}
