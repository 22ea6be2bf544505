package desktop

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/loop"
)

// forgetOldTargets runs in the process that holds the folder. A target's name depends on the wrap's working
// folder, so each project that a person opens makes new targets, and each would slow the server's start for ever.
func (d *Desktop) forgetOldTargets() {
	if d.await(d.alive, d.holds) != nil {
		return
	}
	store, retention := d.worker.Store, d.worker.Config().Retention
	pass := func(ctx context.Context) error {
		served := func(target string) bool { return fleet.Served(ctx, store, target) }
		return store.RemoveUnusedConsumers(ctx, time.Now().Add(-retention), served)
	}
	loop.Loop{Pass: pass, Pause: loop.Every(min(retention, time.Hour)), Failure: "cannot remove old targets"}.Run(d.alive, d.options.Log)
}
