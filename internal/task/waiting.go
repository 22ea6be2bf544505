package task

import (
	"strconv"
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
	WaitList List `json:"wait_list,omitzero"`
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

// WaitFor records which task is in this one's way. An empty id ends the wait.
func (t *Task) WaitFor(id string) {
	if t.WaitingFor != id {
		t.WaitingFor = id
		t.changed = true
	}
}

// WaitForHolder is WaitFor for the task that holds this one's resource. It notes the start of the wait.
func (t *Task) WaitForHolder(id string, now time.Time) {
	if t.WaitingFor == "" {
		t.Note(wire.Evidence{At: now, Step: "lock", Outcome: "waiting", Detail: "the resource is held by task " + id})
	}
	t.WaitFor(id)
}

// Suspend stops the work on an active task until it is woken from a wait list.
func (t *Task) Suspend(list List) {
	t.WaitList = list
	t.ExpiryTimed = t.ExpiryTimed || !t.Expiry().IsZero()
	t.changed = true
}

// Suspended reports whether the task waits to be woken from a wait list.
func (t *Task) Suspended() bool { return !t.WaitList.IsZero() }

// MayHaveTimer reports whether a timer has been set for the task at some time.
func (t *Task) MayHaveTimer() bool { return t.ExpiryTimed || t.ParkedRevision > 0 }

// waitSummary is empty unless the task waits for another.
func (t *Task) waitSummary() string {
	switch key := t.WaitingForKey(); {
	case key != "":
		return "The write waits until the one with the key " + strconv.Quote(key) + " is confirmed."
	case t.WaitingFor == "":
		return ""
	case t.AwaitsTurn():
		return "The write waits for task " + t.WaitingFor + ", which is ahead of it in its resource's line."
	}
	return "The write waits for task " + t.WaitingFor + ", which holds its resource."
}

// Expiry is when the task ends if it is still waiting. It is zero if the task has no expires_at, and if
// it may have written, since it cannot expire then.
func (t *Task) Expiry() time.Time {
	if t.Phase() != Unwritten {
		return time.Time{}
	}
	return t.Intent.ExpiresAt
}

// Timer asks for a task to be evaluated again at a time, even though no message is waiting for it.
// A task has at most one timer: setting another replaces it.
type Timer struct {
	Task   string    `json:"task"`
	Target string    `json:"target"`
	At     time.Time `json:"at"`
	// Revision is the task's when the timer was set. A read that gives an older one is stale.
	Revision int `json:"revision,omitempty"`
}

// Fired is the message that tells a worker with the target's profile that the timer is due. Every
// worker that fires the same timer makes the same id.
func (t Timer) Fired() Decision {
	return Decision{
		Format: Format, ID: "timer-" + t.Task + "-" + t.At.Format(time.RFC3339Nano),
		Task: t.Task, Target: t.Target, Revision: t.Revision, Action: TimerFired, By: "writeproof",
	}
}
