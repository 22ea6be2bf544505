package consumer

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// A server that syncs takes turns between acks and agents' publishes, and confirms neither until a burst of
// publishes has ended. So each ack under way makes that burst one sync longer. On a slow disk, a thousand
// would push a burst past the timeout of the agents' clients. On a fast one, it takes many to keep up.
const (
	// narrowAcks is how many acks go at once for narrowFor after the stream has been seen to be slow.
	narrowAcks = 32
	narrowFor  = time.Minute
	// An ack that takes slowAck, with the wait for its turn, shows that.
	slowAck = time.Second
)

// ackWindow bounds the acks that have been sent and are not confirmed yet.
type ackWindow struct {
	// room is maxAcking. While the window is narrow, an ack takes more than one of that.
	room   *semaphore.Weighted
	slowAt atomic.Pointer[time.Time]
}

func newAckWindow() *ackWindow { return &ackWindow{room: semaphore.NewWeighted(maxAcking)} }

// narrow is told that the stream is slow.
func (w *ackWindow) narrow() { w.slowAt.Store(new(time.Now())) }

// enter waits for an ack's turn. The caller calls leave once that ack is confirmed, or given up.
func (w *ackWindow) enter(ctx context.Context) (leave func(), err error) {
	began := time.Now()
	weight := int64(1)
	slowAt := w.slowAt.Load()
	if slowAt != nil && began.Sub(*slowAt) < narrowFor {
		weight = maxAcking / narrowAcks
	}
	if err := w.room.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	return func() {
		if time.Since(began) > slowAck {
			w.narrow()
		}
		w.room.Release(weight)
	}, nil
}
