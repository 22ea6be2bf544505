package client

import (
	"context"
	"iter"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/groupcommit"
)

// writers holds a writer for each target, so that a target which the agent may not publish to delays no other.
type writers struct {
	mu       sync.Mutex
	byTarget map[string]*groupcommit.Writer
}

// maxWriters bounds the writers that a client remembers, since a caller may name any number of targets.
const maxWriters = 1024

func (c *Client) writer(target string) *groupcommit.Writer {
	c.writers.mu.Lock()
	defer c.writers.mu.Unlock()
	all := c.writers.byTarget
	if all[target] == nil {
		if len(all) == maxWriters {
			clear(all) // those in use finish their work
		}
		all[target] = &groupcommit.Writer{Conn: c.nc, Single: c.publish}
	}
	return all[target]
}

// SubmitAllRaw stores intents in their order, and yields the receipt of each. It is much faster than
// calling SubmitRaw for one after the other. It ends at the first error, which is about the first intent
// that has no receipt. If that wraps ErrMaybeStored, later intents may be stored too. Submitting them all
// again is always safe.
func (c *Client) SubmitAllRaw(ctx context.Context, target string, intents [][]byte) iter.Seq2[Receipt, error] {
	return func(yield func(Receipt, error) bool) {
		// After a batch has failed, each intent goes alone. Those before failedTo have been in that batch.
		failedTo := 0
		for next := 0; next < len(intents); {
			var batch []*nats.Msg
			if failedTo == 0 {
				batch = c.firstBatch(ctx, target, intents[next:])
			}
			if len(batch) < groupcommit.MinBatch {
				receipt, err := c.submit(ctx, target, intents[next], next < failedTo)
				if !yield(receipt, err) || err != nil {
					return
				}
				next++
				continue
			}
			first, err := groupcommit.Commit(ctx, c.nc, batch)
			if err != nil { // the stream takes no batches, or is nearly full
				failedTo = next + len(batch)
				continue
			}
			for i := range batch {
				if !yield(Receipt{Seq: first + uint64(i)}, nil) {
					return
				}
			}
			next += len(batch)
		}
	}
}

// firstBatch takes intents from the start, for as long as they can be sent and fit one batch.
func (c *Client) firstBatch(ctx context.Context, target string, intents [][]byte) (batch []*nats.Msg) {
	size := 0
	for _, intent := range intents {
		intent, err := c.prepare(target, intent)
		if err != nil || !groupcommit.HasRoom(len(batch), size) {
			break
		}
		size += len(intent)
		batch = append(batch, c.message(ctx, target, intent))
	}
	return batch
}
