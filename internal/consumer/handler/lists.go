package handler

import (
	"context"
	"sync"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

// All waiting of one task for another goes through this file. strategies/wake.go has its rules.

// joinWaitLists does all that must be done for a suspended task before its message is acknowledged.
func (h *Handler) joinWaitLists(ctx context.Context, t *task.Task) error {
	if err := h.setTimer(ctx, t, t.Expiry()); err != nil {
		return err
	}
	for _, list := range t.WaitLists() {
		if err := h.Store.AddWaiter(ctx, t.EntryIn(list)); err != nil {
			return err
		}
	}
	if t.WaitList.IsQueue() {
		return h.Recheck(ctx, t.WaitList)
	}
	// Dependents do not wait for each other, and there may be thousands, so only the newcomer is checked.
	return h.wakeIfReady(ctx, t, strategies.ListRechecked{List: t.WaitList})
}

// releaseWaiters removes the entries that a finished or parked task needs no more, and has the lists
// checked whose tasks may have been waiting for it.
func (h *Handler) releaseWaiters(ctx context.Context, t *task.Task) error {
	for _, list := range t.ListsWaitingForIt() {
		if err := h.recheck(ctx, list, t); err != nil {
			return err
		}
	}
	for _, entry := range t.SpentEntries() {
		if err := h.Store.RemoveWaiter(ctx, entry); err != nil {
			return err
		}
	}
	return nil
}

// Recheck wakes the tasks of a list that can go on, and removes the obsolete entries that it meets. It is
// safe at any time. A task that joins calls it, and so does one that stops. The sweep calls it for every
// list, in case one of those read from a server that was behind, or met a record that was repaired later.
func (h *Handler) Recheck(ctx context.Context, list task.List) error {
	return h.recheck(ctx, list, nil)
}

// recheck is Recheck for a caller that may hold the record of one of the tasks.
func (h *Handler) recheck(ctx context.Context, list task.List, known *task.Task) error {
	r := listReader{Handler: h}
	if known != nil && known.Status.Final() {
		r.final = known
	}
	switch {
	case list.IsQueue():
		return r.recheckQueue(ctx, list)
	case list.Kind == task.Dependents:
		return r.recheckDependents(ctx, list)
	case list.Kind == task.AwaitedKeys:
		return h.Store.EachWaiter(ctx, list, func(entry task.Waiter) error { return h.dropIfNotAwaited(ctx, entry) })
	}
	return h.Store.EachWaiter(ctx, list, func(entry task.Waiter) error {
		_, _, err := r.lookUp(ctx, entry)
		return err
	})
}

// listReader finds the tasks that the entries of a list name.
type listReader struct {
	*Handler
	// final, if it is not nil, is a finished task that need not be read again.
	final *task.Task
}

// recheckQueue checks the first task that is present in a list.
func (r listReader) recheckQueue(ctx context.Context, list task.List) error {
	var deadLetter *task.Task
	for entry, err := range r.Store.Waiters(ctx, list) {
		if err != nil {
			return err
		}
		t, state, err := r.lookUp(ctx, entry)
		switch {
		case err != nil:
			return err
		case state == strategies.Obsolete:
		case deadLetter != nil:
			return r.noteIfBlocking(ctx, deadLetter)
		case state == strategies.Absent:
		case state == strategies.Unknown:
			return nil
		case t.Status == wire.DeadLetter:
			deadLetter = t // it blocks others only if another entry follows
		default:
			return r.wakeIfReady(ctx, t, strategies.ListRechecked{List: list})
		}
	}
	return nil
}

func (r listReader) recheckDependents(ctx context.Context, list task.List) error {
	// Most lists are empty, so the dependency is read only when the first entry comes.
	loadDependency := sync.OnceValues(func() (*task.Task, error) {
		found, err := r.load(ctx, list.Name)
		if err != nil || found.Task == nil {
			return nil, err
		}
		return found.Task, r.noteIfBlocking(ctx, found.Task)
	})
	return r.Store.EachWaiter(ctx, list, func(entry task.Waiter) error {
		dependency, err := loadDependency()
		if err != nil {
			return err
		}
		if dependency != nil && !dependency.Status.Final() && dependency.IntentSeq < entry.IntentSeq() {
			return nil // whatever its record says, it is right to wait
		}
		t, state, err := r.lookUp(ctx, entry)
		if err != nil || state != strategies.Present {
			return err
		}
		return r.wakeIfReady(ctx, t, strategies.ListRechecked{List: list, Dependency: dependency})
	})
}

func (r listReader) load(ctx context.Context, recordKey string) (strategies.Record, error) {
	if r.final != nil && r.final.RecordKey() == recordKey {
		return strategies.Record{Task: r.final}, nil
	}
	return r.loadRecord(ctx, recordKey)
}

// lookUp returns an entry's task, which may be nil unless it is present, and what the entry counts for.
// It removes an entry that is obsolete.
func (r listReader) lookUp(ctx context.Context, entry task.Waiter) (*task.Task, strategies.EntryState, error) {
	found, err := r.load(ctx, entry.RecordKey())
	if err == nil && found == (strategies.Record{}) {
		found, err = r.findQueued(ctx, entry)
	}
	if err != nil {
		return nil, 0, err
	}
	state := strategies.JudgeEntry(entry, found, r.StaleFor, r.Now())
	if state == strategies.Obsolete {
		return nil, state, r.Store.RemoveWaiter(ctx, entry)
	}
	return found.Task, state, nil
}

// findQueued is for an entry without a record. If its intent is still queued, it returns the task that
// this would make.
func (r listReader) findQueued(ctx context.Context, entry task.Waiter) (strategies.Record, error) {
	m, err := r.Backlog.IntentAt(ctx, entry.IntentSeq())
	switch {
	case err != nil:
		return strategies.Record{}, err
	case m != nil && m.Intent != nil:
		return strategies.Record{Task: r.taskOfIntent(m)}, nil
	}
	return r.loadRecord(ctx, entry.RecordKey()) // an intent leaves the queue only after its task is stored
}

func (h *Handler) taskOfIntent(m *task.Message) *task.Task {
	return m.Task(m.Intent.Fingerprint(m.Target), h.Now())
}

// wakeIfReady asks strategies.Next whether a task in a list can go on. Any worker may do this, so the run
// has no profile, makes no request to the target, and saves nothing.
func (h *Handler) wakeIfReady(ctx context.Context, t *task.Task, event strategies.ListRechecked) error {
	w := &work{Handler: h}
	w.plan.Rules = strategies.Rules{StaleFor: h.StaleFor, Retention: h.Retention}
	action, err := (&run{work: w, state: strategies.State{Task: *t}, readOnly: true}).toEnd(ctx, event)
	if err != nil {
		return err
	}
	switch action := action.(type) {
	case strategies.Wake:
		return h.wake(ctx, t, action.Why)
	case strategies.KeepWaiting:
		for _, other := range action.For {
			if err := h.noteIfBlocking(ctx, other); err != nil {
				return err
			}
		}
	}
	return nil
}

// noteIfBlocking has people notified if a task that others wait for is a dead letter.
func (h *Handler) noteIfBlocking(ctx context.Context, t *task.Task) error {
	if t.Status != wire.DeadLetter {
		return nil
	}
	return h.Store.AddWaiter(ctx, t.EntryIn(task.AllBlockingDeadLetters()))
}

// readLine finds the head of a task's line. It takes the task's own entry for present, whatever is stored.
func (h *Handler) readLine(ctx context.Context, t *task.Task) (strategies.LineRead, error) {
	for {
		for entry, err := range h.Store.Waiters(ctx, t.Line) {
			if err != nil || entry.Task == t.ID {
				return strategies.LineRead{Head: t.ID, State: strategies.Present}, err
			}
			_, state, err := listReader{Handler: h}.lookUp(ctx, entry)
			if err != nil || state != strategies.Obsolete {
				return strategies.LineRead{Head: entry.Task, State: state}, err
			}
		}
		// The task has no entry if its operation became ordered after its worker had gone past its intent.
		if err := h.Store.AddWaiter(ctx, t.EntryIn(t.Line)); err != nil {
			return strategies.LineRead{}, err
		}
	}
}
