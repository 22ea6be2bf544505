package desk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/task"
)

// ErrRefused means that a decision was not applied and never will be.
var ErrRefused = errors.New("refused")

// Decision is what a person asks for.
type Decision struct {
	Action task.Action
	// Revision is the one that the person looked at. Zero means the current one.
	Revision int
	// ResourceID goes with task.Written.
	ResourceID string
	By, Note   string
}

// Decide stores a decision and waits, as long as the context allows, until a worker has applied it.
// It returns the task's verdict at that time.
func (d *Desk) Decide(ctx context.Context, ref Ref, request Decision) (wire.Verdict, error) {
	c, err := d.Show(ctx, ref)
	if err != nil {
		return wire.Verdict{}, err
	} else if c.task == nil {
		return c.Verdict, d.discardMessage(ctx, c, request.Action)
	}
	decision := task.Decision{
		Format: task.Format, ID: uuid.NewString(), Task: c.task.ID, Target: c.task.Target,
		Revision: cmp.Or(request.Revision, c.task.Revision), Action: request.Action,
		ResourceID: request.ResourceID, By: request.By, Note: request.Note,
	}
	if c.damaged {
		if request.Action != task.Abandon {
			return c.Verdict, fmt.Errorf("%w: the task's record is damaged, so it can only be restored or abandoned", ErrRefused)
		}
		decision.Salvage = new(task.SalvageOf(c.Verdict))
	}
	if err := c.task.Refuses(decision); err != nil {
		return c.Verdict, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	if err := d.outbox.Decide(ctx, decision); err != nil {
		return c.Verdict, err
	}
	return d.await(ctx, c, decision)
}

func (d *Desk) discardMessage(ctx context.Context, c Case, action task.Action) error {
	if action != task.Discard || c.entry == nil {
		return fmt.Errorf("%w: this intent was answered with %s and made no task; its agent must send a new one", ErrRefused, c.Verdict.Reason)
	}
	return d.outbox.Remove(ctx, *c.entry)
}

// await reads the record until it shows what became of the decision. A word that the write is
// there is followed to its read-back, which can still turn it down.
func (d *Desk) await(ctx context.Context, c Case, decision task.Decision) (wire.Verdict, error) {
	v, applied := c.Verdict, false
	for pause := 2 * time.Millisecond; broker.Sleep(ctx, pause) == nil; pause = min(2*pause, 200*time.Millisecond) {
		t, err := d.store.Load(ctx, c.task.Slot())
		if errors.Is(err, task.ErrMissing) {
			return v, fmt.Errorf("%w: it was removed meanwhile", ErrNoTask)
		} else if err != nil {
			continue
		}
		v, applied = t.Verdict(), t.Applied(decision.ID)
		switch {
		case !applied:
			if refusal := t.Refuses(decision); refusal != nil {
				return v, fmt.Errorf("%w: %w", ErrRefused, refusal)
			}
		case decision.Action == task.Written && t.Status.Active():
		case decision.Action == task.Written && t.Status == wire.NeedsReview:
			return v, fmt.Errorf("%w: %s", ErrRefused, t.Summary)
		default:
			return v, nil
		}
	}
	if applied {
		return v, nil
	}
	return v, fmt.Errorf("the decision is stored, but no worker has applied it yet; one will when it runs, unless the task has changed: %w", ctx.Err())
}
