package operators

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/service"
)

// Decide stores a decision and waits, for as long as ctx lasts, until a worker has applied it.
// It returns the task's verdict at that time.
func (s *Service) Decide(ctx context.Context, ref service.Ref, request service.Decision) (wire.Verdict, error) {
	item, err := s.Get(ctx, ref)
	if err != nil {
		return wire.Verdict{}, err
	}
	decision, err := s.tasks.StoreDecision(ctx, item, request, uuid.NewString())
	if err != nil || decision == nil {
		return item.Verdict, err
	}
	return s.tasks.AwaitDecision(ctx, item.Verdict, *decision)
}

// Cancel ends a task that cannot have changed anything, or a key that has no task yet. See [service.Tasks.Cancel].
func (s *Service) Cancel(ctx context.Context, ref service.Ref, by, note string) (wire.CancelReply, error) {
	return s.tasks.Cancel(ctx, ref, by, note, s.cancelKey)
}

const cancelKeyCall = "cancel"

// cancelKey asks a worker if one runs, because an operator's login cannot write to the task bucket.
func (s *Service) cancelKey(ctx context.Context, request service.KeyCancellation) (stored bool, err error) {
	stored, err = service.Call[bool](ctx, s.store, cancelKeyCall, request)
	if errors.Is(err, fleet.ErrNoAnswerer) {
		return s.tasks.CancelKey(ctx, request)
	}
	return stored, err
}
