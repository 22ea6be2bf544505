package mcptools

import (
	"context"
	"errors"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
)

// A call's context ends for one of two reasons. If the host has stopped the call, its user does not want the
// write, and the task is cancelled. If the connection or this process has ended, the host will call again,
// and the task goes on. The SDK gives the first no cause but context.Canceled, so each other has its own.

// ErrShutdown is the cause with which a server that shuts down must end the contexts of its calls.
var ErrShutdown = errors.New("the server is shutting down")

// cancelPatience is how long a stopped call's key is offered for cancelling while no worker answers.
const cancelPatience = time.Hour

// stoppedByHost reports whether the host has cancelled the call.
func stoppedByHost(ctx context.Context) bool {
	return context.Cause(ctx) == context.Canceled //nolint:errorlint // a cause that only wraps it is a broken connection's
}

// cancelStopped cancels the task of a call that the host has stopped, unless it may have written.
// The verdict is the call's, or empty if it is not known whether its intent was stored.
func (s *Server) cancelStopped(ctx context.Context, key string, v wire.Verdict) {
	if v.Final || service.IsRefusal(v) { // after a refusal, the key is free or another write's
		return
	}
	ctx = context.WithoutCancel(ctx)
	// The first try is part of the call, so that a host which leaves at once does not end it.
	_, err := s.agent(ctx).Cancel(ctx, key)
	if err == nil {
		return
	}
	s.options.Log.Warn().Err(err).Msg("the write of a stopped call is not cancelled yet; trying again")
	go func() {
		for giveUp := time.Now().Add(cancelPatience); err != nil && time.Now().Before(giveUp); {
			time.Sleep(refreshEvery)
			_, err = s.agent(ctx).Cancel(ctx, key)
		}
	}()
}
