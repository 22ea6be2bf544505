package strategies

import (
	"cmp"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// This file has the whole decision on what a call to the proxy or to wrap is: a new write, the retry of an
// earlier call, or something that could be either and is therefore refused.
//
// Most calls have no key. Then the latest identical call that was not refused decides:
//
//	The earlier call                                  The new call
//	1 is under way, and its caller has left           joins it
//	2 changed nothing                                 is a new write
//	3 is confirmed, and its result was never got      gets that result, if a read does not contradict it
//	4 may have written, or its caller still waits     is refused
//	5 is confirmed, and its result was got            is a new write, unless it is a create or a tool's slow edit
//
// Two writes that were both meant are never merged in silence: whatever a call gets of an earlier one is
// marked as a replay. And no write is made twice by accident: where in doubt, the call is refused.

const (
	// defaultCallWindow is how long an earlier call counts after its task has ended, without a duplicate_window.
	defaultCallWindow = 10 * time.Minute
	// unfetchedWindow is the same for a call that waited for a person, whose caller may take long to come back.
	unfetchedWindow = 24 * time.Hour
	// QuickResult is the time within which a result surely reaches the model. Some hosts give up after five seconds, and say nothing.
	QuickResult = 4 * time.Second
)

// Call is a new call, as far as it matters here.
type Call struct {
	// RecordKey is where the task of the caller's key is stored, or empty if the caller gave no key.
	RecordKey        string
	Fingerprint      string
	Variant, Session string
	// AllowDuplicate is true if the caller says that it means to write again.
	AllowDuplicate bool
	// Idempotent is true for a tool that says so. Repeatable is true once the model has asked to repeat this call in this session.
	Idempotent, Repeatable bool
}

// Earlier is what has been found out about earlier calls. A field is nil until its question has been answered.
type Earlier struct {
	// Key answers LoadKey.
	Key *KeyState
	// Latest answers LoadLatest.
	Latest *LatestCall
	// Since answers FindLaterWrites.
	Since *LaterWrites
	// Resource answers ReadResource.
	Resource *Sight
}

// LatestCall is the latest identical call that was not refused.
type LatestCall struct {
	// Record has no RecordKey if there is no such call, or if it is Unreadable.
	Record     task.CallRecord
	Unreadable bool
	// CallerWaits is true unless its caller has certainly left.
	CallerWaits bool
	// Key is what is stored under the record's key. It was read after the caller was asked.
	Key KeyState
	// Fenced is true once the store has shown by a compare-and-set that the call has no task.
	Fenced bool
}

// LaterWrites says whether the owner has begun other writes in the call's scope since the earlier call.
type LaterWrites struct{ Any, InSession bool }

// CallStep is what DecideCall says: a question, or what the call is. LoadKey means the same as it does for Admit.
type CallStep interface{ callStep() }

// Questions, whose answers go into Earlier.
type (
	// LoadLatest asks for the latest identical call.
	LoadLatest struct{}

	// FindLaterWrites asks what has been begun since that call.
	FindLaterWrites struct{}

	// ReadResource asks for a read of what a task has written, at NotBefore or later.
	ReadResource struct {
		Task      *task.Task
		NotBefore time.Time
	}

	// Withdraw asks that the latest call, whose caller has left, be kept from ever being sent. Task is nil if it
	// has none yet. Everything is then loaded again, since a worker may have been quicker.
	Withdraw struct{ Task *task.Task }
)

// What a call can be.
type (
	// Begin says that the call is a new write. Replaces is the task under its key, of which it is a new try.
	Begin struct{ Replaces string }

	// Join says that the call gets the result of an earlier task, now or once there is one, marked as a replay.
	Join struct{ Task *task.Task }

	// Refuse says that the call may be a duplicate of a task, which is nil if it has no readable record.
	Refuse struct {
		Task *task.Task
		Why  string
	}

	// KeyTaken says that the call's key belongs to a task with other content.
	KeyTaken struct{ Task *task.Task }
)

func (LoadKey) callStep()         {}
func (LoadLatest) callStep()      {}
func (FindLaterWrites) callStep() {}
func (ReadResource) callStep()    {}
func (Withdraw) callStep()        {}
func (Begin) callStep()           {}
func (Join) callStep()            {}
func (Refuse) callStep()          {}
func (KeyTaken) callStep()        {}

// DecideCall says what a call is. Like Admit, it asks for a fact that it lacks, and is then called again from the top.
func DecideCall(c Call, earlier Earlier, p Plan, now time.Time) CallStep {
	d := callDecision{Call: c, Earlier: earlier, plan: &p, now: now}
	if c.RecordKey != "" {
		return d.withKey()
	}
	return d.withoutKey()
}

type callDecision struct {
	Call
	Earlier
	plan *Plan
	now  time.Time
}

// creates is false for what counts as an update or a delete. An operation that is not known may be a create.
func (d callDecision) creates() bool {
	return d.plan.Kind != task.Update && d.plan.Kind != task.Delete && !d.Idempotent
}

// earlierTask is the task of the latest identical call, or nil if no worker has admitted that.
func (d callDecision) earlierTask() *task.Task {
	t := d.Latest.Key.Task
	if t == nil || t.ID == d.Latest.Record.Replaces {
		return nil
	}
	return t
}

// wroteNothing reports whether the latest identical call has changed nothing, and never will.
func (d callDecision) wroteNothing() bool {
	latest, t := d.Latest, d.earlierTask()
	if t != nil {
		return t.ChangedNothing() || t.Fingerprint != d.Fingerprint // then other content won its key
	}
	return latest.Record.RecordKey == "" || latest.Key.Cancelled != nil || latest.Fenced
}

const (
	whyUnreadable   = "the record of an identical call cannot be read, so that call may have written"
	whyErased       = "an identical call came earlier, and its task has been erased with its user"
	whyOtherHeaders = "an identical call with other headers is under way or has been made, and this may be its retry or another write"
)

// withKey decides about a call whose caller says, by its key, which calls are the same write.
func (d callDecision) withKey() CallStep {
	if d.Key == nil {
		return LoadKey{}
	}
	t := d.Key.Task
	switch {
	case d.Key.Unreadable != nil:
		return Refuse{Why: "the record under this key cannot be read, so its write may have been made"}
	case t == nil:
		return d.withNewKey(Begin{})
	case t.Fingerprint != d.Fingerprint:
		return KeyTaken{t}
	case t.Erased:
		return Refuse{t, whyErased}
	case t.MayBeTriedAgain():
		return d.withNewKey(Begin{Replaces: t.ID})
	case t.IsCall() && t.Intent.Call.Variant != d.Variant:
		return Refuse{t, whyOtherHeaders}
	}
	return Join{t}
}

// withNewKey lets a new key pass, unless the operation has a duplicate_window and an identical call is within it.
func (d callDecision) withNewKey(begin Begin) CallStep {
	if d.Latest == nil {
		return LoadLatest{} // the record is replaced in any case, since a later call without a key must find this one
	}
	latest, t := d.Latest, d.earlierTask()
	switch {
	case d.AllowDuplicate || d.plan.DuplicateWindow == 0 || latest.Record.RecordKey == d.RecordKey:
		return begin
	case latest.Unreadable:
		return Refuse{Why: whyUnreadable}
	case d.now.Sub(latest.Record.BeganAt) >= d.plan.DuplicateWindow:
		return begin
	case latest.Key.Unreadable != nil:
		return Refuse{Why: whyUnreadable}
	case d.wroteNothing():
		return begin
	case t == nil && !latest.CallerWaits:
		return Withdraw{}
	}
	return Refuse{t, "the same write was asked for under another key, within the operation's duplicate_window"}
}

func (d callDecision) withoutKey() CallStep {
	if d.Latest == nil {
		return LoadLatest{}
	}
	latest, t := d.Latest, d.earlierTask()
	switch {
	case latest.Unreadable || latest.Key.Unreadable != nil:
		return Refuse{Why: whyUnreadable}
	case latest.CallerWaits && d.plan.AllowsRepeats && d.creates():
		return Begin{}
	case latest.CallerWaits:
		return Refuse{t, "an identical call is under way, and its caller is still waiting"}
	case d.wroteNothing():
		return Begin{}
	case t == nil:
		return Withdraw{}
	case t.Status.Final() && d.now.Sub(t.UpdatedAt) >= d.window(t):
		return Begin{}
	}
	if step := d.plainlyMeant(); step != nil {
		return step
	}
	switch {
	case t.Status == wire.NeedsReview || t.Status == wire.Abandoned:
		return Refuse{t, "an identical call may have written, and its outcome could not be confirmed"}
	case latest.Record.Got.IsResult():
		return d.afterResult(t)
	case t.Erased: // without its resource's id, a read would show nothing about the write
		return Refuse{t, whyErased}
	case d.canNeverBeSent(t):
		return Withdraw{t}
	case latest.Record.Variant != d.Variant:
		return Refuse{t, whyOtherHeaders}
	case t.Status == wire.Confirmed:
		return d.replay(t)
	}
	return d.joinUnread(t)
}

// window is how long an earlier call counts once its task has ended.
func (d callDecision) window(t *task.Task) time.Duration {
	window := cmp.Or(d.plan.DuplicateWindow, defaultCallWindow)
	if t.WaitedForPerson() && !d.Latest.Record.Got.IsResult() {
		return max(window, unfetchedWindow)
	}
	return window
}

func (d callDecision) inSameSession() bool { return d.Latest.Record.Session == d.Session }

// plainlyMeant begins a new write if a model that has seen the earlier answer makes the call again on
// purpose. It returns nil if that is not plain.
func (d callDecision) plainlyMeant() CallStep {
	got := d.Latest.Record.Got
	switch {
	case d.Session == "" || !d.inSameSession() || got == task.GotNothing:
		return nil
	case d.Repeatable, got == task.GotResultQuickly:
		return Begin{}
	case got != task.GotError:
		return nil
	case d.Idempotent:
		return Begin{}
	case d.Since == nil:
		return FindLaterWrites{}
	case d.Since.InSession: // the model has mended what the error was about
		return Begin{}
	}
	return nil
}

// afterResult is for a call that comes after its caller has got the result of an identical one.
func (d callDecision) afterResult(t *task.Task) CallStep {
	// A host may have given up on a slow result and said nothing, and an edit that inserts text would insert it twice.
	mayBeRetry := d.Session != "" && !d.Idempotent && d.Latest.Record.Got != task.GotResultQuickly
	if !d.creates() && !mayBeRetry || d.AllowDuplicate || d.plan.AllowsRepeats {
		return Begin{}
	}
	return Refuse{t, "an identical call has been made and answered, and this one would make a second write"}
}

// canNeverBeSent reports whether a task would only wait to be rejected: it has changed nothing, and needs a
// caller that has left, or the server of another session.
func (d callDecision) canNeverBeSent(t *task.Task) bool {
	return t.Phase() == task.Unwritten && !t.Status.Final() && (t.NeedsCaller() || !d.inSameSession())
}

// replay is for a confirmed write whose result nobody got. The result may be out of date, so a read comes first.
func (d callDecision) replay(t *task.Task) CallStep {
	seen, lagEnds := d.Resource, t.UpdatedAt.Add(d.plan.ReadWait)
	switch {
	case seen == nil:
		return ReadResource{Task: t}
	case seen.Shows == AsWritten:
		return Join{t}
	case seen.Shows == NotRead:
		return d.joinUnread(t)
	case seen.At.Before(lagEnds): // the read may have come from a replica that lags
		return ReadResource{Task: t, NotBefore: lagEnds}
	case !d.inSameSession():
		return Refuse{t, "an identical call of another session has written, and this session's server does not show that write"}
	case !d.creates():
		return Refuse{t, "an identical call has written, its caller never got the result, and the resource has changed since"}
	case seen.Shows == Gone:
		return Begin{}
	}
	return Join{t}
}

// joinUnread joins an earlier task although no read shows that its write still stands.
func (d callDecision) joinUnread(t *task.Task) CallStep {
	switch {
	case !d.inSameSession(): // two sessions may be two databases
		return Refuse{t, "an identical call of another session may have written, and this session's server cannot show whether it holds that write"}
	case d.creates():
		return Join{t}
	case d.Since == nil:
		return FindLaterWrites{}
	case d.Since.Any: // the caller may mean to undo that one
		return Refuse{t, "the caller of an identical call never got its result, and another write has been begun since, so this may be a retry or a new write"}
	}
	return Join{t}
}
