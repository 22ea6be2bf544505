package handler

import (
	"context"
	"errors"
	"fmt"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

// Decision handles a delivered decision: it applies it once, and then drives the task that it woke.
// Whoever decided reads the outcome from the task's record.
func (h *Handler) Decision(ctx context.Context, m Delivery) (Result, error) {
	var decision task.Decision
	err := task.Unmarshal(m.Data, m.Seq, &decision, &decision.Format)
	recordKey, ok := task.RecordKeyOf(decision.Task)
	switch {
	case errors.Is(err, task.ErrNewerFormat):
		return h.waitForRepair(), nil
	case err != nil || !ok:
		return h.refuse(decision, errors.Join(errors.New("it is not a decision about a task"), err))
	}

	w := &work{Handler: h, delivery: m, self: task.Driver{Decision: true, Seq: m.Seq}}
	for {
		age := h.Now().Sub(m.StoredAt)
		t, err := h.Store.Load(ctx, recordKey)
		if damage, ok := errors.AsType[*task.DamagedError](err); ok && decision.Action == task.Abandon && decision.Salvage != nil {
			t, err = new(task.Recover(decision.Salvage.Remains(damage), h.Now())), nil
		} else if ok && decision.Action == task.TimerFired {
			return h.refuse(decision, err)
		}
		behind := errors.Is(err, task.ErrMissing) || err == nil && t.ID == decision.Task && t.Revision < decision.Revision
		switch {
		case behind && h.StaleFor > 0 && age < h.StaleFor:
			return Result{Disposition: Defer, At: h.Now().Add(strategies.StaleReadPoll)}, nil
		case errors.Is(err, task.ErrMissing):
			return h.refuse(decision, err)
		case task.Unreadable(err):
			h.Log.Error().Err(err).Str("task", decision.Task).Msg("a decision waits for its task's record")
			return h.waitForRepair(), nil
		case err != nil:
			return Result{}, err
		case t.Target != m.Target:
			return h.refuse(decision, errors.New("it came on the subject of another target"))
		}
		if t.Intent.Call != nil && t.Intent.Call.Session != "" {
			w.bindTask(t)
		}
		if w.isForAnother() {
			return w.handBack(), nil
		}
		if result, err := w.decide(ctx, t, decision); !errors.Is(err, task.ErrConflict) {
			return result, err
		}
	}
}

func (w *work) decide(ctx context.Context, t *task.Task, decision task.Decision) (Result, error) {
	switch {
	case decision.Action == task.TimerFired && t.ID == decision.Task:
		return Result{Disposition: Ack}, w.onTimer(ctx, t)
	case t.Applied(decision.ID) || t.Driver == w.self:
		return w.drive(ctx, t)
	}
	if refusal := t.Refuses(decision); refusal != nil {
		return w.refuse(decision, refusal)
	}
	action, err := w.apply(ctx, t, decision)
	if wait, waits := action.(strategies.WaitUntil); waits || err != nil {
		return Result{Disposition: Defer, At: wait.At}, err
	}
	if decision.Action.ByPerson() {
		w.Log.Info().Str("task", t.ID).Str("action", string(decision.Action)).Str("by", decision.By).Msg("decision applied")
	}
	return w.drive(ctx, t)
}

// apply carries out a decision that the task does not refuse. Only a cancellation has an action, since it
// may have to look at the target first.
func (w *work) apply(ctx context.Context, t *task.Task, decision task.Decision) (strategies.Action, error) {
	if decision.Action == task.Cancel {
		return w.execute(ctx, t, strategies.CancelRequested{Decision: decision, Seq: w.self.Seq})
	}
	if err := t.Apply(decision, w.self.Seq, w.Now()); err != nil {
		return nil, err
	}
	return nil, w.save(ctx, t)
}

func (h *Handler) refuse(decision task.Decision, why error) (Result, error) {
	if decision.Action.ByPerson() && !decision.CallerLeft {
		h.Log.Warn().Err(why).Str("task", decision.Task).Str("action", string(decision.Action)).Msg("decision refused")
	}
	return Result{Disposition: Ack}, nil
}

// wake stores a decision that gives the task a driver. If several workers do, one wins.
func (h *Handler) wake(ctx context.Context, t *task.Task, why string) error {
	return h.Outbox.Decide(ctx, task.Decision{
		Format: task.Format, ID: fmt.Sprintf("wake-%s-%d", t.ID, t.Revision),
		Task: t.ID, Target: t.Target, Revision: t.Revision, Action: task.Wake, By: "writeproof", Note: why,
	})
}
