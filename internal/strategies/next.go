// Package strategies decides what happens to a task next. It does no I/O and reads no clock, so any
// race can be written down as a list of events.
//
// There are two entry points. Admit says what a stored intent is, and Next what its task does next.
//
//	start.go      what can keep a task from starting, and how to tell from its record
//	wake.go       when a task that waits for another goes on
//	calls.go      whether a call to the proxy or to wrap is a new write (DecideCall)
//	decide.go     when a write is sent, or sent again
//	evidence.go   what an observation proves
//
// Each of the six strategies has a file of its own.
package strategies

import (
	"slices"
	"sync"
	"time"

	"github.com/writeproof/writeproof/internal/task"
)

// State is a task, and the facts that the current run has gathered about it. A run is the work that
// one delivered message causes. Only the task outlasts it.
type State struct {
	Task task.Task
	facts
}

type facts struct {
	purpose purpose
	// cancel is the request to cancel, if that is the purpose.
	cancel CancelRequested
	// rechecked is the list that the task is in, if the purpose is waking.
	rechecked ListRechecked

	// started is true once the task has met every rule in start.go. The facts below it are for those
	// rules, and each is zero until it has been asked for.
	started          bool
	otherWorkerHasIt *bool
	callerWaits      *bool
	linesFilled      bool
	dependencies     map[string]DependencyState
	room             Room
	duplicates       *DuplicatesLoaded
	line             *LineRead
	hasSlot          bool

	// held is true if the target was paused, or its breaker open, at the latest event that tells.
	held bool
	// mayPrepare and maySend are flow control's permits. A send uses up both.
	mayPrepare, maySend, needsPreflight bool
	// outage is nil until flow control has been asked about the latest failure.
	outage *bool
	// lock is nil until the resource's lock has been taken or read.
	lock *task.Lock
	// views holds what has been observed since the lock was taken and since the latest send, in order.
	views []view
	// repeatedLooks counts the failed looks that lookBeforeSend has dropped since the latest send.
	repeatedLooks int
}

// purpose is what a run is for. Only driving ever sends.
type purpose int

const (
	driving purpose = iota
	// offline does what needs no request, for the backlog of a target that is held.
	offline
	cancelling
	// rechecking is for the timer of a task that waits for a person.
	rechecking
	// waking finds out whether a task that waits for another can go on.
	waking
)

// Next returns the state as it is after the event, and the one thing to do next. The first event of a
// run is Started, CancelRequested, TimerFired or ListRechecked. Each later one is the result of the action before it.
//
// After every event the decision is made again from the top, at the time now. If it needs a fact that
// the run does not have yet, it returns the action that gets that fact.
func Next(s State, p Plan, event Event, now time.Time) (State, Action) {
	own := arguments.Get().(*nextArguments)
	defer arguments.Put(own)
	own.state, own.plan = s, p

	e := &evaluation{t: &own.state.Task, facts: &own.state.facts, plan: &own.plan, now: now}
	action := e.apply(event)
	if action == nil {
		action = e.evaluate()
	}
	s = own.state
	*own = nextArguments{}
	return s, action
}

// nextArguments is one call's copy of its arguments. Those take several kilobytes, and would be an
// eighth of all that a write allocates, so they are reused. Nothing in them outlasts the call.
type nextArguments struct {
	state State
	plan  Plan
}

var arguments = sync.Pool{New: func() any { return new(nextArguments) }}

// evaluation is one call of Next, and works on that call's own copy of the state. A method that
// returns an Action returns nil to say that the decision goes on with its next step.
type evaluation struct {
	*facts
	t    *task.Task
	plan *Plan
	now  time.Time
	// used counts the views that the decision has gone past.
	used int
	// readDropped is true once the decision has found that a tentative read does not work.
	readDropped bool
	// nothingToDelete is true once it has found that the resource of a call's delete is not there.
	nothingToDelete bool
}

// apply adds an event to the state. It returns an action if the event ends the run.
func (e *evaluation) apply(event Event) Action {
	switch event := event.(type) {
	case Started:
		if event.Offline {
			e.purpose = offline
		}
	case CancelRequested:
		e.purpose, e.cancel = cancelling, event
	case TimerFired:
		e.purpose = rechecking
	case ListRechecked:
		e.purpose, e.rechecked = waking, event

	case OperationFound:
		e.otherWorkerHasIt = &event.OnOtherWorker
	case Charged:
		e.t.SettleQuota(event.Granted)
	case CallerAsked:
		e.callerWaits = &event.Waits
	case LinesFilled:
		e.linesFilled = true
	case DependenciesLoaded:
		e.dependencies = event.Found
	case RoomReserved:
		e.room = event.Room
	case DuplicatesLoaded:
		e.duplicates = &event
	case DuplicatesSaved:
		e.duplicates = nil
		if event.Won {
			e.t.MarkDistinct()
		}
	case LineRead:
		e.line = &event
	case SlotTaken:
		e.hasSlot, e.held = true, event.Held
	case NoSlot:
		return ComeBack{event.Until}

	case Permitted:
		e.mayPrepare, e.maySend = e.mayPrepare || event.Step == Preparing, event.Step == Sending
		e.needsPreflight = e.needsPreflight || event.NeedsPreflight
		if event.Step == Sending {
			e.callerWaits = nil // the permit may have taken long
		}
	case Delayed:
		return e.waitUntil(event.Until)
	case OutageChecked:
		e.outage = &event.Outage
	case LockRead:
		return e.onLockRead(event)
	case Locked:
		e.holdLock(event.Lock)
	case Observed:
		e.held, e.maySend = event.Held, false
		e.views = append(slices.Clip(e.views), e.admitEvidence(event))
	case Responded:
		*e.facts = facts{started: true, held: event.Held, lock: e.lock}
		e.t.Record(event.Send, event.Response, e.plan.Retry, event.Held, e.now)
	}
	return nil
}

func (e *evaluation) onLockRead(read LockRead) Action {
	switch e.purpose {
	case driving:
		return e.contendForLock(read)
	case waking:
		return e.wakeForLock(read)
	}
	e.lock = &read.Lock // a recheck only wants to know who has had the lock
	return nil
}

// evaluate makes the decision from the top. A step that moves the task to another phase calls it again.
func (e *evaluation) evaluate() Action {
	e.used = 0
	switch {
	case e.purpose == cancelling:
		return e.tryToCancel()
	case e.purpose == rechecking:
		return e.onTimer()
	case e.purpose == waking:
		return e.wakeIfReady()
	case !e.t.Status.Active():
		return NoChange{}
	}
	if !e.started {
		if action := e.start(); action != nil {
			return action
		}
	}
	switch {
	case e.purpose == offline:
		return e.decideOffline()
	case e.plan.Unbound != nil:
		return e.failUnbound()
	}
	return e.decide()
}
