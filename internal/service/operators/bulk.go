package operators

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// maxUnapplied is how many decisions DecideAll stores ahead of the workers. It bounds what still
// happens after a run is stopped.
const maxUnapplied = 256

// storedDecision is the result of storing one decision. Decision is nil if there is nothing to wait for.
type storedDecision struct {
	verdict  wire.Verdict
	decision *task.Decision
	err      error
}

// StoppedError means that DecideAll ended early.
type StoppedError struct {
	Cause error
	// Unreported counts the decisions that are stored and were not reported. Workers still apply them.
	Unreported int
}

func (e *StoppedError) Error() string {
	if e.Unreported == 0 {
		return e.Cause.Error()
	}
	return fmt.Sprintf("%v (decisions that are stored and will still be applied: %d)", e.Cause, e.Unreported)
}

func (e *StoppedError) Unwrap() error { return e.Cause }

// DecideAll makes the same decision about each task, at the revision in its verdict. It stores and
// reports the decisions in order, each with the task's new verdict or a refusal. A refusal does not
// stop the run. Any other error does, as does a decision that no worker applies within timeout. Then
// the error is a *StoppedError.
//
// A decision's id is derived from its task and revision. So if a run is killed and started again,
// the second run waits for the decisions that the first one stored, and makes none twice.
func (s *Service) DecideAll(ctx context.Context, tasks []wire.Verdict, request service.Decision, timeout time.Duration, report func(v wire.Verdict, refusal error)) error {
	ctx, cancel := context.WithCancel(ctx)
	stored := make(chan storedDecision, maxUnapplied)
	go func() {
		defer close(stored)
		s.storeAll(ctx, tasks, request, stored)
	}()
	defer cancel()

	for d := range stored {
		isStored := d.err == nil
		if isStored && d.decision != nil {
			waiting, stop := context.WithTimeout(ctx, timeout)
			d.verdict, d.err = s.tasks.AwaitDecision(waiting, d.verdict, *d.decision)
			stop()
		}
		if !service.AffectsOneTask(d.err) {
			cancel()
			stopped := &StoppedError{Cause: d.err}
			if isStored {
				stopped.Unreported++
			}
			for rest := range stored {
				if rest.err == nil {
					stopped.Unreported++
				}
			}
			return stopped
		}
		report(d.verdict, d.err)
	}
	return nil
}

// storeAll stores the decisions one after the other, until one cannot be stored.
func (s *Service) storeAll(ctx context.Context, tasks []wire.Verdict, request service.Decision, stored chan<- storedDecision) {
	all := make([]picked, len(tasks))
	for i, v := range tasks {
		all[i] = pickVerdict(v)
	}
	for item, err := range s.getAllPicked(ctx, all) {
		p := all[item.index]
		d := storedDecision{verdict: tasks[item.index], err: cmp.Or(ctx.Err(), err)}
		if d.err == nil {
			request.Revision = p.revision
			d.verdict = item.Verdict
			d.decision, d.err = s.tasks.StoreDecision(ctx, item.Item, request, p.decisionID(request.Action))
		}
		stored <- d
		if !service.AffectsOneTask(d.err) {
			return
		}
	}
}
