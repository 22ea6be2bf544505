package worker

import (
	"context"
	"errors"
	"time"

	"github.com/writeproof/writeproof/internal/api/catalog"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
)

// register tells the other workers what this one can do under a configuration.
func (w *Worker) register(ctx context.Context, cfg *config.Config) error {
	return w.Store.Register(ctx, kv.WorkerInfo{Version: w.Version, Retention: cfg.Retention, Since: now(), Operations: catalog.Describe(cfg)})
}

// watchPeers keeps the retention at the longest that any worker asks for, and warns once of each
// worker that differs from this one in that. It stops this worker if one of an earlier release starts.
func (w *Worker) watchPeers(ctx context.Context) {
	for known := map[string]bool{}; ; {
		workers, running := w.Store.Workers(), map[string]bool{}
		for _, peer := range workers[1:] {
			running[peer.ID] = !peer.Unreadable
			if !known[peer.ID] {
				w.compareWith(peer)
			}
		}
		known = running
		if clock.Sleep(ctx, time.Second) != nil {
			return
		}
		if err := w.Store.CheckRelease(ctx); errors.Is(err, kv.ErrEarlierRelease) {
			w.fail(err)
			return
		}
		if err := w.Store.AgreeOnRetention(ctx); err != nil {
			w.Log.Debug().Err(err).Msg("cannot check the retention; trying again") // the registry's own loop warns
		}
	}
}

func (w *Worker) compareWith(peer kv.WorkerInfo) {
	if own := w.Config().Retention; !peer.Unreadable && peer.Retention != own {
		w.Log.Warn().Str("worker", peer.ID).Stringer("here", own).Stringer("there", peer.Retention).
			Msg("running workers disagree on retention, so the longest holds until they all agree")
	}
}
