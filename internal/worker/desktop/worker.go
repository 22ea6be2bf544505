package desktop

import (
	"context"
	"errors"
	"time"

	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/worker"
)

const (
	// longestLease is short because hosts kill their servers as a matter of course, and a model is waiting.
	longestLease = 3 * time.Second
	// standInLease is how long a command waits for a wrap to apply its decision, before it does so itself.
	standInLease = 250 * time.Millisecond
	// longestAbsence is how long an intent waits for a wrap that has its target. It outlasts a night.
	longestAbsence = 24 * time.Hour

	// A call waits up to takeoverWait for another process to take the folder over.
	takeoverWait = 15 * time.Second
	retryEvery   = 20 * time.Millisecond
)

// Serve starts this process's worker with a configuration, once the store is open. A later call changes
// the configuration, and keeps the first call's options. The context bounds only the start or the change.
func (d *Desktop) Serve(ctx context.Context, cfg *config.Config, options ...target.Option) error {
	own := *cfg
	own.Lease = min(own.Lease, longestLease)
	// The console is that of all wraps, so no single one says who may use it, or where.
	own.Access, own.TLS, own.PublicURL = nil, nil, ""

	d.changing.Lock()
	defer d.changing.Unlock()
	if d.worker != nil {
		return d.worker.Reload(ctx, func() (*config.Config, error) { return &own, nil })
	}
	if err := d.startWorker(ctx, &own, options); err != nil {
		return err
	}
	d.helpers.Go(d.serveConsoleInTurn)
	d.helpers.Go(d.forgetOldTargets)
	return nil
}

// StandIn starts a worker that has no target, so that a command's decisions are applied while no wrap runs.
func (d *Desktop) StandIn(ctx context.Context) error {
	cfg, err := config.Parse("", nil)
	if err != nil {
		return err
	}
	cfg.Lease = standInLease
	if err := d.adoptRetention(ctx, cfg); err != nil {
		return err
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	return d.startWorker(ctx, cfg, nil)
}

// adoptRetention keeps a command from putting the default in force where a wrap has asked for another.
func (d *Desktop) adoptRetention(ctx context.Context, cfg *config.Config) error {
	conn, err := d.Conn(ctx)
	if err != nil {
		return err
	}
	store, err := kv.Open(ctx, conn)
	if errors.Is(err, kv.ErrNotSetUp) {
		return nil
	}
	if err != nil {
		return err
	}
	cfg.Retention, err = store.Retention(ctx)
	return err
}

func (d *Desktop) startWorker(ctx context.Context, cfg *config.Config, clientOptions []target.Option) error {
	conn, err := d.Conn(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.alive, cancel)()

	options := worker.Options{
		Version: d.options.Version, ServerSyncs: true, Session: d.session.id, ClientOptions: clientOptions, Log: d.options.Log,
		Desktop: &worker.Desktop{Absence: longestAbsence, SessionRunsElsewhere: d.session.runsElsewhere},
	}
	w, err := worker.Start(ctx, conn, cfg, options)
	for broker.Unavailable(err) && clock.Sleep(ctx, retryEvery) == nil { // the folder has changed hands meanwhile
		w, err = worker.Start(ctx, conn, cfg, options)
	}
	if err != nil && ctx.Err() == nil {
		d.fail(err)
		return context.Cause(d.alive)
	}
	if err != nil {
		return err
	}
	d.worker = w
	close(d.started)
	d.helpers.Go(func() {
		select {
		case err := <-w.Failed():
			d.fail(err)
		case <-d.alive.Done():
		}
	})
	return nil
}

// Worker waits until Serve has started the worker, and until a change of the folder's holder is over.
func (d *Desktop) Worker(ctx context.Context) (*worker.Worker, error) {
	if err := d.await(ctx, d.started); err != nil {
		return nil, err
	}
	for giveUpAt := time.Now().Add(takeoverWait); !d.conn.IsConnected(); {
		if time.Now().After(giveUpAt) {
			return nil, errors.New("the process that holds the store in " + d.options.Data + " does not answer")
		}
		if err := clock.Sleep(ctx, retryEvery); err != nil {
			return nil, err
		}
	}
	return d.worker, nil
}

func (d *Desktop) stopWorker() {
	d.changing.Lock()
	defer d.changing.Unlock()
	if d.console != nil {
		d.console.Close()
		d.console = nil
	}
	if d.worker != nil {
		d.worker.Stop()
	}
}
