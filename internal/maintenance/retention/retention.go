// Package retention is the rule for when a value of the task bucket may be removed. It does no I/O and reads
// no clock: the janitor gathers the facts and carries out the result.
//
// A time to live on each value would be simpler, and wrong: after a long outage it would forget a task
// whose intent is still stored, and that intent would then be written a second time.
package retention

import (
	"time"

	"github.com/writeproof/writeproof/internal/task"
)

// Fate is what becomes of a value.
type Fate int

const (
	// TooYoung is for a value that is within the retention.
	TooYoung Fate = iota
	// Stays is for a value that is stored again before it can go, such as an unfinished task.
	Stays
	// StaysForNow is for a value that something still depends on. It must be judged again.
	StaysForNow
	// Goes is for a value that nothing needs.
	Goes
	// StoredAgain is for a lock that is replaced by one without a holder, which is judged after another retention.
	StoredAgain
)

// Rule judges values at one moment.
type Rule struct {
	Retention time.Duration
	Now       time.Time
}

// End is when the retention of a value ends that was stored at a time.
func (r Rule) End(storedAt time.Time) time.Time { return storedAt.Add(r.Retention) }

// Within reports whether a value that was stored at a time is within the retention.
func (r Rule) Within(storedAt time.Time) bool { return r.End(storedAt).After(r.Now) }

// KeyFacts is what is known about the value under a record key.
type KeyFacts struct {
	StoredAt time.Time
	// Queued is true if a stored intent has the key, or depends on it. It must be from after the value's End.
	Queued bool
}

// CancelledKey judges the cancellation of a key that has no task.
func (r Rule) CancelledKey(f KeyFacts) Fate {
	switch {
	case r.Within(f.StoredAt):
		return TooYoung
	case f.Queued:
		return StaysForNow // the intent that was cancelled would be written
	}
	return Goes
}

// TaskFacts is what is known about a task.
type TaskFacts struct {
	KeyFacts
	Record *task.Task
	// DecisionStored is true if a decision drives the task, and has not been acknowledged.
	DecisionStored bool
	// HasDependents is true if any task is in the list of those that wait for this one.
	HasDependents bool
	// VerdictStored is true while the final verdict is within the retention.
	VerdictStored bool
}

// Task judges a task's record. One that goes takes its lock with it, as Lock says.
func (r Rule) Task(f TaskFacts) Fate {
	t := f.Record
	switch {
	case r.Within(f.StoredAt):
		return TooYoung
	case !t.Status.Final():
		return Stays
	case f.Queued:
		return StaysForNow // an intent that was stored within the retention must find it, however late
	case t.Lock != "" && r.Now.Before(t.LastSend().Settled):
		return StaysForNow // its write may still land, and the record is what holds the resource
	case f.DecisionStored:
		return StaysForNow // it has yet to publish the verdict, or to wake those that wait
	case f.HasDependents:
		return StaysForNow // they have yet to see how it ended
	case f.VerdictStored:
		return StaysForNow // retention counts from the final verdict, which a crash may have delayed
	}
	return Goes
}

// LockFacts is what is known about a lock.
type LockFacts struct {
	Lock task.Lock
	// UsedAt is when the lock was stored or, if it is judged because its holder goes, when that task was.
	UsedAt time.Time
	// Holder is the task that the lock names, if that is about to go, and Held is true if it stays.
	Holder *task.Task
	Held   bool
	// OldestUser is what LockUsers.Oldest gives. It must be from after UsedAt.
	OldestUser uint64
}

// Remembered is the lock with all that its holder has left for the next tasks to know.
func (f LockFacts) Remembered() task.Lock {
	lock := f.Lock
	if f.Holder != nil {
		lock.Remember(f.Holder)
	}
	return lock
}

// Lock judges a lock. With StoredAgain it also returns the lock to store.
func (r Rule) Lock(f LockFacts) (Fate, task.Lock) {
	lock := f.Remembered()
	free := task.Lock{Applied: lock.Applied, KVRevision: lock.KVRevision}
	switch {
	case r.Within(f.UsedAt):
		return TooYoung, lock
	case f.Held:
		return Stays, lock // it is judged again when its holder goes
	case r.Now.Before(lock.Made.Settled):
		free.Made = lock.Made // a lookup may not show the last create yet
		return StoredAgain, free
	case f.OldestUser != 0 && f.OldestUser < lock.Applied:
		return StoredAgain, free // without it, an older update would overwrite the one that it has applied
	}
	return Goes, lock
}

// DuplicateListFacts is what is known about a list of tasks with one content.
type DuplicateListFacts struct {
	StoredAt time.Time
	// OldestUser is what DuplicateUsers.Oldest gives. It must be from after the list's End.
	OldestUser time.Time
}

// DuplicateList judges such a list. No duplicate_window is longer than the retention, so an intent that was
// stored after the list's End is outside the window of every entry.
func (r Rule) DuplicateList(f DuplicateListFacts) Fate {
	switch {
	case r.Within(f.StoredAt):
		return TooYoung
	case !f.OldestUser.IsZero() && f.OldestUser.Before(r.End(f.StoredAt)):
		return StaysForNow // it may be a duplicate, and has not been checked
	}
	return Goes
}

// CallFacts is what is known about the record of identical calls.
type CallFacts struct {
	StoredAt time.Time
	// HasTask is true if the task that it names is stored, and is not about to go.
	HasTask bool
}

// Call judges such a record.
func (r Rule) Call(f CallFacts) Fate {
	switch {
	case r.Within(f.StoredAt):
		return TooYoung
	case f.HasTask:
		return StaysForNow // a retry must find the task, however long that has waited for a person
	}
	return Goes
}
