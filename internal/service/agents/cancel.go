package agents

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// cancelTimeout is how long an agent's request to cancel waits for a worker to apply it.
const cancelTimeout = 10 * time.Second

// parseCancel reads a request to cancel, beside which a user may be named.
func parseCancel(request []byte, named string) (wire.CancelRequest, error) {
	fields, err := canon.ParseObject(request, wire.MaxIntentDepth, "key", "user")
	if err != nil {
		return wire.CancelRequest{}, fmt.Errorf(`%w: give {"key": "…"}: %.200w`, service.ErrBadCancel, err)
	}
	user, err := userOf(fields, named)
	if err != nil {
		return wire.CancelRequest{}, fmt.Errorf("%w: %w", service.ErrBadCancel, err)
	}
	key, _ := fields["key"].(string)
	return wire.CancelRequest{Key: key, User: user}, service.CheckCancelKey(key)
}

// CancelRequested cancels the key in an agent's own wire.CancelRequest. See [service.Tasks.Cancel].
func (s *Service) CancelRequested(ctx context.Context, from task.Owner, request []byte) (wire.CancelReply, error) {
	asked, err := parseCancel(request, from.User)
	if err != nil {
		return wire.CancelReply{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, cancelTimeout)
	defer cancel()
	return s.tasks.Cancel(ctx, service.Ref{Agent: from.Agent, User: asked.User, Key: asked.Key}, from.Agent, "", s.tasks.CancelKey)
}

// Cancel asks the workers to cancel a key.
func (a *Agent) Cancel(ctx context.Context, key string) (wire.CancelReply, error) {
	if !a.nc.IsConnected() {
		return wire.CancelReply{}, nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, 2*cancelTimeout)
	defer cancel()
	return a.client.Cancel(ctx, key)
}
