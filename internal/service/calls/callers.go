package calls

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// FleetCallers are the callers of a running worker.
type FleetCallers struct {
	*fleet.Callers
	// Tasks tells of their verdicts.
	Tasks *service.Tasks
}

// Enter adds a caller that waits for the task under an owner's key.
func (f FleetCallers) Enter(ctx context.Context, owner task.Owner, key string) Caller {
	c := &fleetCaller{Caller: f.Callers.Enter(ctx, owner.RecordKey(key))}
	c.verdicts, c.stopWatching = f.Tasks.Watch(owner, key)
	return c
}

type fleetCaller struct {
	*fleet.Caller
	verdicts     chan []byte
	stopWatching func()
}

func (c *fleetCaller) ID() string { return c.Caller.ID }

func (c *fleetCaller) Pause(ctx context.Context, longest time.Duration) *kv.KeptResponse {
	// A response comes before its verdict, and must not be passed over for it.
	select {
	case response := <-c.Responses:
		return response
	default:
	}
	select {
	case response := <-c.Responses:
		return response
	case <-c.verdicts:
	case <-time.After(longest):
	case <-ctx.Done():
	}
	return nil
}

func (c *fleetCaller) StopWaiting() { c.Caller.StopWaiting() }

func (c *fleetCaller) Close() {
	c.stopWatching()
	c.Caller.Close()
}
