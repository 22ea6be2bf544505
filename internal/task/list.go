package task

import (
	"strings"
	"time"
)

// List names a stored list of tasks. Its entries are in the order in which they were added.
type List struct {
	Kind ListKind
	// Name tells the lists of one kind apart. It is made of letters and digits.
	Name string
}

// ListKind says what the tasks of a list have in common.
type ListKind int

// A task can be suspended in a list of one of these three kinds.
const (
	// LockWaiters wait for a resource's lock. They are woken one at a time.
	LockWaiters ListKind = iota + 1
	// Line holds the ordered tasks of one resource, from their admission to their end.
	Line
	// Dependents wait for the task of one key to end. Retention spares that task while the list has an entry.
	Dependents
)

// Lists of these kinds are only indexes, and nobody is woken from them.
const (
	// OrderedDependents are those of one key's dependents that are ordered and for one target, in the
	// order of their intents. They join their lines in that order.
	OrderedDependents ListKind = iota + Dependents + 1
	// AwaitedKeys are the keys that have OrderedDependents for one target. An entry names a record key, not a task.
	AwaitedKeys
	// BlockingDeadLetters are the dead letters that other tasks wait for. People are notified of each.
	BlockingDeadLetters
	// UnboundDependents are the tasks for one target that began to wait for a dependency while their operation
	// was unknown. If it turns out to be ordered, they still need their places among the OrderedDependents.
	UnboundDependents
)

// listPrefixes is part of the stored format: a list is stored under its kind's prefix and its name.
var listPrefixes = [...]string{
	LockWaiters:         "",
	Line:                "line-",
	Dependents:          "after-",
	OrderedDependents:   "next-",
	AwaitedKeys:         "lead-",
	BlockingDeadLetters: "holdups",
	UnboundDependents:   "unbound-",
}

// WaitersForLock is the list of the tasks that wait for the lock with that name.
func WaitersForLock(name string) List { return List{LockWaiters, name} }

// LineOf is the line of a target's resource.
func LineOf(target, resourceKey string) List { return List{Line, LockName(target, resourceKey)} }

// DependentsOf is the list of the tasks that wait for the task under a record key.
func DependentsOf(recordKey string) List { return List{Dependents, recordKey} }

// OrderedDependentsOf is the list of a target's ordered tasks that depend on the task under a record key.
func OrderedDependentsOf(target, recordKey string) List {
	return List{OrderedDependents, digest("followers", target, recordKey)}
}

// KeysAwaitedBy is the list of the record keys that a target's ordered tasks depend on.
func KeysAwaitedBy(target string) List { return List{AwaitedKeys, digest("leaders", target, "")} }

// UnboundDependentsOf is the list of a target's tasks that have waited for a dependency without their operation.
func UnboundDependentsOf(target string) List {
	return List{UnboundDependents, digest("unbound", target, "")}
}

// AllBlockingDeadLetters is the one list of its kind.
func AllBlockingDeadLetters() List { return List{Kind: BlockingDeadLetters} }

// IsZero reports whether this is no list at all.
func (l List) IsZero() bool { return l.Kind == 0 }

// IsQueue reports whether only the first task of the list can be due to go on.
func (l List) IsQueue() bool {
	return l.Kind == LockWaiters || l.Kind == Line || l.Kind == OrderedDependents
}

// String is the list's stored name.
func (l List) String() string { return listPrefixes[l.Kind] + l.Name }

// ParseList reads a stored name.
func ParseList(stored string) List {
	if stored == "" {
		return List{}
	}
	for kind := Line; int(kind) < len(listPrefixes); kind++ {
		if name, ok := strings.CutPrefix(stored, listPrefixes[kind]); ok {
			return List{kind, name}
		}
	}
	return WaitersForLock(stored)
}

// MarshalText gives the stored name.
func (l List) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads the stored name.
func (l *List) UnmarshalText(stored []byte) error {
	*l = ParseList(string(stored))
	return nil
}

// Waiter is a task's entry in a list.
type Waiter struct {
	List   List
	Task   string
	Target string
	// Round is the task's ParkedRevision when it joined, in the lists that a task leaves when it is parked or
	// woken by a person. It joins such a list again with a new entry, so that removing the old one can
	// never lose a wake-up. In other lists it is zero.
	Round int
	// At is when the entry was stored. The store fills it in.
	At time.Time
}

// EntryIn is the task's entry in a list.
func (t *Task) EntryIn(list List) Waiter {
	entry := Waiter{List: list, Task: t.ID, Target: t.Target}
	if list.Kind == LockWaiters || list.Kind == BlockingDeadLetters {
		entry.Round = t.ParkedRevision
	}
	return entry
}

// AwaitedKey is the entry that says that a target's ordered tasks depend on the task under a record key.
func AwaitedKey(target, recordKey string) Waiter {
	return Waiter{List: KeysAwaitedBy(target), Task: NewID(recordKey, 0), Target: target}
}

// RecordKey is where the entry's task is stored.
func (w Waiter) RecordKey() string {
	recordKey, _ := RecordKeyOf(w.Task)
	return recordKey
}

// IntentSeq is the sequence of the intent that made, or will make, the entry's task.
func (w Waiter) IntentSeq() uint64 { return IntentSeqOf(w.Task) }

// ObsoleteFor reports whether the entry's task, as it is now, will never need the entry again. It stays true
// of every later revision, so an obsolete entry can be removed at any time.
func (w Waiter) ObsoleteFor(t *Task) bool {
	if t.ID != w.Task || t.Status.Final() {
		return true
	}
	switch w.List.Kind {
	case Line:
		return t.Line != w.List && !t.MayJoinLine()
	case Dependents:
		return t.OpenDependencyFor(w.List) == ""
	case OrderedDependents, UnboundDependents:
		return !t.MayJoinLine()
	default:
		return t.ParkedRevision > w.Round
	}
}

// WaitLists returns the lists that a suspended task must be in. A task that waits for one dependency is
// in the lists of the others too, so that it hears at once if one of them fails.
func (t *Task) WaitLists() []List {
	if t.WaitList.Kind != Dependents {
		return []List{t.WaitList}
	}
	var lists []List
	for _, key := range t.OpenDependencies() {
		lists = append(lists, t.DependentsOf(key))
	}
	return lists
}

// ListsWaitingForIt returns the lists whose tasks may be able to go on once this one is finished or parked.
func (t *Task) ListsWaitingForIt() []List {
	var lists []List
	if t.InLine() {
		lists = append(lists, t.Line)
	}
	if t.Lock != "" {
		lists = append(lists, WaitersForLock(t.Lock))
	}
	return append(lists, DependentsOf(t.RecordKey()))
}
