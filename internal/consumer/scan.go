package consumer

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/kv"
)

// A scanner reads messages in place, without having them delivered, so those that it cannot finish
// keep their order. It takes no lease, and several workers may scan the same message. That is safe
// because every change of a task is a compare-and-set.

const (
	scanEvery = 250 * time.Millisecond
	// scanBatch bounds one target's share of a pass, so that a flood delays no other target.
	scanBatch       = 256
	scanConcurrency = 16
)

// scan calls each for a batch of a target's messages, from a sequence on. It returns the sequence at
// which to go on, and whether the batch was full.
func scan(ctx context.Context, s source, target string, from uint64, each func(*kv.Work) error) (next uint64, more bool, err error) {
	var group errgroup.Group
	group.SetLimit(scanConcurrency)
	for range scanBatch {
		var w *kv.Work
		w, err = s.Next(ctx, target, from)
		more = w != nil
		if !more {
			break
		}
		from = w.Seq + 1
		group.Go(func() error { return each(w) })
	}
	err = errors.Join(err, group.Wait())
	return from, more && err == nil, err
}

// deliverInPlace handles a message that was read in place, and removes it in place of an ack.
func (c *Consumer) deliverInPlace(s source, d handler.Delivery) (handler.Result, error) {
	result := c.deliver(s, d)
	if result.Disposition != handler.Ack {
		return result, nil
	}
	return result, s.Remove(c.working, d.Seq)
}
