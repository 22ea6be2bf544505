package strategies

import (
	"errors"
	"fmt"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Arrival is one delivery of a stored intent.
type Arrival struct {
	task.Message
	// Fault says why the intent cannot be parsed. Message.Intent then has what could be read of it.
	Fault       error
	Fingerprint string
	// Fresh is true only if no worker can have seen the message before.
	Fresh bool
}

// Stored is what Admit has asked the store so far. A field is nil until its question has been answered.
type Stored struct {
	// Answered answers FindAnswer.
	Answered *bool
	// Key answers LoadKey.
	Key *KeyState
	// Held answers FindMessage.
	Held *bool
	// Overtaken answers FindEarlier.
	Overtaken *bool
	// Verdict answers FindVerdict. It is the zero Verdict if there is none.
	Verdict *wire.Verdict
}

// KeyState is what the store holds under an agent's key. For a key that is free, no field is set.
type KeyState struct {
	Task       *task.Task
	Cancelled  *task.CancelledKey
	Unreadable error
}

// KeyStateOf sorts the result of loading a key's task. It fails if the store has not answered.
func KeyStateOf(t *task.Task, err error) (*KeyState, error) {
	cancelled, _ := errors.AsType[*task.CancelledKey](err)
	switch {
	case err == nil:
		return &KeyState{Task: t}, nil
	case errors.Is(err, task.ErrMissing):
		return &KeyState{Cancelled: cancelled}, nil
	case task.Unreadable(err):
		return &KeyState{Unreadable: err}, nil
	}
	return nil, err
}

// Admit says what a stored intent is: a new task, the driver of its own task, a repeat, a reuse of a key,
// or invalid. Like Next, it asks for a fact that it lacks, and is then called again from the top.
//
// Policy and quotas are for Next, since they also apply to tasks that a replay or a restore brings back.
func Admit(m Arrival, stored Stored, p Plan, now time.Time) Admission {
	if !wire.ValidName(m.Agent) || !wire.ValidName(m.Target) {
		return misaddressed(m, now)
	}
	// A message that was called invalid stays invalid, even if the profile would now accept it.
	switch {
	case m.Fresh:
	case stored.Answered == nil:
		return FindAnswer{}
	case *stored.Answered:
		return Ignore{}
	}
	if m.Fault != nil {
		return Invalid{m.Invalid(m.Fault.Error(), now)}
	}

	key := stored.Key
	if key == nil {
		// Most keys are new, so a fresh intent takes that for granted, and its task's first save finds out
		// if it was wrong. That will not do before a charge or a rejection: a repeat must get neither.
		// Nor for an old intent: its key may have a task that the retention removes once another holder has answered it.
		if !m.Fresh || m.outlived(p, now) || p.Quota != "" || p.Rejects() || m.replaces() != "" {
			return LoadKey{}
		}
		key = &KeyState{}
	}
	switch {
	case key.Unreadable != nil:
		return admitUnreadable(m, key.Unreadable, stored.Verdict, now)
	case key.Cancelled != nil:
		t := m.Task(m.Fingerprint, now)
		return Amend{Task: t, Err: key.Cancelled.Apply(t)}
	case key.Task != nil:
		return admitUsedKey(m, key.Task, stored.Held, p, now)
	}
	return admitFreeKey(m, stored, p, now)
}

// Rejects reports whether the profile refuses the intent as it is written. An intent that is not allowed
// is told only that, and one with "from" is judged when it has its values.
func (p Plan) Rejects() bool {
	return p.Unbound != nil && p.Unbound.Reason == wire.InvalidIntent && !p.Unfilled && !p.NotAllowed
}

// outlived reports whether the intent has been stored for a whole retention.
func (m Arrival) outlived(p Plan, now time.Time) bool { return now.Sub(m.StoredAt) >= p.Retention }

// replaces is the id of the task of which the intent is a new try, or empty.
func (m Arrival) replaces() string {
	if m.Intent.Call == nil {
		return ""
	}
	return m.Intent.Call.Replaces
}

// overtakenPoll is how soon an intent comes back that has overtaken an earlier one with its key.
const overtakenPoll = 100 * time.Millisecond

func admitFreeKey(m Arrival, stored Stored, p Plan, now time.Time) Admission {
	switch {
	case m.Intent.Call != nil: // its caller looks for the answer under its key, which a rejection does not use up
	case p.NeedsPrepare && !p.NotAllowed:
		return Prepare{} // an invalid intent must not use up its key, so this comes before the task
	case p.Rejects():
		return Invalid{m.Invalid(p.Unbound.Cause, now)}
	}

	// Another holder may have acknowledged an old intent long ago, and its task may have come and gone since.
	if m.outlived(p, now) {
		switch {
		case stored.Held == nil:
			return FindMessage{task.Driver{Seq: m.Seq}}
		case !*stored.Held:
			return Ignore{}
		}
	}

	// Any of several identical intents can make the task, unless its position in the stream matters.
	// It may for an unknown operation, which can turn out to be ordered.
	if p.Ordered || p.LacksOperation() || len(m.Intent.Dependencies()) > 0 {
		switch {
		case stored.Overtaken == nil:
			return FindEarlier{}
		case *stored.Overtaken:
			return ComeBack{now.Add(overtakenPoll)}
		}
	}
	return Drive{m.Task(m.Fingerprint, now)}
}

func admitUsedKey(m Arrival, t *task.Task, driverHeld *bool, p Plan, now time.Time) Admission {
	switch {
	case t.Fingerprint != m.Fingerprint:
		return KeyReused{m.KeyReused(m.Fingerprint, t, now)}
	case t.BodyLost && t.Status == wire.NeedsReview:
		regained := *t
		regained.RegainBody(m.Intent, now)
		return Amend{Task: &regained}
	case t.IntentSeq == m.Seq:
		return Drive{t}
	case t.ID == m.replaces() && t.MayBeTriedAgain():
		again := m.Task(m.Fingerprint, now)
		// The check for lost records goes by a key's highest revision, which must be the new task's.
		again.Revision, again.KVRevision = t.Revision, t.KVRevision
		return TryAgain{Task: again, Old: t}
	}

	// A repeat never drives its task, because a stale ack of the repeat could then remove the task's only
	// message. But it is the moment to notice a task that has lost its driver.
	quiet := t.Status.Active() && !t.Suspended() && now.After(t.UpdatedAt.Add(p.Lease))
	switch {
	case !quiet:
		return Repeat{Task: t, NeedsDriver: t.LateResponse && t.Parked()}
	case driverHeld == nil:
		return FindMessage{t.Driver}
	}
	return Repeat{Task: t, NeedsDriver: !*driverHeld}
}

// admitUnreadable keeps an intent stored until its key's record can be read. A damaged record also goes
// before a person, once. One of a newer format only needs a newer worker.
func admitUnreadable(m Arrival, cause error, last *wire.Verdict, now time.Time) Admission {
	damage, damaged := errors.AsType[*task.DamagedError](cause)
	switch {
	case !damaged:
		return AwaitRepair{}
	case last == nil:
		return FindVerdict{task.NewID(m.RecordKey(), m.Seq)}
	case last.Final && !last.Repeat:
		return Ignore{}
	case last.Problem != nil && last.Problem.Title == task.DamageProblem:
		return AwaitRepair{}
	}
	salvage := task.Salvage{
		Agent: m.Agent, User: m.Intent.User, Key: m.Intent.Key, Target: m.Target, Operation: m.Intent.Operation,
		Fingerprint: m.Fingerprint, IntentSeq: m.Seq, Revision: last.Revision + 1,
	}
	standIn := task.Recover(salvage.Remains(damage), now)
	v := standIn.Verdict()
	v.Params, v.Metadata = m.Intent.RawParams, m.Intent.RawMetadata
	return Damaged{v}
}

// nameless stands for agent and target in the dead letter of an intent whose subject is invalid.
const nameless = "_invalid"

func misaddressed(m Arrival, now time.Time) Admission {
	cause := fmt.Sprintf("its subject has the agent %.80q and the target %.80q, and both must match [A-Za-z0-9_-]{1,64}", m.Agent, m.Target)
	m.Agent, m.Target = nameless, nameless
	return Misaddressed{m.Invalid(cause, now)}
}
