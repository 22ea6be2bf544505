package handler

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/writeproof/writeproof/internal/task"
)

// This file gives their places to the tasks that left the queue while their operation was unknown (see order.go).

// noteIfUnbound lists a task that waits for a dependency without its operation, so that findUnplaced finds it.
func (w *work) noteIfUnbound(ctx context.Context, t *task.Task) error {
	if t.WaitList.Kind != task.Dependents {
		return nil
	}
	w.bindTask(t)
	if !w.plan.LacksOperation() {
		return nil
	}
	return w.Store.AddWaiter(ctx, t.EntryIn(task.UnboundDependentsOf(t.Target)))
}

// findUnplaced adds the dead letters that have come since the last call. It reads the unbound dependents
// once for each profile, since no task joins them whose operation that profile has.
func (h *Handler) findUnplaced(ctx context.Context, target string) error {
	o := h.Order
	ids, position, err := h.Backlog.UnboundDeadLetters(ctx, target, o.lettersRead)
	if err != nil {
		return err
	}
	if !o.dependentsRead {
		for entry, err := range h.Store.Waiters(ctx, task.UnboundDependentsOf(target)) {
			if err != nil {
				return err
			}
			ids = append(ids, entry.Task)
		}
	}
	o.lettersRead, o.dependentsRead = position, true
	if len(ids) > 0 {
		o.unplaced = append(o.unplaced, ids...)
		slices.SortFunc(o.unplaced, func(a, b string) int { return cmp.Compare(task.IntentSeqOf(a), task.IntentSeqOf(b)) })
	}
	return nil
}

// placeUnbound places the unbound tasks whose intents have sequences up to this one. It must come after the
// queue has been read that far, because an intent leaves the queue only once its task is listed.
func (h *Handler) placeUnbound(ctx context.Context, target string, upTo, arrived uint64) error {
	if err := h.findUnplaced(ctx, target); err != nil {
		return err
	}
	o := h.Order
	for len(o.unplaced) > 0 && task.IntentSeqOf(o.unplaced[0]) <= upTo {
		err := h.placeUnboundTask(ctx, o.unplaced[0], arrived)
		switch {
		case errors.Is(err, task.ErrConflict):
		case err != nil:
			return err
		default:
			o.unplaced = o.unplaced[1:]
		}
	}
	return nil
}

func (h *Handler) placeUnboundTask(ctx context.Context, id string, arrived uint64) error {
	recordKey, _ := task.RecordKeyOf(id)
	found, err := h.loadRecord(ctx, recordKey)
	t := found.Task
	if err != nil || t == nil || t.ID != id || !t.MayJoinLine() || !h.Order.applies(t.Intent.Operation) {
		return err
	}
	if t.Status.Active() && t.AwaitsDependencies() {
		return h.placeIntent(ctx, t, arrived)
	}
	line, err := h.lineOf(ctx, t, nil)
	if err != nil || line.IsZero() {
		return err
	}
	if err := h.Store.AddWaiter(ctx, t.EntryIn(line)); err != nil {
		return err
	}
	if !t.Parked() {
		return nil // it is running, and finds its line by itself
	}
	// The record must name the line, or discarding the task would wake nobody. It keeps its revision: no
	// verdict shows the line, and a new revision would outdate a replay that somebody has asked for.
	t.JoinLine(line)
	return h.Store.Save(ctx, t)
}
