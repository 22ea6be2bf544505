package task

import (
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// A call is a write that the proxy or wrap has taken in the target's own protocol. Its caller waits for the
// result, and tries again by itself if it gets none.

// IsCall reports whether the proxy or wrap has made the task.
func (t *Task) IsCall() bool { return t.Intent.Call != nil }

// WaitedForPerson reports whether the task has ever been parked.
func (t *Task) WaitedForPerson() bool { return t.ParkedRevision > 0 }

// NeedsCaller reports whether the task may be sent only while its caller waits. One that a person has
// let go on no longer depends on that.
func (t *Task) NeedsCaller() bool { return t.IsCall() && !t.WaitedForPerson() }

// ChangedNothing reports whether the task has ended without changing anything.
func (t *Task) ChangedNothing() bool {
	foundItThere := t.Reason == wire.AlreadyPresent && !t.MayHaveWritten() && !t.WasUnclear
	return t.Status == wire.Rejected || t.Status == wire.Conflict || foundItThere
}

// MayBeTriedAgain reports whether a new task may take this one's key. SDKs retry under one key, so a call
// that has changed nothing does not use its key up, unless a person has declined it.
func (t *Task) MayBeTriedAgain() bool {
	return t.IsCall() && t.ChangedNothing() && t.Reason != wire.Declined
}

// EndForCaller ends a call that has changed nothing, because its caller no longer waits.
func (t *Task) EndForCaller() error {
	return t.Finish(wire.Rejected, wire.CallerLeft, "The caller stopped waiting before the write was made. Nothing was changed.")
}

// Withdrawal is the decision that ends the task as EndForCaller does, unless a worker has changed it meanwhile.
func (t *Task) Withdrawal(id string) Decision {
	return Decision{
		Format: Format, ID: id, Task: t.ID, Target: t.Target, Revision: t.Revision,
		Action: Cancel, By: t.Agent, CallerLeft: true,
	}
}

// CallName says where the record of an owner's identical calls is stored.
type CallName struct {
	// Scope is the same for all calls to one path or, in wrap, to one server.
	Scope    string
	Identity string
}

// CallName names the calls of this owner to a target that have one scope and one identity.
func (o Owner) CallName(target, scope, identity string) CallName {
	return CallName{Scope: o.Digest("scope", target+"."+scope), Identity: o.Digest("call", target+"."+identity)}
}

// CallRecord names the latest of the identical calls that was not refused, and says what its caller got.
// Of several new calls at once, the one that stores it by compare-and-set makes the write.
//
// It holds no text of the agent's or the target's, so an erasure has nothing to remove from it.
type CallRecord struct {
	Format int `json:"format"`
	// RecordKey is where the call's task is stored, once a worker has admitted it.
	RecordKey string `json:"record_key"`
	// Replaces is the task that is under that key until then, if there is one.
	Replaces string `json:"replaces,omitempty"`
	// Caller is the id of the caller that may still wait.
	Caller  string `json:"caller,omitempty"`
	Session string `json:"session,omitempty"`
	Variant string `json:"variant,omitempty"`

	BeganAt time.Time `json:"began_at"`
	// BeganSeq is the store's sequence of the record as it was first saved for this task. In that save it is zero.
	BeganSeq uint64 `json:"began_seq,omitempty"`

	Got Receiving `json:"got,omitempty"`

	// KVRevision is the store's sequence of this value, which the next save must name. Zero if there is none.
	KVRevision uint64 `json:"-"`
}

// Receiving says what a caller has been given.
type Receiving string

const (
	// GotNothing means that the caller left, or was only told to come back or that the outcome is not known.
	GotNothing Receiving = ""
	// GotError means that a session was given the tool's own error.
	GotError Receiving = "error"
	// GotResult means that the caller was given the write's result.
	GotResult Receiving = "result"
	// GotResultQuickly is GotResult in less time than any host allows a call, so that the model has surely seen it.
	GotResultQuickly Receiving = "quick_result"
)

// IsResult reports whether the caller was given the write's result.
func (r Receiving) IsResult() bool { return r == GotResult || r == GotResultQuickly }

// BeganAfter reports whether this record's write was begun after another's. Sequences decide that whatever
// the clocks say. A restore gives out new ones, so the times are asked too.
func (r CallRecord) BeganAfter(other CallRecord) bool {
	return r.BeganSeq > other.BeganSeq || r.BeganAt.After(other.BeganAt)
}
