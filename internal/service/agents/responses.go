package agents

import (
	"context"
	"errors"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// Response returns what the target answered to the task with an owner's key, if that is kept.
func (s *Service) Response(ctx context.Context, owner task.Owner, key string) (wire.ResponseReply, error) {
	ctx, cancel := context.WithTimeout(ctx, service.ReadTimeout)
	defer cancel()
	kept, err := s.store.LoadResponse(ctx, owner, key)
	if kept == nil {
		return wire.ResponseReply{}, err
	}
	t, err := s.store.Load(ctx, owner.RecordKey(key))
	if errors.Is(err, task.ErrMissing) || err == nil && t.Fingerprint != kept.Fingerprint {
		return wire.ResponseReply{}, nil
	}
	if err != nil {
		return wire.ResponseReply{}, err
	}
	return wire.ResponseReply{Response: &kept.Response, Fingerprint: kept.Fingerprint, Superseded: t.LastSend().Deadline.After(kept.Deadline)}, nil
}
