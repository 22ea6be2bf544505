package worker

import (
	"context"

	"github.com/writeproof/writeproof/internal/api/catalog"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/kv"
)

// join registers the worker, and agrees on the retention with the others.
func (w *Worker) join(ctx context.Context) (err error) {
	for _, risk := range w.Store.Risks() {
		w.Log.Warn().Msg(risk)
	}
	w.registry, err = fleet.Join(ctx, w.Store, w.describe(), w.Log)
	if err != nil {
		return err
	}
	w.onStop(w.registry.Leave)
	w.background(w.registry.Loops(w.fail)...)
	w.Catalog = &catalog.Catalog{Workers: w.registry.Workers, Config: w.Config}
	return w.registry.AgreeOnRetention(ctx)
}

// describe tells the other workers what this one can do under the configuration in force.
func (w *Worker) describe() kv.WorkerInfo {
	cfg := w.Config()
	return kv.WorkerInfo{Version: w.Version, Retention: cfg.Retention, Since: now(), Operations: catalog.Describe(cfg)}
}
