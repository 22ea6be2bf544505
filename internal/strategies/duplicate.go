package strategies

import (
	"fmt"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// duplicate_window stops a create that is asked for again under a new key. The tasks with one content
// share a stored list. A task may start only once it has added itself by compare-and-set, so of several
// at once only one passes.

// maxDuplicateEntries bounds such a list, which keeps the entries that were stored last.
const maxDuplicateEntries = 32

func (e *evaluation) checkDuplicates() Action {
	if e.plan.DuplicateWindow == 0 || e.t.Distinct || e.t.IsCall() { // DecideCall has applied the window to a call
		return nil
	}
	loaded := e.duplicates
	if loaded == nil {
		return LoadDuplicates{}
	}
	if slices.ContainsFunc(loaded.List.Tasks, func(entry task.DuplicateEntry) bool { return entry.Task == e.t.ID }) {
		e.t.MarkDistinct()
		return nil
	}
	if loaded.Unreadable != nil && e.mayHoldDuplicate(loaded.List) {
		return e.duplicatesUnreadable(loaded.Unreadable)
	}

	// An entry outside this task's window stays, because intents are not taken in order: one that was stored
	// between the two may still come. An entry whose record is gone or unreadable counts as having written.
	list := loaded.List
	list.Tasks = slices.DeleteFunc(slices.Clone(list.Tasks), func(entry task.DuplicateEntry) bool {
		record := loaded.Records[entry.Task]
		return record != nil && record.ChangedNothing()
	})
	own := e.t.DuplicateEntry()
	for _, other := range list.Tasks {
		if own.Within(e.plan.DuplicateWindow, other) && !e.mayDuplicate() {
			return e.possibleDuplicate(other)
		}
	}
	list.Tasks = append(list.Tasks, own)
	list.Tasks = list.Tasks[max(0, len(list.Tasks)-maxDuplicateEntries):]
	return SaveDuplicates{list}
}

// mayDuplicate is true if the agent means to write twice, and for a task that was under way when its
// operation got a window. Such a task is only listed.
func (e *evaluation) mayDuplicate() bool {
	underWay := e.t.Phase() != task.Unwritten && e.t.Phase() != task.InDoubt
	return e.t.Intent.AllowDuplicate || underWay
}

// mayHoldDuplicate reports whether a list that cannot be read could matter. Every time in it is from before
// it was saved, so one that was saved a whole window before this intent can be replaced.
func (e *evaluation) mayHoldDuplicate(list task.DuplicateList) bool {
	return list.SavedAt.IsZero() || e.t.IntentStoredAt().Sub(list.SavedAt) < e.plan.DuplicateWindow+e.plan.Guarantees.Margin
}

func (e *evaluation) duplicatesUnreadable(cause error) Action {
	if e.mayDuplicate() {
		e.t.MarkDistinct() // the damaged list stays, and goes on stopping the others
		return nil
	}
	return e.giveUp(wire.AttemptsExhausted, fmt.Sprintf("it may be a duplicate, and the list of the recent writes with its content, "+
		"key d.%s of the task bucket, cannot be read (%v). If the target lacks the write, delete that key and replay this task", e.t.DuplicateListName(), cause))
}

func (e *evaluation) possibleDuplicate(first task.DuplicateEntry) Action {
	if record := e.duplicates.Records[first.Task]; record != nil {
		first.Key = record.Intent.Key
	}
	if !e.t.MayHaveWritten() {
		e.t.MarkDuplicate(first.Key)
	}
	who := fmt.Sprintf("the key %q (task %s)", first.Key, first.Task)
	if first.Key == "" { // it has been erased
		who = "task " + first.Task
	}
	return e.refuseToStart(wire.Conflict, wire.PossibleDuplicate, fmt.Sprintf(
		`%s asked for the same write at %s. If a second one is meant, send it under a new key with "allow_duplicate": true`,
		who, first.StoredAt.UTC().Format(time.RFC3339)))
}
