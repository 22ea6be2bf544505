package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

var (
	// ErrRefused means that a decision was not applied and never will be.
	ErrRefused = errors.New("refused")
	// ErrNotThere means that a worker has read the target, and what it found contradicts the decision.
	// The error is a *RefusedError.
	ErrNotThere = fmt.Errorf("%w", ErrRefused)
	// ErrNotApplied means that a decision is stored, and that the wait for a worker has ended.
	ErrNotApplied = errors.New("the decision is stored, but no worker has applied it yet; one will when it runs, unless the task has changed")
)

// RefusedError says why a worker turned a decision down after reading the target.
type RefusedError struct {
	Reason string
	// Diff is how the resource that a person named differs from the intent.
	Diff []wire.Difference
}

func (e *RefusedError) Error() string { return "refused: " + e.Reason }

func (e *RefusedError) Unwrap() error { return ErrNotThere }

// Decision is what a person asks for.
type Decision struct {
	Action task.Action
	// Revision is the one that the person looked at. Zero means the current one.
	Revision int
	// ResourceID and Force go with task.Written. Force confirms even a resource that is missing or differs.
	ResourceID string
	Force      bool
	By, Note   string
	// Shown goes with task.Approve. Without it, the approval covers what the task began to wait with.
	Shown task.Shown
}

// StoreDecision stores a decision under an id. It returns nil if there is nothing to wait for.
func (s *Tasks) StoreDecision(ctx context.Context, item Item, request Decision, id string) (*task.Decision, error) {
	// The write is finished even if the caller leaves, so that we know whether the decision is stored.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), StoreTimeout)
	defer cancel()
	t := item.Record
	if t == nil {
		return nil, s.discardInvalid(ctx, item, request)
	} else if t.Applied(id) {
		return nil, nil
	}
	decision := task.Decision{
		Format: task.Format, ID: id, Task: t.ID, Target: t.Target,
		Revision: cmp.Or(request.Revision, t.Revision), Action: request.Action,
		ResourceID: request.ResourceID, Force: request.Force, By: request.By, Note: request.Note, Shown: request.Shown,
	}
	if item.Damaged() {
		if request.Action != task.Abandon {
			return nil, fmt.Errorf("%w: the task's record is damaged, so it can only be restored or abandoned", ErrRefused)
		}
		decision.Salvage = new(task.SalvageOf(item.Verdict))
	}
	if err := t.Refuses(decision); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return &decision, s.store.Decide(ctx, decision)
}

// discardInvalid removes an invalid intent from the dead letters. It has no task, so no worker is needed.
func (s *Tasks) discardInvalid(ctx context.Context, item Item, request Decision) error {
	v := item.Verdict
	switch {
	case request.Action != task.Discard || item.letter == nil:
		return fmt.Errorf("%w: this intent was answered with %s and made no task; its agent must send a new one", ErrRefused, v.Reason)
	case cmp.Or(request.Revision, v.Revision) != v.Revision:
		return fmt.Errorf("%w: the decision is about revision %d, and the invalid intent is at revision %d: look at it again", ErrRefused, request.Revision, v.Revision)
	}
	return s.store.RemoveQueued(ctx, *item.letter)
}

// AwaitDecision waits until the record shows what became of a decision. For task.Written it also
// waits for the read-back, which can still refuse it.
func (s *Tasks) AwaitDecision(ctx context.Context, v wire.Verdict, decision task.Decision) (wire.Verdict, error) {
	recordKey, _ := task.RecordKeyOf(decision.Task)
	outcome := ErrNotApplied
	// Applying a decision need not publish a verdict, so the first polls are quick.
	s.WaitUntil(ctx, task.OwnerOf(v), v.Key, time.Millisecond, func() bool {
		item, err := s.Load(ctx, recordKey)
		if errors.Is(err, task.ErrMissing) {
			outcome = fmt.Errorf("%w: it was removed meanwhile", ErrNoTask)
			return true
		} else if err != nil {
			return false
		}
		v = item.Verdict
		if !item.Record.Applied(decision.ID) {
			refusal := item.Record.Refuses(decision)
			if refusal != nil {
				outcome = fmt.Errorf("%w: %w", ErrRefused, refusal)
			}
			return refusal != nil
		}
		outcome = nil
		if r := item.Record.Refusal; r != nil && r.Decision == decision.ID {
			outcome = &RefusedError{Reason: r.Reason, Diff: r.Diff}
		}
		return decision.Action != task.Written || !v.Status.Active()
	})
	if errors.Is(outcome, ErrNotApplied) {
		outcome = fmt.Errorf("%w: %w", outcome, ctx.Err())
	}
	return v, outcome
}
