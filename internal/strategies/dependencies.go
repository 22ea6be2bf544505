package strategies

import (
	"fmt"
	"math"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// A task starts only when every key of its "after" and "from" is confirmed, and fails as soon as one of
// them has ended in any other way.

// DependencyState is what the store holds under the key of a dependency.
type DependencyState struct {
	Record
	// StoredEarlier is true if an intent with the key was stored before the dependent's. It is only needed
	// if the record does not show that: the intent may be queued, or a repeat of it may have made the task.
	StoredEarlier bool
}

const (
	// smallValueBytes is how much a task may copy for "from" without asking the store for room. The
	// store's limit on intents allows that much for every task.
	smallValueBytes = 2 << 10
	// roomPoll is how soon a task asks again for room that others have taken since the store was last measured.
	roomPoll = time.Second
)

func (e *evaluation) awaitDependencies() Action {
	if !e.t.AwaitsDependencies() {
		return nil
	}
	if action := e.expireBeforeStart(); action != nil {
		return action
	}
	if e.dependencies == nil {
		return LoadDependencies{}
	}
	before := *e.t
	action := e.applyDependencies()

	// A small intent can copy half a megabyte, which its record and its verdicts then hold.
	copied := e.t.ValueBytes() - before.ValueBytes()
	if copied <= smallValueBytes || e.room == RoomGranted {
		return action
	}
	*e.t = before
	switch e.room {
	case RoomTaken:
		return e.waitUntil(e.now.Add(roomPoll))
	case StoreFull:
		return e.giveUp(wire.AttemptsExhausted, fmt.Sprintf(`the store has no room for the %d bytes of its "from": raise storage.max_size`, copied))
	}
	return ReserveRoom{copied}
}

// applyDependencies brings the task up to date with what was loaded. It returns nil if the task may go on.
func (e *evaluation) applyDependencies() Action {
	for _, key := range e.t.OpenDependencies() {
		if action := e.checkDependency(key, e.dependencies[key]); action != nil {
			return action
		}
	}
	if key := e.dependencyToWaitFor(); key != "" {
		e.t.WaitFor(e.t.Dependencies[key].Task)
		return e.suspend(e.t.DependentsOf(key))
	}
	e.t.WaitFor("")
	if err := e.t.FillIntent(); err != nil {
		return e.invalidValues(err)
	}
	return nil
}

// dependencyToWaitFor picks the open dependency that is likely to end last, or "" if none is open. Only
// the confirmation of that one wakes the task, so a step that lists 32 earlier ones is not woken 32 times.
func (e *evaluation) dependencyToWaitFor() string {
	if key := e.t.OpenDependencyFor(e.t.WaitList); key != "" {
		return key
	}
	latest, latestSeq := "", uint64(0)
	for _, key := range e.t.OpenDependencies() {
		seq := uint64(math.MaxUint64) // it is still queued
		if found := e.dependencies[key].Task; found != nil {
			seq = found.IntentSeq
		}
		if seq >= latestSeq {
			latest, latestSeq = key, seq
		}
	}
	return latest
}

// WithValues returns a task's intent with the values of its "from", or nil unless every dependency is
// confirmed. It ignores expiry, about which workers' clocks can disagree.
func WithValues(t task.Task, found map[string]DependencyState) *intent.Intent {
	e := &evaluation{t: &t, facts: &facts{dependencies: found}, plan: &Plan{}}
	if e.applyDependencies() != nil {
		return nil
	}
	return t.Intent
}

// checkDependency returns an action only if this one dependency ends the run.
func (e *evaluation) checkDependency(key string, found DependencyState) Action {
	other := found.Task
	switch {
	case found.Cancelled:
		return e.dependencyFailed(key, "was cancelled before it had a task")
	case found.Unreadable, other == nil && found.StoredEarlier:
		e.t.AwaitDependency(key, e.t.Dependencies[key].Task)
	case other == nil || !e.isDependency(key, found):
		return e.dependencyMissing(key)
	case !other.Status.Final():
		e.t.AwaitDependency(key, other.ID)
	case other.Status != wire.Confirmed:
		return e.dependencyEnded(other.Ending(), other.FailedBy)
	default:
		return e.copyValues(key, other)
	}
	return nil
}

// isDependency reports whether the task found under the key is the one that this task may wait for.
func (e *evaluation) isDependency(key string, found DependencyState) bool {
	other := found.Task
	if known := e.t.Dependencies[key].Task; known != "" {
		return other.ID == known
	}
	if other.IntentSeq < e.t.IntentSeq {
		return true
	}
	// A later repeat has made the task. To wait for it while it waits for others could close a circle.
	return found.StoredEarlier && (other.Status.Final() || !other.AwaitsDependencies())
}

// dependencyMissing believes that a dependency is missing only after StaleFor, since a server that is
// behind may not show it yet.
func (e *evaluation) dependencyMissing(key string) Action {
	e.t.SuspectMissing(e.now)
	if believedAt := e.t.MissingSince.Add(e.plan.StaleFor); e.now.Before(believedAt) {
		return e.waitUntil(believedAt)
	}
	return e.dependencyFailed(key, "has no valid intent that was stored before this one and is still within retention")
}

func (e *evaluation) copyValues(key string, confirmed *task.Task) Action {
	for _, c := range e.t.Intent.From {
		if c.Key != key {
			continue
		}
		if confirmed.Erased {
			return e.dependencyFailed(key, fmt.Sprintf("has been erased, and has no values to give (task %s)", confirmed.ID))
		}
		value := c.Take(confirmed.Verdict())
		if value == nil {
			return e.dependencyFailed(key, fmt.Sprintf("has nothing at %q in its verdict (task %s)", c.Path, confirmed.ID))
		}
		if err := e.t.CopyValue(c.Place, value); err != nil {
			return e.invalidValues(err)
		}
	}
	e.t.ConfirmDependency(key, confirmed, e.now)
	return nil
}

// dependencyEnded fails the task for a dependency that is not confirmed. First is zero, unless that one
// failed for a dependency of its own. However long the chain, each of its tasks so names what began it.
func (e *evaluation) dependencyEnded(dependency, first task.Ending) Action {
	e.t.FailWith(dependency, first)
	why := dependency.String()
	if first.Key != "" {
		why += fmt.Sprintf(", because the key %q %s", first.Key, first)
	}
	return e.dependencyFailed(dependency.Key, why)
}

func (e *evaluation) dependencyFailed(key, why string) Action {
	cause := fmt.Sprintf("the key %q, which this write depends on, %s", key, why)
	e.t.Note(wire.Evidence{At: e.now, Step: "dependency", Outcome: "failed", Detail: cause})
	e.t.Explain(&wire.Problem{Title: "Dependency failed", Status: 424, Detail: cause})
	return e.refuseToStart(wire.Rejected, wire.DependencyFailed, cause)
}

func (e *evaluation) invalidValues(err error) Action {
	if e.t.MayHaveWritten() {
		return e.refuseToStart(wire.Rejected, wire.InvalidIntent, err.Error())
	}
	return e.invalid(err.Error())
}
