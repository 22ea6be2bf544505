// Package recovery puts tasks back into a store that no worker is using. A restore and a repair both go
// through it, and differ only in where they find what is left of each task.
//
// What a task comes back as is for task.Recover to say. This package stores that, and gives the task what
// workers count on: a message that drives it, its lock, its place in its line, and its entry in the queues.
package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Store is where the tasks go. What is put need not be stored before Flush returns.
type Store interface {
	// PutTask stores a task in place of any record under its key.
	PutTask(ctx context.Context, t *task.Task) error
	PutDecision(ctx context.Context, d task.Decision) error
	Flush(ctx context.Context) error

	Load(ctx context.Context, recordKey string) (*task.Task, error)
	LoadLock(ctx context.Context, name string) (task.Lock, error)
	SaveLock(ctx context.Context, name string, l *task.Lock) error
	AddWaiter(ctx context.Context, w task.Waiter) error
	RemoveWaiter(ctx context.Context, w task.Waiter) error
	SetTimer(ctx context.Context, t task.Timer) error
	Publish(ctx context.Context, v wire.Verdict) error
	Enqueue(ctx context.Context, v wire.Verdict, rawIntent []byte) error
	Dequeue(ctx context.Context, v wire.Verdict) error
}

// Recovery is one restore or repair. Call BringBack or Leave for each unfinished task, and then Finish.
type Recovery struct {
	Store Store
	// ResourceKey works out the resource key of a task's intent, given with the values of its "from". It is empty if that fails.
	ResourceKey func(t *task.Task, filled *intent.Intent) string
	Now         time.Time
	// Note goes into the evidence of each task that is handed back to the workers.
	Note string

	// InDoubt counts the tasks that were handed back with a presumed send.
	InDoubt int

	ordered []orderedTask
	// byContent holds, by the name of their duplicate list, the record keys of the tasks that may have passed
	// duplicate_window since their records were stored.
	byContent map[string][]string
}

// orderedTask is an unfinished task of an ordered operation.
type orderedTask struct {
	recordKey string
	// position is zero if the task had got to the head of its line, and otherwise the sequence of its intent.
	position uint64
}

// BringBack stores the task that follows from the remains, and returns it.
func (r *Recovery) BringBack(ctx context.Context, from task.Remains) (*task.Task, error) {
	t := new(task.Recover(from, r.Now))
	if t.Status.Final() {
		return t, r.Store.PutTask(ctx, t)
	}
	r.noteOrder(t, from.Operation)
	if from.Record == nil {
		return t, r.putInReview(ctx, t, from.Verdict.Status)
	}
	if from.Operation.HasDuplicateWindow && !t.Distinct && !t.Intent.AllowDuplicate {
		r.noteContent(t)
	}
	return t, r.handToWorkers(ctx, t)
}

// Leave is for a task whose record stays as it is. Its line is rebuilt all the same, and must include it.
func (r *Recovery) Leave(t *task.Task, op task.Operation) { r.noteOrder(t, op) }

func (r *Recovery) handToWorkers(ctx context.Context, t *task.Task) error {
	if t.LastSend().Unaccounted() {
		r.InDoubt++
	}
	if err := r.Store.PutTask(ctx, t); err != nil {
		return err
	}
	return r.Store.PutDecision(ctx, task.Decision{
		Format: task.Format, ID: fmt.Sprintf("restore-%s-%d", t.ID, t.Revision), Task: t.ID, Target: t.Target, Revision: t.Revision,
		Action: task.Wake, By: "writeproof", Note: r.Note,
	})
}

// putInReview stores the record last, so that a repair that is cut short finds it lost again.
func (r *Recovery) putInReview(ctx context.Context, t *task.Task, was wire.Status) error {
	v := t.Verdict()
	for _, step := range []func() error{
		func() error { return r.takeLock(ctx, t, was) },
		func() error { return r.Store.SetTimer(ctx, task.Timer{Task: t.ID, Target: t.Target, At: r.Now}) }, // for its rechecks
		func() error { return r.Store.Enqueue(ctx, v, nil) },
		func() error { return r.Store.Publish(ctx, v) },
		func() error { return r.Store.PutTask(ctx, t) },
		func() error { return r.Store.Flush(ctx) },
		func() error { return r.Store.Dequeue(ctx, v) }, // its dead letter, which may have held the only copy of its intent
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// takeLock makes a rebuilt task hold its resource again. If several want one lock, a task that was in review
// before comes first, since its write is the likeliest to exist.
func (r *Recovery) takeLock(ctx context.Context, t *task.Task, was wire.Status) error {
	if t.Lock == "" {
		return nil
	}
	lock, err := r.Store.LoadLock(ctx, t.Lock)
	switch {
	case task.Unreadable(err):
		return nil // it stops every task of the resource as it is
	case err != nil:
		return err
	case lock.Task != "" && lock.Task != t.ID && was != wire.NeedsReview:
		return nil
	}
	lock.Task, lock.Wakes, lock.Record = t.ID, t.Wakes, 0
	return r.Store.SaveLock(ctx, t.Lock, &lock)
}

func (r *Recovery) noteOrder(t *task.Task, op task.Operation) {
	if !t.InLine() && !op.Ordered {
		return
	}
	ordered := orderedTask{recordKey: t.RecordKey()}
	if !t.InLine() || t.AwaitsTurn() {
		ordered.position = t.IntentSeq
	}
	r.ordered = append(r.ordered, ordered)
}

func (r *Recovery) noteContent(t *task.Task) {
	if r.byContent == nil {
		r.byContent = map[string][]string{}
	}
	name := t.DuplicateListName()
	r.byContent[name] = append(r.byContent[name], t.RecordKey())
}

// Finish does what needs all the tasks. Workers take them up in any order, so none may start before it.
func (r *Recovery) Finish(ctx context.Context) error {
	if err := r.Store.Flush(ctx); err != nil {
		return err
	}
	if err := r.rebuildLines(ctx); err != nil {
		return err
	}
	if err := r.voidGroundsOfDuplicates(ctx); err != nil {
		return err
	}
	return r.Store.Flush(ctx)
}

func (r *Recovery) rebuildLines(ctx context.Context) error {
	slices.SortStableFunc(r.ordered, func(a, b orderedTask) int { return cmp.Compare(a.position, b.position) })
	for _, ordered := range r.ordered {
		entries, err := r.entriesOf(ctx, ordered.recordKey)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			// An entry that has survived would keep its position, ahead of an earlier task's that has not.
			if err := r.Store.RemoveWaiter(ctx, entry); err != nil {
				return err
			}
			if err := r.Store.AddWaiter(ctx, entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// entriesOf returns the entries that give an ordered task its place. One whose dependencies are all
// confirmed belongs in its line, even if it has not seen that yet.
func (r *Recovery) entriesOf(ctx context.Context, recordKey string) ([]task.Waiter, error) {
	t, err := r.Store.Load(ctx, recordKey)
	if err != nil {
		return nil, err
	}
	found := map[string]strategies.DependencyState{}
	for _, key := range t.OpenDependencies() {
		dependency, err := r.Store.Load(ctx, t.Owner().RecordKey(key))
		if err != nil && !errors.Is(err, task.ErrMissing) && !task.Unreadable(err) {
			return nil, err
		}
		found[key] = strategies.DependencyState{Record: strategies.Record{Task: dependency}}
	}
	resourceKey := ""
	if filled := strategies.WithValues(*t, found); filled != nil {
		resourceKey = r.ResourceKey(t, filled)
	}
	return t.OrderEntries(resourceKey), nil
}

// voidGroundsOfDuplicates is for tasks with one content, of which the lost system would have let one
// pass. Nobody knows which. Another could pass now, and its own guarantees say nothing about that one's write.
func (r *Recovery) voidGroundsOfDuplicates(ctx context.Context) error {
	for _, recordKeys := range r.byContent {
		if len(recordKeys) == 1 {
			continue
		}
		for _, recordKey := range recordKeys {
			t, err := r.Store.Load(ctx, recordKey)
			if err != nil {
				return err
			}
			t.VoidGrounds()
			if err := r.Store.PutTask(ctx, t); err != nil {
				return err
			}
		}
	}
	return nil
}
