package handler

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// work is the handling of one delivered message.
type work struct {
	*Handler
	delivery Delivery
	self     task.Driver

	// binding and plan are zero until the intent is bound.
	binding Binding
	plan    strategies.Plan
	// ran is true once the task has been started. Coming back after that means that another worker changed it meanwhile.
	ran bool
}

// bind joins an intent to the profile. A message keeps its first operation, even if a reload comes meanwhile.
func (w *work) bind(agent string, in *intent.Intent, fingerprint string) {
	if w.binding.Operation == nil && (w.binding.Unbound == nil || w.plan.Unfilled) {
		w.use(w.Bind(agent, w.delivery.Target, in, fingerprint))
	}
	w.plan.Unfilled = in.Unfilled() && w.binding.Operation == nil
	w.plan.Rules = w.rules(agent, w.delivery.Target, in.Operation)
}

// bindTask binds a task's own intent.
func (w *work) bindTask(t *task.Task) {
	if t.BodyLost {
		w.use(Binding{Unbound: &Unbound{Reason: wire.InvalidIntent, Cause: "the intent's body was lost with the task's record"}})
	}
	w.bind(t.Agent, t.Intent, t.Fingerprint)
}

// use makes the plan follow from a binding.
func (w *work) use(binding Binding) {
	plan := strategies.Plan{Unbound: binding.Unbound}
	if binding.Operation != nil {
		plan = binding.Operation.Plan()
		plan.NeedsPrepare = binding.Prepare != nil && !w.Offline
	}
	plan.Rules = w.plan.Rules
	w.binding, w.plan = binding, plan
}

func (w *work) prepare(ctx context.Context) {
	if unbound := w.binding.Prepare(ctx); unbound != nil {
		w.use(Binding{Unbound: unbound})
	}
	w.plan.NeedsPrepare = false
}

// drive runs the task if this message is its driver, and announces it once it is finished or parked.
// After task.ErrConflict the caller loads the task and calls it again.
func (w *work) drive(ctx context.Context, t *task.Task) (_ Result, err error) {
	ctx, done := w.Follow(ctx, t)
	defer func() { done(err) }()
	if t.Status.Active() && !t.Suspended() {
		switch {
		case t.Driver != w.self:
			return Result{Disposition: Ack}, nil
		case w.ran && t.InFlight(w.Now()):
			return Result{Disposition: Leave}, nil
		}
		action, err := w.start(ctx, t)
		if err != nil {
			return Result{}, err
		}
		switch action := action.(type) {
		case strategies.WaitUntil:
			return Result{Disposition: Defer, At: action.At}, nil
		case strategies.ComeBack:
			return Result{Disposition: Defer, At: action.At}, nil
		}
	}
	if t.Suspended() {
		if err := w.noteIfUnbound(ctx, t); err != nil {
			return Result{}, err
		}
		return Result{Disposition: Ack}, w.joinWaitLists(ctx, t)
	}
	return Result{Disposition: Ack}, w.announce(ctx, t)
}

// start runs an active task as far as it can go.
func (w *work) start(ctx context.Context, t *task.Task) (strategies.Action, error) {
	// A replayed task that has yet to get its place in a line stays among the dead letters for this run,
	// because that is where the tasks behind it look for it.
	w.bindTask(t)
	unplaced := t.MayJoinLine() && (w.plan.Ordered || w.plan.LacksOperation())
	if !unplaced {
		if err := w.dequeueOlder(ctx, t); err != nil {
			return nil, err
		}
	}
	earlierLock := t.Lock
	action, err := w.execute(ctx, t, strategies.Started{Offline: w.Offline})
	if err == nil && unplaced && t.InLine() && t.Status.Active() {
		err = w.dequeueOlder(ctx, t)
	}
	if err == nil && earlierLock != "" && earlierLock != t.Lock {
		// Its resource_key has changed, and the others that wait for the old lock count on it for their wake-up.
		err = w.Recheck(ctx, task.WaitersForLock(earlierLock))
	}
	return action, err
}

// announce makes the queues and the verdict stream say what the record of a finished or parked task says,
// and wakes whoever waits for it. The queues come first, so that whoever acts on the verdict finds them
// ready. A new entry goes in before an old one goes out, because this worker may be the only one that
// knows of the change, and may crash between the two.
func (w *work) announce(ctx context.Context, t *task.Task) error {
	v := t.Verdict()
	if t.Parked() {
		if err := w.enqueue(ctx, t, v); err != nil {
			return err
		}
	}
	if err := w.dequeueOlder(ctx, t); err != nil {
		return err
	}
	if err := w.publish(ctx, v); err != nil {
		return err
	}
	if err := w.releaseWaiters(ctx, t); err != nil {
		return err
	}
	switch {
	case t.LateResponse:
		return w.wake(ctx, t, "an answer came late")
	case t.Status.Final() && t.MayHaveTimer():
		return w.Store.ClearTimer(ctx, t.ID)
	}
	return nil
}

// enqueue puts a parked task before people, and sets its timer.
func (w *work) enqueue(ctx context.Context, t *task.Task, v wire.Verdict) error {
	if err := w.setNextTimer(ctx, t); err != nil {
		return err
	}
	v.Revision = t.QueueRevision()
	if err := w.Outbox.Enqueue(ctx, v, t.Intent.Raw); err != nil {
		return err
	}
	// If this worker was slow, a person may have dealt with the task already, and the entry is out of date.
	newer, err := w.Store.Load(ctx, t.RecordKey())
	if err != nil || newer.ID != t.ID || newer.Wakes <= t.Wakes || newer.QueueRevision() == v.Revision {
		return nil //nolint:nilerr // the queues are only an index, and readers check each entry against its record
	}
	if newer.Status.Active() && newer.MayJoinLine() && w.plan.LacksOperation() {
		return nil // it stays listed until it has its place, as start explains
	}
	v.Revision++
	if err := w.Outbox.Dequeue(ctx, v); err != nil || !newer.Parked() {
		return err
	}
	return w.setNextTimer(ctx, newer)
}

// dequeueOlder removes the entries of the task's earlier waits for a person.
func (w *work) dequeueOlder(ctx context.Context, t *task.Task) error {
	if t.Wakes == 0 {
		return nil
	}
	v := t.Verdict()
	if current := t.QueueRevision(); current > 0 {
		v.Revision = current
	}
	return w.Outbox.Dequeue(ctx, v)
}

func (h *Handler) publish(ctx context.Context, v wire.Verdict) error {
	if err := h.Outbox.Publish(ctx, v); err != nil {
		return err
	}
	level := zerolog.InfoLevel
	switch {
	case v.Repeat && v.Reason != wire.KeyReused:
		level = zerolog.DebugLevel
	case v.Status == wire.NeedsReview || v.Status == wire.DeadLetter:
		level = zerolog.WarnLevel
	}
	// The summary stays out, since it can quote the intent or the target's response.
	h.Log.WithLevel(level).Str("task", v.Task).Str("agent", v.Agent).Str("target", v.Target).
		Str("status", string(v.Status)).Str("reason", string(v.Reason)).Int("sends", v.Sends).Msg("verdict")
	return nil
}
