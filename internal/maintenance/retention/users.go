package retention

import (
	"hash/maphash"
	"time"

	"github.com/writeproof/writeproof/internal/task"
)

// These types sum up the unfinished work, each for one kind of value. They hold names as hashes, to stay small
// beside a large backlog. A collision only keeps a value for longer.

var seed = maphash.MakeSeed()

func hash(name string) uint64 { return maphash.String(seed, name) }

// lowest holds the lowest number that has been given for each name. Zero stands for none.
type lowest map[uint64]uint64

func (l lowest) lower(name string, n uint64) { l[hash(name)] = least(l[hash(name)], n) }

func least(a, b uint64) uint64 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// QueuedKeys holds the record keys that stored intents name: their own and their dependencies'.
type QueuedKeys map[uint64]struct{}

// AddIntent takes a stored intent. One that is invalid counts with as much as can be read of it.
func (q QueuedKeys) AddIntent(m task.Message) {
	q[hash(m.RecordKey())] = struct{}{}
	for _, key := range m.Intent.Dependencies() {
		q[hash(m.Owner().RecordKey(key))] = struct{}{}
	}
}

// Has reports whether a stored intent names a record key.
func (q QueuedKeys) Has(recordKey string) bool {
	_, has := q[hash(recordKey)]
	return has
}

// LockUsers holds the lowest intent sequence among the unfinished work that may still take a lock. Work
// is listed under its lock if that is known, and otherwise under its target.
type LockUsers struct {
	byLock, byTarget lowest
	// anyTarget is for the work whose target is not known.
	anyTarget uint64
}

// NewLockUsers knows of no work.
func NewLockUsers() *LockUsers { return &LockUsers{byLock: lowest{}, byTarget: lowest{}} }

// AddIntent takes a stored intent, which may turn out to need any lock of its target.
func (u *LockUsers) AddIntent(target string, seq uint64) {
	u.byTarget.lower(target, seq)
	u.byTarget.lower("", seq)
}

// AddTask takes a task that waits.
func (u *LockUsers) AddTask(t *task.Task) {
	switch {
	case t.Status.Final():
	case t.Lock != "":
		u.byLock.lower(t.Lock, t.IntentSeq)
	case t.Kind == "": // it has not run yet
		u.AddIntent(t.Target, t.IntentSeq)
	}
}

// AddUnreadable takes a task whose record cannot be read. It may be an update of any resource.
func (u *LockUsers) AddUnreadable(id string) { u.anyTarget = least(u.anyTarget, task.IntentSeqOf(id)) }

// Oldest is the lowest intent sequence among the work that may take a lock, or zero. An empty target stands for any.
func (u *LockUsers) Oldest(lock, target string) uint64 {
	return least(u.anyTarget, least(u.byLock[hash(lock)], u.byTarget[hash(target)]))
}

// DuplicateUsers holds, for each list of tasks with one content, when the oldest intent was stored that
// has yet to be checked against it.
type DuplicateUsers lowest

// anyContent lists the work that gets part of its content from other tasks, and has not got it yet.
const anyContent = "*"

// AddIntent takes a stored intent that is valid.
func (u DuplicateUsers) AddIntent(m task.Message) { u.AddTask(m.Task("", m.StoredAt)) }

// AddTask takes a task that waits.
func (u DuplicateUsers) AddTask(t *task.Task) {
	if t.Status.Final() || t.Distinct {
		return
	}
	name := anyContent
	if !t.Intent.Unfilled() {
		name = t.DuplicateListName()
	}
	lowest(u).lower(name, uint64(t.IntentStoredAt().UnixNano()))
}

// Oldest is when the oldest intent was stored that may be checked against a list, or zero.
func (u DuplicateUsers) Oldest(list string) time.Time {
	nanos := least(u[hash(list)], u[hash(anyContent)])
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(nanos))
}
