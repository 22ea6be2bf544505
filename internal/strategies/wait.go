package strategies

import (
	"time"

	"github.com/writeproof/writeproof/internal/task"
)

// A task that waits holds no worker: its turn ends, and its message comes back later.

// shortestPoll keeps a task that has only just begun to wait from spinning.
const shortestPoll = 20 * time.Millisecond

// goesOn reports whether the task has neither come to rest nor been put to wait.
func (r *run) goesOn() bool { return r.t.Status.Active() && r.resume.IsZero() }

// waitUntil ends the turn if that time lies ahead, and reports whether it did.
func (r *run) waitUntil(until time.Time) bool {
	if !r.Now().Before(until) {
		return false
	}
	r.resumeAt(until)
	return true
}

func (r *run) resumeAt(at time.Time) {
	r.resume = at
	if r.t.Phase() == task.Unwritten && r.t.Intent.ExpiredAt(at) {
		r.resume = r.t.Intent.ExpiresAt
	}
}

// lookAgain ends the turn unless the look began after until, and reports whether it did. Looks
// grow rarer as the wait that started at since goes on, and the last one comes just after its end.
func (r *run) lookAgain(s sight, since, until time.Time) bool {
	if s.began.After(until) {
		return false
	}
	r.t.LookWorked()
	now := r.Now()
	next := until.Add(time.Millisecond)
	if soon := now.Add(max(now.Sub(since)/2, shortestPoll)); s.looked && soon.Before(next) {
		next = soon
	}
	r.resumeAt(next)
	return true
}

// mayBeLag is lookAgain for an answer that nothing but the passing of read.wait can confirm.
func (r *run) mayBeLag(s sight) bool {
	if r.plan.ReadWait == 0 {
		return false
	}
	since := r.t.Doubt(s.began)
	return r.lookAgain(s, since, since.Add(r.plan.ReadWait))
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
