package consumer

import (
	"context"
	"math/rand/v2"
	"time"
)

// spareDecisions is how many decisions a worker can take for a target beyond those that run or wait
// to, so that a person's decision is applied at once however busy the target is.
const spareDecisions = 32

// places bounds how many of a target's tasks run at once.
type places struct {
	running chan struct{}
	// queued holds the decisions that wait for a place.
	queued chan struct{}
}

// entrance lets a message in, and returns how it leaves. If leave is nil the message has no place,
// and should come back after the delay.
type entrance func(ctx context.Context, deliveries uint64) (leave func(), delay time.Duration)

func newPlaces(n int) *places {
	return &places{running: make(chan struct{}, n), queued: make(chan struct{}, n)}
}

// wait takes a place, in turn.
func (p *places) wait(ctx context.Context, _ uint64) (leave func(), delay time.Duration) {
	if ctx.Err() != nil {
		return nil, 0
	}
	select {
	case p.running <- struct{}{}:
		return func() { <-p.running }, 0
	case <-ctx.Done():
		return nil, 0
	}
}

// waitIfFew is wait unless the line is long. Then the message comes back later, and later still each time.
func (p *places) waitIfFew(ctx context.Context, deliveries uint64) (leave func(), delay time.Duration) {
	select {
	case p.queued <- struct{}{}:
		defer func() { <-p.queued }()
		return p.wait(ctx, deliveries)
	default:
		return nil, later(deliveries)
	}
}

// later spreads out the decisions that cannot go on yet.
func later(deliveries uint64) time.Duration {
	delay := time.Duration(min(max(deliveries, 1), 40)) * 250 * time.Millisecond
	return delay/2 + rand.N(delay)
}
