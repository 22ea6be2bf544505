package agents

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// cancelTimeout is how long an agent's request to cancel waits for a worker to apply it.
const cancelTimeout = 10 * time.Second

// ParseCancel returns the key in a wire.CancelRequest.
func ParseCancel(request []byte) (key string, err error) {
	fields, err := canon.ParseObject(request, wire.MaxIntentDepth, "key")
	if err != nil {
		return "", fmt.Errorf(`%w: give {"key": "…"}: %.200w`, service.ErrBadCancel, err)
	}
	key, _ = fields["key"].(string)
	return key, service.CheckCancelKey(key)
}

// CancelRequested cancels the key in an agent's own wire.CancelRequest. See [service.Tasks.Cancel].
func (s *Service) CancelRequested(ctx context.Context, agent string, request []byte) (wire.CancelReply, error) {
	key, err := ParseCancel(request)
	if err != nil {
		return wire.CancelReply{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, cancelTimeout)
	defer cancel()
	return s.tasks.Cancel(ctx, service.Ref{Agent: agent, Key: key}, agent, "", s.tasks.CancelKey)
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
