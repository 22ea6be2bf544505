package worker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/consumer"
	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
	"github.com/writeproof/writeproof/internal/worker/telemetry"
)

// served is a target that this worker has a profile for. It lasts across reloads. When a reload
// removes the target it keeps its last client, so that messages already taken can be finished.
type served struct {
	client  atomic.Pointer[target.Client]
	store   *kv.Store
	callers *fleet.Callers
	// session is that of the worker, which is empty outside a wrap.
	session  string
	desktop  *Desktop
	gate     *flow.Gate
	measures *telemetry.Target
	handler  handler.Handler
	consumer *consumer.Target
}

func (w *Worker) serve(ctx context.Context, t *profile.Target) (*served, error) {
	gate, err := w.flow.Gate(ctx, t)
	if err != nil {
		return nil, err
	}
	s := &served{store: w.Store, callers: w.callers, session: w.Session, desktop: w.Desktop, gate: gate, measures: w.telemetry.Target(t.Name), handler: w.handler}
	s.handler.Bind, s.handler.Flow = s.bind, gate.Permit
	s.handler.Order = &handler.Order{IsOrdered: func(operation string) bool { return s.client.Load().IsOrdered(operation) }}
	s.handler.RunsElsewhere = func(ctx context.Context, target, operation string) (bool, error) {
		if s.client.Load().HasOperation(operation) {
			return false, nil // its MCP server lacks the tool, and workers would pass the task around for ever
		}
		return w.registry.RunsElsewhere(ctx, target, operation)
	}
	s.handler.Follow = func(ctx context.Context, t *task.Task) (context.Context, func(error)) {
		if gate.HeldAt(now()) { // no span: a held target's tasks are redelivered often, and do nothing
			return consumer.ContinueTrace(ctx, t.Trace), func(error) {}
		}
		return w.telemetry.Follow(ctx, t)
	}
	return s, nil
}

func (s *served) bind(agent, _ string, in *intent.Intent, fingerprint string) handler.Binding {
	if in.Call != nil && in.Call.Session != s.session {
		// Another session's server may be another database, so neither a send nor a read there says anything about this call.
		return s.desktop.bindAnothersCall(in.Call)
	}
	write, err := s.client.Load().Bind(agent, in, fingerprint)
	if err != nil {
		return handler.Binding{Unbound: unboundBy(err)}
	}
	var operation strategies.Operation = write
	if in.KeepResponse || in.Call != nil {
		operation = &keepingWrite{Write: write, served: s, owner: task.Owner{Agent: agent, User: in.User}, in: in, fingerprint: fingerprint}
	}
	binding := handler.Binding{Operation: s.measures.Measure(operation, in.Operation)}
	if write.CallsTool() || write.HasUserToken() { // a crash while the token is fetched must not leave a send in doubt
		binding.Prepare = func(ctx context.Context) *handler.Unbound {
			if s.gate.HeldAt(now()) {
				return nil // a target that is held gets no request
			}
			return unboundBy(write.Prepare(context.WithoutCancel(ctx))) // the target's timeout bounds it
		}
	}
	return binding
}

// unboundBy words the error of a write's Bind or Prepare. It is nil if that is.
func unboundBy(err error) *handler.Unbound {
	if err == nil {
		return nil
	}
	unbound := &handler.Unbound{Reason: wire.InvalidIntent, Cause: fmt.Sprintf("%.1000v", err)}
	if errors.Is(err, target.ErrUnknownOperation) || errors.Is(err, target.ErrUnknownTool) {
		unbound.Reason = wire.UnknownOperation
	}
	return unbound
}
