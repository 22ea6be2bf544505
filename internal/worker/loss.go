package worker

import (
	"context"
	"errors"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/kv"
)

// slowCheck is how long the check of the store runs before the log says what the worker waits for.
const slowCheck = 5 * time.Second

// checkStore fails with kv.ErrLost if the store has lost a task's record. Nothing may be sent before it has
// ended, since a repeat of a lost task's intent would be written again. So it waits however long the check
// takes, and for as long as it fails for any other reason.
func (w *Worker) checkStore(ctx context.Context) error {
	if err := w.awaitWholeStore(ctx); err != nil {
		return err
	}
	w.background(w.checkAfterRestarts)
	return nil
}

func (w *Worker) awaitWholeStore(ctx context.Context) error {
	slow := time.AfterFunc(slowCheck, func() {
		w.Log.Info().Msg("still checking the store for lost records; intents are stored meanwhile, and none is taken up")
	})
	defer slow.Stop()
	for {
		err := w.Store.CheckRecords(ctx)
		if err == nil {
			err = w.Store.RemoveReturned(ctx)
		}
		if err == nil || errors.Is(err, kv.ErrLost) {
			return err
		}
		if err := clock.Sleep(ctx, time.Second); err != nil {
			return err
		}
		w.Log.Warn().Err(err).Msg("cannot check the store for lost records; trying again")
	}
}

// checkAfterRestarts checks the store again whenever its server has restarted, since that is when NATS drops
// what it cannot read. The store makes no new task meanwhile.
func (w *Worker) checkAfterRestarts(ctx context.Context) {
	for clock.Sleep(ctx, kv.CheckPoll) == nil {
		if !w.Store.NeedsCheck() {
			continue
		}
		if err := w.awaitWholeStore(ctx); errors.Is(err, kv.ErrLost) {
			w.fail(err)
			return
		}
	}
}

// Failed gets an error if the worker must stop.
func (w *Worker) Failed() <-chan error { return w.failed }

func (w *Worker) fail(err error) {
	select {
	case w.failed <- err:
	default: // it is stopping already
	}
}
