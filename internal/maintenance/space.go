package maintenance

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/kv"
)

// fastestGrowth is more bytes a second than a store takes in.
const fastestGrowth = 256 << 20

// spaceWatch keeps the intent stream's limits in step with the room in the store, and logs when that runs out.
type spaceWatch struct {
	store *kv.Store
	log   zerolog.Logger
	// last is the latest measurement, and failed is true if there has been a failure since.
	last   kv.Space
	failed bool
}

func newSpaceWatch(store *kv.Store, log zerolog.Logger) *spaceWatch {
	return &spaceWatch{store: store, log: log, last: kv.Space{Room: -1}}
}

func (w *spaceWatch) pass(ctx context.Context) error {
	space, err := w.store.Regulate(ctx)
	w.failed = err != nil
	if err != nil {
		return err
	}
	if space.Room != w.last.Room || space.Size != w.last.Size {
		w.logChange(space)
	}
	w.last = space
	return nil
}

// pause is shorter the less room there is.
func (w *spaceWatch) pause() time.Duration {
	if w.failed {
		return 5 * time.Second
	}
	untilFull := time.Duration(w.last.Room/fastestGrowth) * time.Second
	return min(max(untilFull, 200*time.Millisecond), 10*time.Second)
}

func (w *spaceWatch) logChange(now kv.Space) {
	const advice = "raise storage.max_size, shorten retention, or settle the tasks that wait for people"
	log := w.log.With().Int64("used_bytes", now.Used).Int64("max_size", now.Size).Logger()
	switch {
	case now.Room == 0:
		log.Error().Msg("the store is full, so new intents are refused while stored ones are finished: " + advice)
	case w.last.Room == 0:
		log.Info().Msg("the store has room again, and takes intents")
	case now.Room <= now.Size/8:
		log.Warn().Msg("the store is running out of room: " + advice)
	case now.Size != w.last.Size:
		log.Info().Msg("measured the store")
	}
}
