package handler

import (
	"context"
	"errors"
	"fmt"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

// carryOutStart is carryOut for the actions that come before a task starts.
func (r *run) carryOutStart(ctx context.Context, action strategies.Action) (strategies.Event, error) {
	t := &r.state.Task
	switch action := action.(type) {
	case strategies.FindOperation:
		if r.RunsElsewhere == nil {
			return strategies.OperationFound{}, nil
		}
		elsewhere, err := r.RunsElsewhere(ctx, t.Target, t.Intent.Operation)
		return strategies.OperationFound{OnOtherWorker: elsewhere}, err
	case strategies.Charge:
		granted, err := r.Policy.Charge(ctx, t)
		return strategies.Charged{Granted: granted}, err
	case strategies.AskCaller:
		waits, err := r.CallerWaits(ctx, t)
		return strategies.CallerAsked{Waits: waits}, err
	case strategies.FillLines:
		return strategies.LinesFilled{}, r.fillLines(ctx, t)
	case strategies.LoadDependencies:
		found, err := r.loadDependencies(ctx, t)
		return strategies.DependenciesLoaded{Found: found}, err
	case strategies.ReserveRoom:
		return strategies.RoomReserved{Room: r.Store.ReserveRoom(action.Bytes)}, nil
	case strategies.Bind:
		r.bindTask(t)
		return strategies.Bound{}, nil
	case strategies.LoadDuplicates:
		return r.loadDuplicates(ctx)
	case strategies.SaveDuplicates:
		err := r.Store.SaveDuplicates(ctx, t.DuplicateListName(), action.List)
		if errors.Is(err, task.ErrConflict) {
			return strategies.DuplicatesSaved{}, nil
		}
		return strategies.DuplicatesSaved{Won: true}, err
	case strategies.JoinLine:
		return strategies.LinesFilled{}, r.joinLine(ctx, t)
	case strategies.ReadLine:
		return r.readLine(ctx, t)
	case strategies.TakeSlot:
		return r.takeSlot(), nil
	case strategies.Prepare:
		r.prepare(ctx)
		return strategies.Bound{}, nil
	}
	return nil, fmt.Errorf("cannot carry out the action %T", action)
}

func (r *run) takeSlot() strategies.Event {
	if retryAt, ok := r.delivery.Enter(r.state.Task.Agent); !ok {
		return strategies.NoSlot{Until: retryAt}
	}
	r.ran = true
	if !r.Offline {
		r.openPermit()
	}
	return strategies.SlotTaken{Held: r.held()}
}

func (r *run) loadDuplicates(ctx context.Context) (strategies.Event, error) {
	t := &r.state.Task
	if t.KVRevision == 0 {
		if err := r.save(ctx); err != nil {
			return nil, err
		}
	}
	list, err := r.Store.LoadDuplicates(ctx, t.DuplicateListName())
	if task.Unreadable(err) {
		return strategies.DuplicatesLoaded{List: list, Unreadable: err}, nil
	}
	if err != nil {
		return nil, err
	}
	loaded := strategies.DuplicatesLoaded{List: list, Records: map[string]*task.Task{}}
	for _, entry := range list.Tasks {
		if !entry.Within(r.plan.DuplicateWindow, t.DuplicateEntry()) {
			continue
		}
		recordKey, _ := task.RecordKeyOf(entry.Task)
		found, err := r.loadRecord(ctx, recordKey)
		if err != nil {
			return nil, err
		}
		if found.Task != nil {
			loaded.Records[found.Task.ID] = found.Task
		}
	}
	return loaded, nil
}

// loadDependencies reads the state of each dependency that the task has not seen confirmed.
func (h *Handler) loadDependencies(ctx context.Context, t *task.Task) (map[string]strategies.DependencyState, error) {
	all := map[string]strategies.DependencyState{}
	for _, key := range t.OpenDependencies() {
		found, err := h.loadRecord(ctx, t.Owner().RecordKey(key))
		state := strategies.DependencyState{Record: found}
		if err == nil && !found.Unreadable && !found.Cancelled && !t.KnowsOrderOf(key, found.Task) {
			state, err = h.findStoredEarlier(ctx, t, key)
		}
		if err != nil {
			return nil, err
		}
		all[key] = state
	}
	return all, nil
}

// findStoredEarlier reads the queue first, because an intent leaves it only after its task, or its
// answer as a repeat, is stored.
func (h *Handler) findStoredEarlier(ctx context.Context, t *task.Task, key string) (state strategies.DependencyState, err error) {
	state.StoredEarlier, err = h.Backlog.QueuedBefore(ctx, t.Owner(), "*", key, t.IntentSeq)
	if err != nil {
		return state, err
	}
	state.Record, err = h.loadRecord(ctx, t.Owner().RecordKey(key))
	if err == nil && !state.StoredEarlier && state.Task != nil && state.Task.IntentSeq > t.IntentSeq {
		state.StoredEarlier, err = h.Backlog.RepeatedBefore(ctx, state.Task, t.IntentSeq)
	}
	return state, err
}
