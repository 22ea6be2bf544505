package task

import (
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
)

// Lock lets the tasks of one resource run one at a time. It only names a task: that task's record
// says whether the resource is still held, so there is no release that a crash could lose.
type Lock struct {
	Format int    `json:"format"`
	Task   string `json:"task,omitempty"`
	// Wakes is the task's count when it took the lock. A task that was parked takes the lock again, so
	// that a waiter who saw it parked, and thinks the lock free, loses its compare-and-set.
	Wakes int `json:"wakes,omitempty"`
	// Record is the store's sequence of the task's record then. A read that gives an older one is stale.
	Record uint64 `json:"record,omitempty"`
	// Made is the latest create under this lock, which a lookup may not show yet.
	Made Made `json:"made,omitzero"`
	// Applied is the highest intent sequence among the updates applied under this lock.
	Applied uint64 `json:"applied,omitempty"`

	// KVRevision is the store's sequence of this lock, which the next save must name.
	KVRevision uint64 `json:"-"`
}

// Made is what a lock remembers of a create, so that the next task does not trust a lookup that lags.
type Made struct {
	// ID is empty if it never became known.
	ID            string    `json:"id,omitempty"`
	LookupRequest string    `json:"lookup_request"`
	At            time.Time `json:"at"`
	Settled       time.Time `json:"settled"`
	// Seen is true if the create's task got to see its resource.
	Seen bool `json:"seen,omitempty"`
}

// HeldBy reports whether the task has taken the lock since it was last woken.
func (l Lock) HeldBy(t *Task) bool { return l.Task == t.ID && l.Wakes >= t.Wakes }

// Remember keeps what the next tasks must know of the task that the lock names.
func (l *Lock) Remember(holder *Task) {
	last := holder.LastSend()
	wrote := holder.MayHaveWritten()
	switch {
	case holder.Kind == Update && wrote:
		l.Applied = max(l.Applied, holder.IntentSeq)
	case holder.Kind == Delete && holder.Status == wire.Confirmed && last.At.After(l.Made.At):
		l.Made = Made{}
	case holder.Kind == Create && wrote && !last.Settled.Before(l.Made.Settled):
		at := clock.Later(last.RespondedAt, last.JobEndedAt)
		if last.Response.Class != OK {
			// The write came at some time before it was found, and before it settled.
			at = holder.UpdatedAt
			if at.After(last.Settled) {
				at = last.Settled
			}
		}
		l.Made = Made{ID: holder.Resource.ID, LookupRequest: holder.LookupRequest, At: at, Settled: last.Settled, Seen: holder.Seen}
		if last.JobState != JobDone && !holder.Seen {
			l.Made.Settled = last.Settled.Add(last.JobWait)
		}
	}
}

// HoldsResource reports whether other tasks of the same resource must still wait for this one.
func (t *Task) HoldsResource(now time.Time) bool {
	_, settled := t.DoubtEnds()
	return t.HoldsResourceIndefinitely() || now.Before(settled)
}

// HoldsResourceIndefinitely reports whether the task holds its resource until its status changes. In
// review it does so while a write may exist that a lookup might not show.
//
// A task that is suspended for the lock does not hold it, even if the lock names it. That happens when a
// slow worker takes the lock for a task that another has just suspended. Once woken, it takes the lock again.
func (t *Task) HoldsResourceIndefinitely() bool {
	unseen := slices.ContainsFunc(t.Sends, Send.accepted) && (!t.Seen || t.Unapplied)
	return t.Status.Active() && t.WaitList.Kind != LockWaiters || t.Status == wire.NeedsReview && (t.inDoubt() || unseen)
}

// UseLock names the lock that the task needs. One that may have written keeps the lock it wrote
// under, whatever the profile says now.
func (t *Task) UseLock(name string) {
	if t.Lock != name && (t.Lock == "" || !t.MayHaveWritten()) {
		t.Lock, t.changed = name, true
	}
}
