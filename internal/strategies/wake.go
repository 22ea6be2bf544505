package strategies

import (
	"slices"
	"time"

	"github.com/writeproof/writeproof/internal/task"
)

// A task that waits for another is suspended: it is in a wait list, and its message has been acknowledged.
// This file says what an entry of such a list counts for, and when its task is woken.
//
// The waiting task joins the list, and then checks what it waits for. The other task saves its outcome, and
// then checks the list. So at least one of them sees what the other has done, and no wake-up is lost. For a
// lock or a dependency, the check runs the waiting task's own rule on a copy of it, and wakes it unless it would
// be suspended as before. In a line, it wakes the first task that is Present. A slow sweep checks every list too.

// Record is what the store holds under a task's key.
type Record struct {
	// Task is nil if there is no record, or if that is Unreadable.
	Task       *task.Task
	Unreadable bool
	// Cancelled is true if the key was cancelled before it had a task. No intent with it can write.
	Cancelled bool
}

// EntryState is what an entry of a list counts for.
type EntryState int

const (
	// Obsolete means that the entry will never be needed again, and can be removed.
	Obsolete EntryState = iota
	// Absent means that the entry's task has not come to the list yet, or has turned to something else.
	// The entry keeps its place. Nobody behind it can count on that task for a wake-up.
	Absent
	// Unknown means that the task's record cannot be read, so it may be anywhere in its work.
	Unknown
	// Present means that the task knows of the list. When it stops, it has the list checked.
	Present
)

// JudgeEntry says what an entry counts for, given the record under its key. For an intent that is still
// queued, that is the task which it would make.
func JudgeEntry(entry task.Waiter, found Record, staleFor time.Duration, now time.Time) EntryState {
	t := found.Task
	switch {
	case found.Unreadable && entry.List.Kind == task.LockWaiters:
		return Absent // it has no claim to go first, as it would have in a line
	case found.Unreadable:
		return Unknown
	case t == nil && staleFor > 0 && now.Sub(entry.At) < 2*staleFor:
		return Absent // a server that is behind may not have the record yet
	case t == nil || entry.ObsoleteFor(t):
		return Obsolete
	case entry.List.Kind == task.Line && t.Line != entry.List:
		return Absent
	case entry.List.Kind == task.LockWaiters && (t.Lock != entry.List.Name || !t.Status.Active()):
		return Absent
	}
	return Present
}

// wakeIfReady is the whole decision of a run that began with ListRechecked.
func (e *evaluation) wakeIfReady() Action {
	list := e.rechecked.List
	if !e.t.Suspended() || !slices.Contains(e.t.WaitLists(), list) {
		return KeepWaiting{} // a task that is running looks for itself before it is suspended
	}
	switch list.Kind {
	case task.LockWaiters:
		return ReadLock{} // wakeForLock goes on from there
	case task.Dependents:
		return e.wakeForDependencies()
	}
	// Only the first task that is present in a line is checked. Either it heads the line, or it must poll
	// for a head that is absent.
	return Wake{"its turn has come"}
}

func (e *evaluation) wakeForLock(read LockRead) Action {
	if read.Unreadable == nil && read.Lock.Task != e.t.ID {
		if _, waits := e.onCopy().waitForHolder(read).(Wait); waits {
			return KeepWaiting{}
		}
	}
	return Wake{"the resource is free"}
}

func (e *evaluation) wakeForDependencies() Action {
	if e.canSleepThroughConfirmation() {
		return KeepWaiting{}
	}
	if e.endedDependency() != nil {
		return Wake{"a dependency has ended"}
	}
	if e.dependencies == nil {
		return LoadDependencies{}
	}
	if e.onCopy().applyDependencies() != (Wait{e.t.WaitList}) {
		return Wake{"a dependency has ended"}
	}
	var unfinished []*task.Task
	for _, key := range e.t.OpenDependencies() {
		if other := e.dependencies[key].Task; other != nil && !other.Status.Final() {
			unfinished = append(unfinished, other)
		}
	}
	return KeepWaiting{For: unfinished}
}

// endedDependency returns the task that the rechecked list belongs to, if it is final and was stored before this one.
func (e *evaluation) endedDependency() *task.Task {
	if other := e.rechecked.Dependency; other != nil && other.Status.Final() && other.IntentSeq < e.t.IntentSeq {
		return other
	}
	return nil
}

// canSleepThroughConfirmation is true if one dependency is confirmed while the task waits for another. The task
// can copy that one's values later, since its entry keeps the record from being removed. After half the
// retention the sweep wakes it all the same, so that the record can go.
func (e *evaluation) canSleepThroughConfirmation() bool {
	ended, list := e.endedDependency(), e.rechecked.List
	if ended == nil || list == e.t.WaitList || e.now.Sub(ended.UpdatedAt) > e.plan.Retention/2 {
		return false
	}
	return e.onCopy().checkDependency(e.t.OpenDependencyFor(list), DependencyState{Record: Record{Task: ended}}) == nil
}

// onCopy gives an evaluation whose changes to the task are thrown away.
func (e *evaluation) onCopy() *evaluation {
	trial := *e
	trial.t = new(*e.t)
	return &trial
}
