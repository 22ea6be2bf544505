package simulation

import (
	"maps"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/maintenance/retention"
	"github.com/writeproof/writeproof/internal/task"
)

// Some histories have a short retention, and a janitor that removes whatever the real rule lets go. Some of
// their messages wait in a backlog for longer than that. Every intent is stored within the retention of every
// task, so each promise must hold just as if nothing were removed.

const (
	// shortRetention is longer than the time over which a history submits its intents.
	shortRetention = 600 * ms
	janitorPause   = 50 * ms
)

// retentionModel is the janitor's part of a history.
type retentionModel struct {
	length time.Duration
	// removed holds the record keys of the tasks that workers no longer find. The checks still see them.
	removed map[string]bool
	// seenAt holds when the janitor first saw the value with a sequence, and announcedAt each task's final verdict.
	seenAt      map[uint64]time.Time
	announcedAt map[string]time.Time
	// idleAt holds when the janitor last saw each message with no holder.
	idleAt map[*message]time.Duration
}

// setUpRetention must come after the rest of the set-up.
func (w *world) setUpRetention(short bool) {
	w.retention.length = time.Hour
	if !short || w.deposed || w.scenario.recovery != noRecovery {
		return
	}
	w.retention = retentionModel{
		length: shortRetention, removed: map[string]bool{},
		seenAt: map[uint64]time.Time{}, announcedAt: map[string]time.Time{}, idleAt: map[*message]time.Duration{},
	}
	w.steps.window = min(w.steps.window, shortRetention)
	w.after(janitorPause, w.runJanitor)
}

// backlog is how long a message that has just been stored waits before its first delivery.
func (w *world) backlog() time.Duration {
	if w.retention.length != shortRetention || !w.mishap(0.3) {
		return 0
	}
	return w.upTo(4 * shortRetention)
}

// runJanitor makes passes until the store is empty, which it must become.
func (w *world) runJanitor() {
	if !w.someWorkerIsStalled() {
		w.removeExpired()
	}
	switch {
	case w.broken != "" || w.now > shortRetention && w.storeIsEmpty():
	case w.now > theEnd-time.Second:
		w.fail("the retention never empties the store")
	default:
		w.after(janitorPause, w.runJanitor)
	}
}

// someWorkerIsStalled keeps two cases out of the histories, in which a key can make a second task. In one, a worker
// stands still for a whole retention. In the other, it takes a recent repeat for a new key, and stands still
// while another worker answers that repeat and the retention of the key's task ends.
func (w *world) someWorkerIsStalled() bool {
	stalled := false
	for _, m := range w.nats.messages {
		_, known := w.retention.idleAt[m]
		if m.holders == 0 || !known {
			w.retention.idleAt[m] = w.now
		}
		heldSince := w.retention.idleAt[m]
		overtaken := m.acked && m.holders > 0 && !m.Decision && heldSince-m.storedAt < shortRetention+margin
		stalled = stalled || overtaken || w.now-heldSince > shortRetention/2
	}
	return stalled
}

func (w *world) storeIsEmpty() bool {
	inUse := slices.ContainsFunc(w.nats.messages, func(m *message) bool { return !m.acked || m.holders > 0 })
	return !inUse && len(w.retention.removed) == len(w.nats.tasks) && len(w.nats.locks) == 0 && len(w.steps.duplicates) == 0
}

// firstSeen stands for the time at which something was stored. It is at most a few passes late.
func firstSeen[K comparable](seen map[K]time.Time, key K, now time.Time) time.Time {
	if seen[key].IsZero() {
		seen[key] = now
	}
	return seen[key]
}

// openWork is what the janitor's surveys find.
type openWork struct {
	keys       retention.QueuedKeys
	locks      *retention.LockUsers
	duplicates retention.DuplicateUsers
}

func (w *world) survey() openWork {
	open := openWork{retention.QueuedKeys{}, retention.NewLockUsers(), retention.DuplicateUsers{}}
	for _, m := range w.nats.messages {
		if m.key == "" || m.acked {
			continue
		}
		queued := task.Message{Agent: "writer", Target: "blog", Seq: m.Seq, StoredAt: epoch.Add(m.storedAt), Intent: parse(m)}
		open.keys.AddIntent(queued)
		open.locks.AddIntent("blog", m.Seq)
		if len(w.steps.duplicates) > 0 {
			open.duplicates.AddIntent(queued)
		}
	}
	for _, t := range w.nats.tasks {
		open.locks.AddTask(t)
		if len(w.steps.duplicates) > 0 {
			open.duplicates.AddTask(t)
		}
	}
	return open
}

// removeExpired makes one pass, in a single step.
func (w *world) removeExpired() {
	rule := retention.Rule{Retention: shortRetention, Now: epoch.Add(w.now)}
	storedAt := func(seq uint64) time.Time { return firstSeen(w.retention.seenAt, seq, rule.Now) }
	open := w.survey()
	for _, t := range w.records() {
		if !w.retention.removed[t.RecordKey()] {
			w.expireTask(t, storedAt(t.KVRevision), rule, open)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.nats.locks)) {
		lock := w.nats.locks[name]
		recordKey, _ := task.RecordKeyOf(lock.Task)
		held := w.nats.tasks[recordKey] != nil && !w.retention.removed[recordKey]
		w.expireLock(name, retention.LockFacts{Lock: lock, UsedAt: storedAt(lock.KVRevision), Held: held}, rule, open)
	}
	for name, list := range w.steps.duplicates {
		facts := retention.DuplicateListFacts{StoredAt: storedAt(list.KVRevision), OldestUser: open.duplicates.Oldest(name)}
		if rule.DuplicateList(facts) == retention.Goes {
			w.reached["removed duplicate list"]++
			delete(w.steps.duplicates, name)
		}
	}
}

func (w *world) expireTask(t *task.Task, storedAt time.Time, rule retention.Rule, open openWork) {
	announced := slices.ContainsFunc(w.nats.verdicts, func(v wire.Verdict) bool { return v.Task == t.ID && v.Final && !v.Repeat })
	facts := retention.TaskFacts{
		Record:         t,
		KeyFacts:       retention.KeyFacts{StoredAt: storedAt, Queued: open.keys.Has(t.RecordKey())},
		DecisionStored: t.Driver.Decision && slices.ContainsFunc(w.nats.messages, func(m *message) bool { return m.Driver == t.Driver && !m.acked }),
		HasDependents:  slices.ContainsFunc(w.nats.waiters, func(entry task.Waiter) bool { return entry.List == task.DependentsOf(t.RecordKey()) }),
		VerdictStored:  announced && rule.Within(firstSeen(w.retention.announcedAt, t.ID, rule.Now)),
	}
	fate := rule.Task(facts)
	if fate == retention.StaysForNow && facts.HasDependents {
		w.crew.hand(w, &message{sweeps: task.DependentsOf(t.RecordKey())}) // the sweep has them copy what they need
	}
	if fate != retention.Goes {
		return
	}
	w.log("%s is removed", t.Intent.Key)
	w.reached["removed task"]++
	w.retention.removed[t.RecordKey()] = true
	if lock := w.nats.locks[t.Lock]; lock.Task == t.ID {
		w.expireLock(t.Lock, retention.LockFacts{Lock: lock, UsedAt: storedAt, Holder: t}, rule, open)
	}
}

func (w *world) expireLock(name string, facts retention.LockFacts, rule retention.Rule, open openWork) {
	facts.OldestUser = open.locks.Oldest(name, "blog")
	fate, free := rule.Lock(facts)
	switch fate {
	case retention.Goes:
		w.log("the lock is removed")
		w.reached["removed lock"]++
		delete(w.nats.locks, name)
	case retention.StoredAgain:
		w.reached["lock without a holder"]++
		w.nats.seq++
		free.KVRevision = w.nats.seq
		w.nats.locks[name] = free
	}
}

// mayReplace runs as a record is about to be stored. It is false if the one that it replaces has been removed.
func (w *world) mayReplace(t *task.Task) bool {
	removed := w.retention.removed[t.RecordKey()]
	if removed && t.KVRevision == 0 {
		w.fail("P5: an intent that was stored within the retention of %s makes a second task", t.Intent.Key)
	}
	return !removed
}
