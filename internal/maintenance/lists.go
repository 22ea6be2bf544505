package maintenance

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// The pace of the sweep. It costs little because it is slow, and it can be slow because it is only a net.
const (
	// sweepStep is the pause after each list.
	sweepStep = 100 * time.Millisecond
	// sweepPause and sweepPausePerEntry make up the pause between two passes.
	sweepPause         = time.Second
	sweepPausePerEntry = 10 * time.Millisecond
)

// listSweep checks every wait list, in case a wake-up has been lost.
type listSweep struct {
	store   *kv.Store
	recheck func(context.Context, task.List) error
	// behind is how many entries of the last pass were not the first of their list.
	behind int
}

// pass checks each list once. A list whose check fails does not stop it.
func (s *listSweep) pass(ctx context.Context) error {
	lists, entries, failure := s.store.Lists(ctx)
	s.behind = entries - len(lists)
	for _, list := range lists {
		if err := s.recheck(ctx, list); err != nil {
			failure = err
		}
		if err := clock.Sleep(ctx, sweepStep); err != nil {
			return err
		}
	}
	return failure
}

func (s *listSweep) pause() time.Duration {
	return sweepPause + time.Duration(s.behind)*sweepPausePerEntry
}
