package maintenance

import (
	"context"
	"errors"
	"slices"

	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/maintenance/retention"
	"github.com/writeproof/writeproof/internal/task"
)

// This file gathers the facts by which package retention judges each kind of value. Beside an error, the
// fate means nothing.

func (j *janitor) judge(ctx context.Context, v *kv.Value, w *walk) (retention.Fate, error) {
	switch {
	case v.Kind == kv.RemovedValue:
		return retention.Goes, nil
	case w.rule.Within(v.StoredAt):
		return retention.TooYoung, nil
	}
	switch v.Kind {
	case kv.Tombstone:
		return retention.Goes, nil
	case kv.TaskValue:
		return j.judgeTask(ctx, v, w)
	case kv.CancelledKeyValue:
		facts, err := j.keyFacts(ctx, v, w.rule)
		return w.rule.CancelledKey(facts), err
	case kv.LockValue:
		return j.judgeLock(ctx, v, w.rule)
	case kv.DuplicateListValue:
		return j.judgeDuplicateList(ctx, v, w.rule)
	case kv.CallValue:
		return j.judgeCall(ctx, v, w.rule)
	}
	return retention.Stays, nil // what cannot be read is not taken for finished or free
}

func (j *janitor) keyFacts(ctx context.Context, v *kv.Value, rule retention.Rule) (retention.KeyFacts, error) {
	isQueued := func(keys retention.QueuedKeys) bool { return keys.Has(v.Name) }
	keys, err := j.queuedKeys.since(ctx, rule.End(v.StoredAt), isQueued, j.surveyQueuedKeys)
	return retention.KeyFacts{StoredAt: v.StoredAt, Queued: isQueued(keys)}, err
}

// judgeTask also deals with the lock of a task that goes.
func (j *janitor) judgeTask(ctx context.Context, v *kv.Value, w *walk) (retention.Fate, error) {
	if !v.Task.Status.Final() {
		return retention.Stays, w.search.consider(ctx, v.Task)
	}
	facts, err := j.taskFacts(ctx, v, w.rule)
	if err != nil {
		return retention.Stays, err
	}
	fate := w.rule.Task(facts)
	if fate != retention.Goes || v.Task.Lock == "" {
		return fate, nil
	}
	return fate, j.releaseLockOf(ctx, v, w.rule)
}

func (j *janitor) taskFacts(ctx context.Context, v *kv.Value, rule retention.Rule) (facts retention.TaskFacts, err error) {
	t := v.Task
	facts.Record = t
	facts.KeyFacts, err = j.keyFacts(ctx, v, rule)
	if err != nil {
		return facts, err
	}
	if t.Driver.Decision {
		facts.DecisionStored, err = j.store.Holds(ctx, t.Driver)
		if err != nil {
			return facts, err
		}
	}
	dependents, err := j.store.FirstWaiters(ctx, task.DependentsOf(t.RecordKey()), 1)
	if err != nil {
		return facts, err
	}
	facts.HasDependents = len(dependents) > 0
	facts.VerdictStored, err = j.store.Stored(ctx, t.Verdict())
	return facts, err
}

func (j *janitor) judgeCall(ctx context.Context, v *kv.Value, rule retention.Rule) (retention.Fate, error) {
	facts := retention.CallFacts{StoredAt: v.StoredAt}
	if v.Call.RecordKey == "" {
		return rule.Call(facts), nil
	}
	t, err := j.store.Load(ctx, v.Call.RecordKey)
	switch {
	case errors.Is(err, task.ErrMissing):
	case task.Unreadable(err):
		facts.HasTask = true
	case err != nil:
		return retention.Stays, err
	default:
		facts.HasTask = !slices.Contains(j.removal.Doomed(), t.KVRevision)
	}
	return rule.Call(facts), nil
}

// releaseLockOf judges the lock of a task that goes, if it still names that task.
func (j *janitor) releaseLockOf(ctx context.Context, holder *kv.Value, rule retention.Rule) error {
	t := holder.Task
	lock, err := j.store.LoadLock(ctx, t.Lock)
	if task.Unreadable(err) {
		return nil
	}
	if err != nil || lock.Task != t.ID {
		return err
	}
	fate, err := j.releaseLock(ctx, t.Lock, t.Target, retention.LockFacts{Lock: lock, UsedAt: holder.StoredAt, Holder: t}, rule)
	if err == nil && fate == retention.Goes && lock.KVRevision < t.KVRevision { // or else it goes when the walk reaches it
		j.removal.RemoveLock(t.Lock, lock)
	}
	return err
}

func (j *janitor) judgeLock(ctx context.Context, v *kv.Value, rule retention.Rule) (retention.Fate, error) {
	held, err := j.isHeld(ctx, v.Name, v.Lock)
	if err != nil {
		return retention.Stays, err
	}
	return j.releaseLock(ctx, v.Name, v.Target, retention.LockFacts{Lock: v.Lock, UsedAt: v.StoredAt, Held: held}, rule)
}

// isHeld reports whether the task that a lock names is there, and is not about to go.
func (j *janitor) isHeld(ctx context.Context, name string, lock task.Lock) (bool, error) {
	recordKey, named := task.RecordKeyOf(lock.Task)
	if !named {
		return false, nil
	}
	holder, err := j.store.Load(ctx, recordKey)
	switch {
	case task.Unreadable(err):
		return true, nil
	case errors.Is(err, task.ErrMissing):
		return false, nil
	case err != nil:
		return false, err
	}
	goes := slices.Contains(j.removal.Doomed(), holder.KVRevision)
	return !goes && holder.ID == lock.Task && holder.Lock == name, nil
}

// releaseLock completes a lock's facts, judges it, and stores it again if that is its fate.
func (j *janitor) releaseLock(ctx context.Context, name, target string, facts retention.LockFacts, rule retention.Rule) (retention.Fate, error) {
	judge := func(users *retention.LockUsers) (retention.Fate, task.Lock) {
		facts.OldestUser = users.Oldest(name, target)
		return rule.Lock(facts)
	}
	users := retention.NewLockUsers()
	if !facts.Held && facts.Remembered().Applied != 0 { // no other lock is kept for its users, so they need no survey
		isNeeded := func(users *retention.LockUsers) bool {
			fate, _ := judge(users)
			return fate != retention.Goes
		}
		var err error
		users, err = j.lockUsers.since(ctx, facts.UsedAt, isNeeded, j.surveyLockUsers)
		if err != nil {
			return retention.Stays, err
		}
	}
	fate, free := judge(users)
	if fate == retention.StoredAgain {
		return fate, j.store.SaveFreeLock(ctx, name, target, free)
	}
	return fate, nil
}

func (j *janitor) judgeDuplicateList(ctx context.Context, v *kv.Value, rule retention.Rule) (retention.Fate, error) {
	judge := func(users retention.DuplicateUsers) retention.Fate {
		return rule.DuplicateList(retention.DuplicateListFacts{StoredAt: v.StoredAt, OldestUser: users.Oldest(v.Name)})
	}
	isNeeded := func(users retention.DuplicateUsers) bool { return judge(users) != retention.Goes }
	users, err := j.duplicateUsers.since(ctx, rule.End(v.StoredAt), isNeeded, j.surveyDuplicateUsers)
	return judge(users), err
}
