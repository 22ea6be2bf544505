package backup

import (
	"context"
	"errors"
	"fmt"

	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
)

// resumer brings unfinished tasks back, each with a presumed send. A restore and a repair share it.
type resumer struct {
	Options
	store   *kv.Restoration
	targets map[string]*target.Client
	// gap is the time in which a task may have been sent without a record of it.
	gap task.Gap
	// note goes into each task's evidence.
	note    string
	inDoubt int
	// ordered holds the tasks that must be put back in their lines.
	ordered []orderedTask
}

func newResumer(store *kv.Restoration, o Options, note string) *resumer {
	r := &resumer{Options: o, store: store, targets: map[string]*target.Client{}, note: note}
	for name, t := range o.Config.Targets {
		r.targets[name] = target.New(t)
	}
	return r
}

func (r *resumer) close() {
	for _, client := range r.targets {
		client.Close()
	}
}

// plan gives the profile under which a task may have been sent. Where that is not known it has no
// digest, and so no ground for sending again will hold.
func (r *resumer) plan(t *task.Task) (plan strategies.Plan, invalid bool) {
	plan.Guarantees.Margin = r.Config.Margin
	client, known := r.targets[t.Target]
	if !known {
		return plan, false
	}
	write, err := client.Bind(t.Agent, t.Intent, t.Fingerprint)
	if unfilled, ok := errors.AsType[*target.UnfilledError](err); ok {
		plan = unfilled.Plan
	} else if err != nil {
		return plan, !errors.Is(err, target.ErrUnknownOperation)
	} else {
		plan = write.Plan()
	}
	if r.NoResend {
		plan.Guarantees.Profile = ""
	}
	return plan, false
}

// resume stores an unfinished task with its presumed send, and a decision that makes a worker take it up.
func (r *resumer) resume(ctx context.Context, t *task.Task, plan strategies.Plan) error {
	if t.Restore(r.gap, plan.Kind, plan.LookupRequest, plan.Guarantees) {
		r.inDoubt++
	}
	t.BumpRevision(r.gap.To)
	r.noteOrdered(t, plan)
	if err := r.store.PutTask(ctx, t); err != nil {
		return err
	}
	return r.store.PutDecision(ctx, task.Decision{
		Format: task.Format, ID: fmt.Sprintf("restore-%s-%d", t.ID, t.Revision), Task: t.ID, Target: t.Target, Revision: t.Revision,
		Action: task.Wake, By: "writeproof", Note: r.note,
	})
}

// admitQueued stores the task of a stored intent, with a presumed send. It reports false, and does
// nothing, for an intent that no worker would have sent.
func (r *resumer) admitQueued(ctx context.Context, q queued, contested bool) (bool, error) {
	t := q.message.Task(q.fingerprint, r.gap.To)
	plan, invalid := r.plan(t)
	if (invalid || !r.Config.Agents.Allows(t.Agent, t.Target, t.Intent.Operation)) && !r.NoResend {
		return false, nil
	}
	if contested {
		plan.Guarantees.Profile = "" // another intent may have taken the key, and have been sent
	}
	return true, r.resume(ctx, t, plan)
}
