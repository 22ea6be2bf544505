package consumer

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/limit"
	"github.com/writeproof/writeproof/internal/task"
)

// This file admits the reads that belong to no task: verifications, and agents' queries.

// queryPatience is how long a query waits for its turn.
const queryPatience = 30 * time.Second

// newQueryPool lets so many queries run at once, and one agent have half of them.
func newQueryPool(size int) *limit.Pool {
	return limit.NewPool(int64(max(size, 1)), int64(max(size/2, 1)))
}

func (c *Consumer) serving(target string) (*Target, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.targets[target]; t != nil {
		return t, nil
	}
	return nil, &flow.HeldError{Why: "the worker has stopped serving the target", RetryAt: time.Now().Add(errorDelay)}
}

// AcquireRead waits until a verification may go to a target, as flow.Gate.AcquireRead does, and takes
// one of the target's slots for it. The caller must call release when the read is done.
func (c *Consumer) AcquireRead(ctx context.Context, target, user string) (release func(), err error) {
	t, err := c.serving(target)
	if err != nil {
		return nil, err
	}
	if err := t.gate.AcquireRead(ctx, user); err != nil {
		return nil, err
	}
	return t.takeSlot(ctx)
}

// takeSlot takes a slot for a read. All reads together get the share of one agent.
func (t *Target) takeSlot(ctx context.Context) (release func(), err error) {
	const reads = "" // no agent has this name
	if err := t.slots.Acquire(ctx, reads); err != nil {
		return nil, err
	}
	return func() { t.slots.Release(reads) }, nil
}

// RunQuery calls query when it is the agent's turn, or fails with a *flow.HeldError.
func (c *Consumer) RunQuery(ctx context.Context, target string, owner task.Owner, query func(context.Context)) error {
	t, err := c.serving(target)
	if err != nil {
		return err
	}
	if err := t.gate.AdmitQuery(owner.User); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, queryPatience)
	defer cancel()
	busy := &flow.HeldError{Why: "the target is busy with other requests", RetryAt: time.Now()}

	pool, isCommand := t.queries, t.gate.IsCommand()
	if isCommand {
		pool = t.commandQueries
	}
	release, ok := pool.Acquire(waiting, owner.Agent, 1)
	if !ok {
		return busy
	}
	defer release()
	if isCommand {
		// A command takes only so many calls of any kind. The query takes a task's slot, so that a write waits for
		// it before it starts, and not while its timeout runs. The server goes on working if the caller leaves, so
		// the query then keeps the slot, until its reply or the target's timeout.
		releaseSlot, err := t.takeSlot(waiting)
		if err != nil {
			return busy
		}
		defer releaseSlot()
		ctx = context.WithoutCancel(ctx)
	}
	if err := t.gate.AdmitQuery(owner.User); err != nil { // a hold may have begun meanwhile
		return err
	}
	query(ctx)
	return nil
}

// HoldReads keeps queries and verifications from a target that has named a wait to one of them.
func (c *Consumer) HoldReads(ctx context.Context, target, user string, wait time.Duration) {
	if t, err := c.serving(target); err == nil {
		t.gate.HoldReads(ctx, user, wait)
	}
}
