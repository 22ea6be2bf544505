package handler

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// admission is the work on a delivered intent. It answers the questions of strategies.Admit, and carries out its result.
type admission struct {
	*work
	arrival strategies.Arrival
	stored  strategies.Stored
}

// Intent handles a delivered intent: it makes a task, drives the task that it made earlier, or answers a repeat.
func (h *Handler) Intent(ctx context.Context, m Delivery) (Result, error) {
	in, fault := intent.Parse(m.Data)
	a := &admission{work: &work{Handler: h, delivery: m, self: task.Driver{Seq: m.Seq}}}
	a.arrival = strategies.Arrival{
		Message: task.Message{Agent: m.Agent, Target: m.Target, Seq: m.Seq, StoredAt: m.StoredAt, Intent: in},
		Fault:   fault, Fresh: m.Fresh,
	}
	if fault == nil {
		a.arrival.Fingerprint = in.Fingerprint(m.Target)
		a.bind(m.Agent, in, a.arrival.Fingerprint)
	}
	if a.isForAnother() {
		return a.handBack(), nil
	}
	for {
		result, err := a.admit(ctx)
		if !errors.Is(err, task.ErrConflict) {
			return result, err
		}
		// The key's record has changed, so what was found out about it counts no more.
		a.stored = strategies.Stored{Answered: a.stored.Answered}
		if err := a.loadKey(ctx); err != nil {
			return Result{}, err
		}
	}
}

// admit answers questions until Admit says what the intent is, and then acts on that.
func (a *admission) admit(ctx context.Context) (Result, error) {
	m, stored := a.arrival, &a.stored
	for {
		var err error
		switch step := strategies.Admit(m, *stored, a.plan, a.Now()).(type) {
		case strategies.FindAnswer:
			var answer *wire.Verdict
			answer, err = a.Outbox.Latest(ctx, m.Agent, m.Target, task.MessageID(m.Agent, m.Seq, m.StoredAt))
			stored.Answered = new(answer != nil)
		case strategies.LoadKey:
			err = a.loadKey(ctx)
		case strategies.Prepare:
			a.prepare(ctx)
		case strategies.FindMessage:
			stored.Held = new(bool)
			*stored.Held, err = a.Outbox.Holds(ctx, step.Message)
		case strategies.FindEarlier:
			stored.Overtaken = new(bool)
			*stored.Overtaken, err = a.Backlog.QueuedBefore(ctx, m.Owner(), m.Target, m.Intent.Key, m.Seq)
		case strategies.FindVerdict:
			var last *wire.Verdict
			last, err = a.Outbox.Latest(ctx, m.Agent, m.Target, step.Task)
			stored.Verdict = cmp.Or(last, &wire.Verdict{})
		default:
			return a.carryOut(ctx, step)
		}
		if err != nil {
			return Result{}, err
		}
	}
}

func (a *admission) loadKey(ctx context.Context) (err error) {
	a.stored.Key, err = strategies.KeyStateOf(a.Store.Load(ctx, a.arrival.RecordKey()))
	return err
}

func (a *admission) carryOut(ctx context.Context, outcome strategies.Admission) (Result, error) {
	ack := Result{Disposition: Ack}
	switch outcome := outcome.(type) {
	case strategies.Drive:
		if outcome.Task.KVRevision == 0 {
			outcome.Task.Trace = a.delivery.Trace
		}
		return a.drive(ctx, outcome.Task)
	case strategies.TryAgain:
		// Once its record is gone, nothing could make up for a worker that died before it had announced the old task.
		if err := a.announce(ctx, outcome.Old); err != nil {
			return Result{}, err
		}
		return a.drive(ctx, outcome.Task)
	case strategies.Amend:
		return Result{}, a.amend(ctx, outcome)
	case strategies.Repeat:
		return ack, a.answerRepeat(ctx, outcome)
	case strategies.KeyReused:
		return ack, a.publish(ctx, outcome.Verdict)
	case strategies.Invalid:
		return ack, a.rejectInvalid(ctx, outcome.Verdict)
	case strategies.Misaddressed:
		a.Log.Warn().Str("task", outcome.Verdict.Task).Msg("an intent goes to the dead letters: " + outcome.Verdict.Problem.Detail)
		return ack, a.Outbox.Enqueue(ctx, outcome.Verdict, a.delivery.Data)
	case strategies.Damaged:
		a.Log.Error().Err(a.stored.Key.Unreadable).Str("task", outcome.Verdict.Task).Msg("a task's record cannot be read")
		return a.waitForRepair(), a.tellPeople(ctx, outcome.Verdict)
	case strategies.AwaitRepair:
		a.Log.Warn().Err(a.stored.Key.Unreadable).Uint64("seq", a.delivery.Seq).Msg("an intent waits until its key's record can be read")
		return a.waitForRepair(), nil
	case strategies.ComeBack:
		return Result{Disposition: Defer, At: outcome.At}, nil
	case strategies.Ignore:
		return ack, a.releaseDependents(ctx) // the worker that answered may have died before it did this
	}
	return Result{}, fmt.Errorf("cannot carry out the admission %T", outcome)
}

// amend saves the task. If that works it returns task.ErrConflict, so that the intent is admitted again.
func (a *admission) amend(ctx context.Context, amendment strategies.Amend) error {
	if amendment.Err != nil {
		return amendment.Err
	}
	if err := a.save(ctx, amendment.Task); err != nil {
		return err
	}
	return task.ErrConflict
}

// tellPeople keeps the intent's bytes for a person to read, and then publishes the verdict.
func (a *admission) tellPeople(ctx context.Context, v wire.Verdict) error {
	if err := a.Outbox.Enqueue(ctx, v, a.delivery.Data); err != nil {
		return err
	}
	return a.publish(ctx, v)
}

func (a *admission) rejectInvalid(ctx context.Context, v wire.Verdict) error {
	if err := a.tellPeople(ctx, v); err != nil {
		return err
	}
	return a.releaseDependents(ctx)
}

// releaseDependents is for the tasks that may have been waiting for this intent to get a task.
func (a *admission) releaseDependents(ctx context.Context) error {
	return a.Recheck(ctx, task.DependentsOf(a.arrival.RecordKey()))
}

func (a *admission) answerRepeat(ctx context.Context, repeat strategies.Repeat) error {
	t := repeat.Task
	if repeat.NeedsDriver {
		if err := a.wake(ctx, t, "no message was driving the task"); err != nil {
			return err
		}
	}
	if t.Suspended() {
		if err := a.joinWaitLists(ctx, t); err != nil {
			return err
		}
	}
	if t.WaitList.Kind == task.Line {
		// The record keeps the first head that the task met, and the line may have moved on since.
		line, err := a.readLine(ctx, t)
		if err != nil {
			return err
		}
		if line.Head != t.ID {
			t.WaitFor(line.Head)
		}
	}
	v := t.Verdict()
	v.Repeat, v.IntentSeq = true, a.delivery.Seq
	return a.publish(ctx, v)
}
