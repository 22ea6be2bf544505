package kv

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/internal/task"
)

// targetHeader names the target of a lock that has outlived its task.
const targetHeader = "Writeproof-Target"

// errNotYet ends a pass at a value that is within its retention, or newer than the janitor's survey of the unfinished work.
var errNotYet = errors.New("the value cannot be judged yet")

// janitor removes finished tasks after the retention, and locks once nothing needs them. It walks the
// bucket from its oldest value. Every worker has one, and they may overlap.
//
// A time to live on the record would be simpler, and wrong: after a long outage it would forget a
// task whose intent is still stored, and that intent would then be written a second time.
type janitor struct {
	*Store
	// cursor is where the next pass starts. An unfinished task can be passed for good, since it is
	// stored again when it finishes.
	cursor uint64
	// These are as of the last sweep: how far each part of the removals had come, the connection's count
	// of reconnects, and when the bucket was created.
	reached    [removalParts]uint64
	reconnects uint64
	created    time.Time

	sweep  sweep
	queued survey[keySet]
	users  survey[lockUsers]
}

// trimPause is the pause between two looks at what agents store without making a task that runs.
const trimPause = 500 * time.Millisecond

// RunJanitor removes what is past its retention or its agent's share, until the context ends.
func (s *Store) RunJanitor(ctx context.Context) {
	var trimming sync.WaitGroup
	defer trimming.Wait()
	trimming.Go(func() {
		var from uint64
		s.repeat(ctx, trimPause, "cannot remove old invalid intents", func() error { return s.trimInvalid(ctx, &from) })
	})
	trimming.Go(func() {
		s.repeat(ctx, trimPause, "cannot limit the answers to refused intents", func() error { return s.trimUncharged(ctx) })
	})
	j := &janitor{Store: s}
	s.repeat(ctx, min(max(s.settings.Retention/10, 100*time.Millisecond), time.Minute), "cannot remove finished tasks", func() error {
		retention, err := s.Retention(ctx)
		if err != nil {
			return err
		}
		err = errors.Join(s.purgeReplaced(ctx), j.pass(ctx, max(retention, s.settings.Retention)))
		if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrNoStreamResponse) {
			return errors.Join(err, s.SetUpAgain(ctx))
		}
		return err
	})
}

// fate is what becomes of a value.
type fate int

const (
	// stays is for a value that is stored again before it can go, such as an unfinished task.
	stays fate = iota
	// staysForNow is for a value that something still depends on.
	staysForNow
	goes
	// storedAgain is for a lock that has moved to the end of the bucket.
	storedAgain
)

func (j *janitor) judge(ctx context.Context, key string, m *Message, w *walk) (fate, error) {
	due := m.Time.Add(w.retention)
	if due.After(w.began) {
		return stays, errNotYet
	}
	if isTombstone(m) || strings.HasPrefix(key, duplicatesPrefix) { // no duplicate_window is longer than the retention
		return goes, nil
	}
	if name, isLock := strings.CutPrefix(key, lockPrefix); isLock {
		return j.expireLock(ctx, name, m)
	}
	e, _ := j.entryOf(m)
	_, cancelled := errors.AsType[*task.CancelledKey](e.Err)
	var needed bool
	var err error
	switch {
	case cancelled:
		needed, err = j.hasQueuedIntent(ctx, e.Slot, due)
	case e.Task != nil && e.Task.Status.Final():
		needed, err = j.expireTask(ctx, e.Task, due)
	default:
		return stays, w.search.consider(ctx, e.Task)
	}
	if needed {
		return staysForNow, err
	}
	return goes, err
}

// hasQueuedIntent reports whether a stored intent names a key whose retention ended at due. An intent
// that was stored within the retention must find the key's value, however long it has been queued.
func (j *janitor) hasQueuedIntent(ctx context.Context, recordKey string, due time.Time) (bool, error) {
	if j.queued.asOf.Before(due) || j.queued.value.has(recordKey) {
		if err := j.queued.renew(ctx, j.queuedKeys); err != nil {
			return true, err
		} else if j.queued.asOf.Before(due) {
			return true, errNotYet
		}
	}
	return j.queued.value.has(recordKey), nil
}

// expireTask reports whether something still depends on a finished task whose retention ended at due. If not, it releases its lock.
func (j *janitor) expireTask(ctx context.Context, t *task.Task, due time.Time) (kept bool, err error) {
	if queued, err := j.hasQueuedIntent(ctx, t.RecordKey(), due); err != nil || queued {
		return true, err
	}
	if t.Lock != "" && time.Now().Before(t.LastSend().Settled) {
		return true, nil
	}
	if t.Driver.Decision {
		if held, err := j.Holds(ctx, t.Driver); err != nil || held {
			return true, err
		}
	}
	if dependents, err := j.FirstWaiters(ctx, task.DependentsOf(t.RecordKey()), 1); err != nil || len(dependents) > 0 {
		return true, err // they have yet to see how it ended
	}
	// Retention counts from the final verdict, which a crash may have delayed.
	if stored, err := j.Stored(ctx, t.Verdict()); err != nil || stored {
		return true, err
	}
	if t.Lock == "" {
		return false, nil
	}
	lock, err := j.LoadLock(ctx, t.Lock)
	if task.Unreadable(err) || err == nil && lock.Task != t.ID {
		return false, nil
	} else if err != nil {
		return true, err
	}
	lock.Remember(t)
	fate, err := j.releaseLock(ctx, t.Lock, t.Target, lock, t.UpdatedAt)
	if err == nil && fate == goes && lock.KVRevision < t.KVRevision { // or else it goes when the sweep reaches it
		j.sweep.remove(lockPrefix+t.Lock, lock.KVRevision)
	}
	return false, err
}

// expireLock releases a lock that has no holder. One that has is released when that task is removed.
func (j *janitor) expireLock(ctx context.Context, name string, m *Message) (fate, error) {
	lock, err := lockOf(m)
	if task.Unreadable(err) {
		return stays, nil // an unreadable lock is not taken for a free one
	}
	if key, named := task.RecordKeyOf(lock.Task); named {
		holder, err := j.Load(ctx, key)
		switch {
		case err == nil && slices.Contains(j.sweep.doomed, holder.KVRevision):
		case task.Unreadable(err), err == nil && holder.ID == lock.Task && holder.Lock == name:
			return stays, nil
		case err != nil && !errors.Is(err, task.ErrMissing):
			return stays, err
		}
	}
	return j.releaseLock(ctx, name, m.Header.Get(targetHeader), lock, m.Time)
}

// releaseLock lets a lock go that was last used at a time. If unfinished work needs what the lock
// remembers, it is stored again without a holder, and so comes up again after another retention.
func (j *janitor) releaseLock(ctx context.Context, name, target string, lock task.Lock, usedAt time.Time) (fate, error) {
	needed := time.Now().Before(lock.Made.Settled)
	if lock.Applied != 0 && !needed {
		if j.users.asOf.Before(usedAt) || j.users.value.need(name, target, lock) {
			if err := j.users.renew(ctx, j.lockUsers); err != nil {
				return stays, err
			} else if j.users.asOf.Before(usedAt) {
				return stays, errNotYet
			}
		}
		needed, lock.Made = j.users.value.need(name, target, lock), task.Made{}
	}
	if !needed {
		return goes, nil
	}
	data, err := json.Marshal(task.Lock{Format: task.Format, Applied: lock.Applied, Made: lock.Made})
	if err == nil {
		_, err = j.Tasks.compareAndSet(ctx, lockPrefix+name, nats.Header{targetHeader: {target}}, data, lock.KVRevision)
	}
	return storedAgain, err
}
