package strategies

import (
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// The resource lock lets our tasks for one resource run one at a time. Without it, two of them could
// both find nothing, and both write.
//
// A lock is never released. It names the task that took it last, and that task's record says whether it
// still holds the resource. The next task takes the lock over by compare-and-set.

const (
	// StaleReadPoll is how soon a record is read again that seems older than the lock or the decision which names it.
	StaleReadPoll = time.Second
	// settlingPoll is how long a task waits before it asks again for a lock that will become free by itself.
	settlingPoll = 5 * time.Second
)

// takeLock lets the task pass once no other task holds its resource.
func (e *evaluation) takeLock() Action {
	if e.lock != nil || e.purpose != driving {
		return nil
	}
	name := ""
	if e.plan.ResourceKey != "" {
		name = task.LockName(e.t.Target, e.plan.ResourceKey)
	}
	e.t.UseLock(name)
	if e.t.Lock != "" {
		return ReadLock{}
	}
	e.t.WaitFor("")
	return nil
}

// contendForLock decides what a task that needs the lock does about the one that it has read. It returns
// nil if the task holds the lock already.
func (e *evaluation) contendForLock(read LockRead) Action {
	if read.Unreadable != nil {
		return e.giveUp(wire.AttemptsExhausted, "the resource's lock, key l."+e.t.Lock+" of the task bucket, cannot be used: "+read.Unreadable.Error())
	}
	lock := read.Lock
	if lock.HeldBy(e.t) {
		e.holdLock(lock)
		return nil
	}
	if lock.Task != "" && lock.Task != e.t.ID {
		if action := e.waitForHolder(read); action != nil {
			return action
		}
		if holder := e.holderOf(read); holder != nil {
			lock.Remember(holder)
		}
	}
	lock.Task, lock.Wakes, lock.Record = e.t.ID, e.t.Wakes, e.t.KVRevision
	return TakeLock{lock}
}

// waitForHolder returns nil if the task that the lock names has let go of the resource.
func (e *evaluation) waitForHolder(read LockRead) Action {
	holder := e.holderOf(read)
	var action Action
	switch {
	case read.Holder.Unreadable:
		action = e.suspend(task.WaitersForLock(e.t.Lock))
	case e.holderMayBeStale(read):
		action = e.waitUntil(e.now.Add(StaleReadPoll))
	case holder == nil:
		return nil
	case holder.HoldsResourceIndefinitely():
		action = e.suspend(task.WaitersForLock(e.t.Lock))
	case holder.HoldsResource(e.now):
		_, settled := holder.DoubtEnds()
		action = e.waitUntil(e.now.Add(min(settled.Sub(e.now), settlingPoll)))
	default:
		return nil
	}
	e.t.WaitForHolder(read.Lock.Task, e.now)
	return action
}

// holderOf returns the task that a lock names, or nil if no task that uses the lock has that id.
func (e *evaluation) holderOf(read LockRead) *task.Task {
	holder := read.Holder.Task
	if holder == nil || holder.ID != read.Lock.Task || holder.Lock != e.t.Lock {
		return nil
	}
	return holder
}

// holderMayBeStale reports whether the holder's record is missing or older than the lock, as a server that
// is behind would have it. That is believed only after the task has waited StaleFor for this holder.
func (e *evaluation) holderMayBeStale(read LockRead) bool {
	behind := read.Holder.Task == nil || read.Holder.Task.KVRevision < read.Lock.Record
	waitedOut := e.t.WaitingFor == read.Lock.Task && e.now.Sub(e.t.UpdatedAt) >= e.plan.StaleFor
	return behind && e.plan.StaleFor > 0 && !waitedOut
}

// holdLock drops what was observed before, since another task may have written until now.
func (e *evaluation) holdLock(lock task.Lock) {
	e.lock = &lock
	e.views = nil
	e.t.WaitFor("")
}

// heldLock is the zero Lock if the operation has no resource key.
func (e *evaluation) heldLock() task.Lock {
	if e.lock == nil {
		return task.Lock{}
	}
	return *e.lock
}

// checkSuperseded keeps an update that replaces its resource from overwriting a later one.
func (e *evaluation) checkSuperseded() Action {
	if e.superseded() {
		return e.finish(wire.Conflict, wire.Superseded, "A later update of the same resource has been applied. Nothing was changed.")
	}
	return nil
}

func (e *evaluation) superseded() bool {
	return e.plan.Replaces && e.heldLock().Applied > e.t.IntentSeq
}
