package task

import (
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// Waiting is what an active task waits for.
type Waiting struct {
	// Lock is the name of the resource lock that the task holds or waits for.
	Lock string `json:"lock,omitempty"`
	// WaitingFor is the task that was in the way when the wait began.
	WaitingFor string `json:"waiting_for,omitempty"`
	// WaitList is set while the task is suspended: it is in that wait list, its message has been
	// acknowledged, and only a Wake decision lets it go on.
	WaitList string `json:"wait_list,omitempty"`
	// NotBefore is the earliest time for the task's next request.
	NotBefore time.Time `json:"not_before,omitzero"`
	// LagSince is when an observation first showed something that may be due to the target's lag.
	LagSince time.Time `json:"doubt_since,omitzero"`
}

// Postpone keeps every worker from making a request for the task until then.
func (t *Task) Postpone(until time.Time) { t.NotBefore, t.changed = until, true }

// SuspectLag starts the time that is allowed for lag, unless it has started already.
func (t *Task) SuspectLag(now time.Time) {
	if t.LagSince.IsZero() {
		t.LagSince, t.changed = now, true
	}
}

// WaitFor records which task holds this one's resource. An empty id ends the wait.
func (t *Task) WaitFor(holder string, now time.Time) {
	if t.WaitingFor == holder {
		return
	}
	if t.WaitingFor == "" {
		t.Note(wire.Evidence{At: now, Step: "lock", Outcome: "waiting", Detail: "the resource is held by task " + holder})
	}
	t.WaitingFor, t.changed = holder, true
}

// Suspend stops the work on an active task until it is woken from a wait list.
func (t *Task) Suspend(list string) { t.WaitList, t.changed = list, true }

// Suspended reports whether the task waits to be woken from a wait list.
func (t *Task) Suspended() bool { return t.WaitList != "" }

// Expiry is when the task ends if it is still waiting. It is zero if the task has no expires_at, and if
// it may have written, since it cannot expire then.
func (t *Task) Expiry() time.Time {
	if t.Phase() != Unwritten {
		return time.Time{}
	}
	return t.Intent.ExpiresAt
}

// Waiter is a task's entry in a wait list. A list is in the order in which its entries were added.
type Waiter struct {
	// List names what is waited for, in letters, digits and dashes. For a resource it is the lock's name.
	List   string `json:"list"`
	Task   string `json:"task"`
	Target string `json:"target"`
	// Round is the task's ParkedRevision when it joined. A task that has waited for a person since then
	// joins with a new entry, so removing the old one can never lose a wake-up.
	Round int       `json:"round,omitempty"`
	At    time.Time `json:"at,omitzero"`
}

// Waiter is the entry of a suspended task.
func (t *Task) Waiter() Waiter {
	return Waiter{List: t.WaitList, Task: t.ID, Target: t.Target, Round: t.ParkedRevision, At: t.UpdatedAt}
}

// ObsoleteFor reports whether the entry's task, as it is now, will never need the entry again.
func (w Waiter) ObsoleteFor(t *Task) bool {
	return t.ID != w.Task || t.Status.Final() || t.ParkedRevision > w.Round
}

// Timer asks for a task to be evaluated again at a time, even though no message is waiting for it.
// A task has at most one timer: setting another replaces it.
type Timer struct {
	Task   string    `json:"task"`
	Target string    `json:"target"`
	At     time.Time `json:"at"`
}

// Fired is the message that tells a worker with the target's profile that the timer is due. Every
// worker that fires the same timer makes the same id.
func (t Timer) Fired() Decision {
	return Decision{
		Format: Format, ID: "timer-" + t.Task + "-" + t.At.Format(time.RFC3339Nano),
		Task: t.Task, Target: t.Target, Action: TimerFired, By: "writeproof",
	}
}
