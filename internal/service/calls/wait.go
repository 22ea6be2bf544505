package calls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	// longestPause is the longest that a wait goes without reading the task. A verdict ends a pause early, but may be lost.
	longestPause = time.Second
	// A call without a Wait of its own is held for as long as the target takes. Once that has answered, it is
	// held for read.wait and readBackTime if the write was accepted, and otherwise for settlingTime.
	readBackTime = 2 * time.Second
	settlingTime = 25 * time.Second
	// recordingTime is how long a target's error is held back, so that it comes with a verdict that knows of it.
	recordingTime = 250 * time.Millisecond
)

// wait is a try's wait for the task under its key.
type wait struct {
	*try
	progress
	// joined is true if the try has stored no intent. Otherwise seq is that intent's, or zero if it may not be stored.
	joined bool
	seq    uint64
	// replaces is the task that is under the key until a worker has admitted the intent, and replaced is its record.
	replaces string
	replaced *task.Task
	// cancelled is true if the key has been cancelled before it had a task.
	cancelled bool
	// respondedAt is when the wait learned that the target has answered.
	respondedAt time.Time
}

func (w *wait) run(ctx context.Context) (Outcome, error) {
	pause, ask := longestPause, w.call.AskApproval
	if w.joined {
		pause = 0
	}
	for {
		if deadline := w.deadline(); !deadline.IsZero() {
			pause = min(pause, deadline.Sub(w.Now()))
		}
		told := w.caller.Pause(ctx, pause)
		if deadline := w.deadline(); ctx.Err() != nil || !deadline.IsZero() && !w.Now().Before(deadline) {
			return w.giveUp(ctx)
		}
		pause = min(max(2*pause, 10*time.Millisecond), longestPause)
		if told != nil {
			w.kept, w.respondedAt = told, w.Now()
			if told.Response.Accepted && !told.NamesJob {
				continue // the verdict follows the read-back
			}
			pause = time.Millisecond // no verdict may follow for a while, and the answer does not need one
		}
		if w.load(ctx) != nil || !w.settled() {
			continue
		}
		if ask == nil || w.task.Status != wire.AwaitingApproval {
			return w.conclude(ctx)
		}
		ask(w.task.Verdict())
		ask, pause = nil, 0
	}
}

// deadline is when the caller is answered at the latest, or zero if that is not yet known.
func (w *wait) deadline() time.Time {
	switch {
	case w.call.Wait > 0:
		return w.began.Add(w.call.Wait)
	case w.respondedAt.IsZero():
		return time.Time{}
	case w.accepted():
		return w.respondedAt.Add(w.plan.ReadWait + readBackTime)
	}
	return w.respondedAt.Add(settlingTime)
}

// load reads the task, and its response if that has not come by itself. The task stays nil while the intent is queued.
func (w *wait) load(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	t, err := w.Store.Load(ctx, w.recordKey())
	_, w.cancelled = errors.AsType[*task.CancelledKey](err)
	switch {
	case errors.Is(err, task.ErrMissing):
		return nil
	case err != nil:
		return err
	case t.ID == w.replaces:
		w.replaced = t
		return nil
	}
	w.task, w.own = t, t.IsCall() && t.Intent.Call.Caller == w.caller.ID()
	last := t.LastSend()
	if last.RespondedAt.IsZero() {
		w.keepIfOwnResponse()
		return nil
	}
	w.respondedAt = cmp.Or(w.respondedAt, w.Now())
	if !last.Response.NeverLeft() && (w.kept == nil || w.kept.Deadline.Before(last.Deadline)) {
		stored, _ := w.Store.LoadResponse(ctx, w.call.Owner, w.key) // without it, the answer says that it is lost
		w.kept = cmp.Or(stored, w.kept)
	}
	w.keepIfOwnResponse()
	return nil
}

func (w *wait) keepIfOwnResponse() {
	if !isResponseTo(w.kept, w.task) {
		w.kept = nil
	}
}

// settled reports whether the caller can be answered.
func (w *wait) settled() bool {
	if w.task == nil {
		return false
	}
	kind, settled := w.kind()
	recorded := !w.task.LastSend().RespondedAt.IsZero() || !w.task.Status.Active()
	if kind == TargetError && !recorded {
		return w.Now().Sub(w.respondedAt) >= recordingTime
	}
	return settled || w.task.Fingerprint != w.fingerprint
}

// conclude gives the outcome, unless the call turns out to be a new write after all.
func (w *wait) conclude(ctx context.Context) (Outcome, error) {
	t := w.task
	switch {
	case t.Fingerprint != w.fingerprint: // other content has won the race for the key
		return w.keyTaken(t), nil
	case !w.own && t.MayBeTriedAgain():
		return Outcome{}, errStartOver
	case t.Reason == wire.CallerLeft: // it has not: this process was slow, or cut off from NATS
		return Outcome{}, errStartOver
	}
	return w.withResource(ctx), nil
}

// withResource reads the resource for an outcome that has no response to give.
func (w *wait) withResource(ctx context.Context) Outcome {
	o := w.outcome()
	if o.Kind != Recovered || w.plan.Kind == task.Delete {
		return o
	}
	for reads := 0; w.resource == nil && reads < 2 && ctx.Err() == nil; reads++ {
		w.revisit(ctx, w.task)
	}
	o.Resource = w.resource
	return o
}

// giveUp ends a wait whose time is over, or whose caller has left. A write of its own that has not been sent
// is withdrawn, so that the caller can be told that nothing was changed.
func (w *wait) giveUp(ctx context.Context) (Outcome, error) {
	w.caller.StopWaiting()
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	for range maxTries {
		if err := w.load(ending); err != nil {
			return w.asLastSeen(ctx, err)
		}
		var err error
		switch t := w.task; {
		case t == nil && w.cancelled:
			return w.neverAdmitted(), nil
		case t == nil:
			err = w.fence(ending, w.recordKey(), w.replaced)
			if err == nil {
				return w.neverAdmitted(), nil
			}
		case w.own && t.Status.Active() && t.NeedsCaller() && t.Phase() == task.Unwritten:
			err = w.withdraw(ending, t)
		case t.Fingerprint != w.fingerprint:
			return w.keyTaken(t), nil
		default:
			return w.withResource(ctx), nil
		}
		if err != nil && !errors.Is(err, task.ErrConflict) {
			return w.asLastSeen(ctx, err)
		}
	}
	return w.asLastSeen(ctx, errors.New("its task keeps changing"))
}

// asLastSeen is the outcome when the store cannot say more than it has.
func (w *wait) asLastSeen(ctx context.Context, cause error) (Outcome, error) {
	if w.task == nil {
		return Outcome{}, fmt.Errorf("%w: %w", ErrUnknownOutcome, cause)
	}
	w.keepIfOwnResponse()
	return w.withResource(ctx), nil
}

// neverAdmitted is the outcome for an intent that has been fenced off. Its verdict is the one that a worker will give it.
func (w *wait) neverAdmitted() Outcome {
	t := w.message(w.seq).Task(w.fingerprint, w.Now())
	_ = t.EndForCaller() // a new task can always end
	t.BumpRevision(w.Now())
	return Outcome{Kind: NotSent, Verdict: t.Verdict()}
}
