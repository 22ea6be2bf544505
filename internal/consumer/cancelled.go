package consumer

import (
	"context"
	"errors"
	"sync"

	"github.com/writeproof/writeproof/internal/limit"
	"github.com/writeproof/writeproof/internal/task"
)

// A key can be cancelled while its intent is far back in the queue. That already keeps the intent from writing.
// This file only saves time: it ends the tasks that depend on the key, and gives the intent its verdict, at once.
// Without it the sweep does the first, and the intent's turn the second.

// maxSearching bounds the searches for the intents of cancelled keys, and maxSearchingPerAgent one agent's.
const maxSearching, maxSearchingPerAgent = 4096, 512

// followCancellations acts on cancelled keys until the context ends.
func (c *Consumer) followCancellations(ctx context.Context) error {
	type cancellation struct {
		owner task.Owner
		key   string
	}
	cancellations := make(chan cancellation)
	stop, err := c.store.OnCancelled(func(owner task.Owner, key string) {
		select {
		case cancellations <- cancellation{owner, key}:
		case <-ctx.Done():
		}
	})
	if err != nil {
		return err
	}
	defer stop()
	searching := limit.NewPool(maxSearching, maxSearchingPerAgent)
	var searches sync.WaitGroup
	for {
		select {
		case <-ctx.Done():
			searches.Wait()
			return nil
		case next := <-cancellations:
			c.warnOfCancellation(c.fallback.Recheck(ctx, task.DependentsOf(next.owner.RecordKey(next.key))))
			release, ok := searching.TryAcquire(next.owner.Agent, 1)
			if !ok {
				continue
			}
			searches.Go(func() {
				defer release()
				c.warnOfCancellation(c.admitCancelled(ctx, next.owner, next.key))
			})
		}
	}
}

// admitCancelled handles the queued intent of a cancelled key in place, if there is one.
func (c *Consumer) admitCancelled(ctx context.Context, owner task.Owner, key string) error {
	queued, err := c.store.QueuedIntent(ctx, owner, key, "")
	if queued == nil {
		return err
	}
	// The fallback handler has no profile. That does for a cancelled key, and for no other.
	_, err = c.store.Load(ctx, owner.RecordKey(key))
	if _, cancelled := errors.AsType[*task.CancelledKey](err); !cancelled {
		return nil
	}
	intents, _ := c.sources(c.fallback)
	_, err = c.deliverInPlace(intents, deliveryOf(queued.Work))
	return err
}

func (c *Consumer) warnOfCancellation(err error) {
	if err != nil && c.pulling.Err() == nil {
		c.log.Warn().Err(err).Msg("the verdicts that follow from a cancelled key will come later")
	}
}
