package handler

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

// An ordered task that waits for a dependency is among that key's ordered dependents. Its place in its
// line is due from the moment that its dependencies are confirmed, but it is woken a little later, and in
// any order. So whoever is about to join a line first promotes the tasks that should be there already.

var errStaleRead = errors.New("a server that is behind has answered a read")

// joinLine appends a task whose dependencies have just been confirmed, or that has been replayed.
func (h *Handler) joinLine(ctx context.Context, t *task.Task) error {
	// The order does not need the mutex. It keeps many tasks from all promoting the same ones.
	h.Order.mu.Lock()
	defer h.Order.mu.Unlock()
	return h.appendToLine(ctx, t, t.Line)
}

// appendToLine appends a task whose dependencies are confirmed, after those of their ordered dependents
// that were stored before it.
func (h *Handler) appendToLine(ctx context.Context, t *task.Task, line task.List) error {
	confirmed := t.Intent.Dependencies()
	for _, key := range confirmed {
		if err := h.promote(ctx, t.OrderedDependentsOf(key), t.IntentSeq, confirmed); err != nil {
			return err
		}
	}
	return h.Store.AddWaiter(ctx, t.EntryIn(line))
}

// promoteReleased promotes the ordered dependents of every key that is confirmed by now. Otherwise an
// intent that an agent sent on seeing that verdict could overtake them.
func (h *Handler) promoteReleased(ctx context.Context, target string) error {
	var mu sync.Mutex
	var ended []*task.Task
	err := h.Store.EachWaiter(ctx, task.KeysAwaitedBy(target), func(entry task.Waiter) error {
		found, err := h.loadRecord(ctx, entry.RecordKey())
		if found.Task != nil && found.Task.Status.Final() {
			mu.Lock()
			defer mu.Unlock()
			ended = append(ended, found.Task)
		}
		return err
	})
	if err != nil {
		return err
	}
	slices.SortFunc(ended, func(a, b *task.Task) int { return cmp.Compare(a.KVRevision, b.KVRevision) })
	for _, dependency := range ended {
		if dependency.Status == wire.Confirmed {
			dependents := task.OrderedDependentsOf(target, dependency.RecordKey())
			if err := h.promote(ctx, dependents, math.MaxUint64, []string{dependency.Intent.Key}); err != nil {
				return err
			}
		}
		if err := h.Store.RemoveWaiter(ctx, task.AwaitedKey(target, dependency.RecordKey())); err != nil {
			return err
		}
	}
	return nil
}

// promote moves a confirmed key's ordered dependents to their lines, up to the one with an intent's
// sequence. One that waits for another key is only removed, since it is in that key's list too.
func (h *Handler) promote(ctx context.Context, dependents task.List, upTo uint64, confirmed []string) error {
	for entry, err := range h.Store.Waiters(ctx, dependents) {
		if err != nil || entry.IntentSeq() > upTo {
			return err
		}
		t, state, err := listReader{Handler: h}.lookUp(ctx, entry)
		switch {
		case err != nil:
			return err
		case state == strategies.Obsolete:
			continue
		case state == strategies.Absent:
			return errStaleRead
		case state == strategies.Present: // even a dead letter, which the tasks behind it must wait for
			if err := h.appendIfReady(ctx, t, confirmed); err != nil {
				return err
			}
		}
		if err := h.Store.RemoveWaiter(ctx, entry); err != nil {
			return err
		}
	}
	return nil
}

func (h *Handler) appendIfReady(ctx context.Context, t *task.Task, confirmed []string) error {
	line, err := h.lineOf(ctx, t, confirmed)
	if err != nil || line.IsZero() {
		return err
	}
	return h.Store.AddWaiter(ctx, t.EntryIn(line))
}

// lineOf is zero for a task that cannot join a line now: it is invalid, or waits for a dependency.
// The caller may know of dependencies that are confirmed. A read that says otherwise is stale, and an error.
func (h *Handler) lineOf(ctx context.Context, t *task.Task, confirmed []string) (task.List, error) {
	found, err := h.loadDependencies(ctx, t)
	if err != nil {
		return task.List{}, err
	}
	for _, key := range confirmed {
		state, open := found[key]
		if open && !state.Unreadable && (state.Task == nil || !state.Task.Status.Final()) {
			return task.List{}, errStaleRead
		}
	}
	filled := strategies.WithValues(*t, found)
	if filled == nil {
		return task.List{}, nil
	}
	op := h.Bind(t.Agent, t.Target, filled, t.Fingerprint).Operation
	if op == nil || op.Plan().ResourceKey == "" {
		return task.List{}, nil
	}
	return task.LineOf(t.Target, op.Plan().ResourceKey), nil
}

// noteAwaitedKeys tells later catch-ups which keys to look at for this task.
func (h *Handler) noteAwaitedKeys(ctx context.Context, t *task.Task) error {
	for _, key := range t.OpenDependencies() {
		if err := h.Store.AddWaiter(ctx, task.AwaitedKey(t.Target, t.Owner().RecordKey(key))); err != nil {
			return err
		}
	}
	return nil
}

// dropIfNotAwaited removes an awaited key that has no ordered dependents left. That of an unfinished task
// stays, since another dependent could be counting on the entry at this very moment.
func (h *Handler) dropIfNotAwaited(ctx context.Context, entry task.Waiter) error {
	if entry.Target == "" {
		return nil // the entry is damaged, so only a catch-up can tell whose it is
	}
	found, err := h.loadRecord(ctx, entry.RecordKey())
	if err != nil || found.Unreadable || found.Task != nil && !found.Task.Status.Final() {
		return err
	}
	for _, err := range h.Store.Waiters(ctx, task.OrderedDependentsOf(entry.Target, entry.RecordKey())) {
		return err // the list has an entry, or cannot be read
	}
	return h.Store.RemoveWaiter(ctx, entry)
}
