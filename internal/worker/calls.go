package worker

import (
	"context"
	"encoding/json"

	"github.com/google/uuid"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/calls"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// takeCalls makes the service that the proxy and wrap work through, and begins to answer for their callers.
func (w *Worker) takeCalls(context.Context) error {
	var err error
	w.callers, err = fleet.ServeCallers(w.Store)
	if err != nil {
		return err
	}
	w.onStop(w.callers.Stop)
	w.Calls = &calls.Service{
		Store: w.Store, Callers: calls.FleetCallers{Callers: w.callers, Tasks: service.NewTasks(w.Store)},
		Bind: w.bindCall, Now: now, Sleep: clock.Sleep, NewID: uuid.NewString,
	}
	return nil
}

func (w *Worker) callerWaits(ctx context.Context, t *task.Task) (bool, error) {
	state, err := w.callers.Ask(ctx, t.Intent.Call.Caller, t.RecordKey())
	return state == fleet.CallerWaits, err
}

// bindCall binds a call for its front end, whose reads take their turn as queries do.
func (w *Worker) bindCall(agent, name string, in *intent.Intent, fingerprint string) calls.Bound {
	client := w.Target(name)
	if client == nil {
		return calls.Bound{Plan: strategies.Plan{Unbound: unknownTarget(agent, name, in, fingerprint).Unbound}}
	}
	write, err := client.Bind(agent, in, fingerprint)
	if err != nil {
		return calls.Bound{Plan: strategies.Plan{Unbound: unboundBy(err)}}
	}
	revisit := func(ctx context.Context, source strategies.Source, k strategies.Known) (strategies.Observation, json.RawMessage) {
		seen := strategies.Observation{Failure: &task.Response{Class: task.Unsent}}
		var resource json.RawMessage
		if w.Config().Agents.Allows(agent, name, in.Operation) {
			// If the target is held, the observation stays a failure.
			_ = w.consumer.RunQuery(ctx, name, task.Owner{Agent: agent, User: in.User}, func(ctx context.Context) { seen, resource = write.Revisit(ctx, source, k) })
		}
		return seen, resource
	}
	return calls.Bound{Plan: write.Plan(), Revisit: revisit}
}
