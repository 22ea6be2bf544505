// Package loop is the one shape of a worker's background work: a pass, which a test can call, made over and over.
package loop

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/clock"
)

// ErrDone is what a pass returns when no further one is needed.
var ErrDone = errors.New("the loop's work is done")

// Loop is a piece of background work.
type Loop struct {
	// Pass does the work once. One that fails is simply made again.
	Pass func(context.Context) error
	// Pause is asked after each pass how long to wait before the next.
	Pause func() time.Duration
	// Failure is what the log says when a pass fails.
	Failure string
}

// Every is a Pause that is always the same.
func Every(pause time.Duration) func() time.Duration {
	return func() time.Duration { return pause }
}

// Run makes passes until one returns ErrDone or the context ends. It logs at most one failure in ten seconds.
func (l Loop) Run(ctx context.Context, log zerolog.Logger) {
	log = log.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second})
	for ctx.Err() == nil {
		err := l.Pass(ctx)
		if errors.Is(err, ErrDone) {
			return
		}
		if err != nil && ctx.Err() == nil {
			log.Warn().Err(err).Msg(l.Failure + "; trying again")
		}
		_ = clock.Sleep(ctx, l.Pause()) // the loop sees the end
	}
}

// Start runs each loop in a goroutine of its own. Stop ends them, and waits for their passes to return.
func Start(log zerolog.Logger, loops ...Loop) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, l := range loops {
		running.Go(func() { l.Run(ctx, log) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}
