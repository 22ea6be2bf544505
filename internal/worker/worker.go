// Package worker puts the parts together: profiles, targets, the store, the driver and its consumers.
package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/consumer"
	"github.com/writeproof/writeproof/internal/driver"
	"github.com/writeproof/writeproof/internal/intent"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/profile"
	"github.com/writeproof/writeproof/internal/retention"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/verdicts"
)

// recordingTime is what a shutdown allows, after the longest send, for recording it and reading it back.
const recordingTime = 10 * time.Second

// minPayload holds the largest intent together with the rest of its task's record.
const minPayload = 1 << 20

// Worker is one running worker.
type Worker struct {
	config    *profile.Config
	targets   map[string]*target.Client
	consumer  *consumer.Consumer
	responder *verdicts.Responder
	grace     time.Duration

	stopping    atomic.Bool
	stopJanitor context.CancelFunc
	janitor     sync.WaitGroup
}

// Start sets up what the server lacks and begins to take intents. The context bounds only the start.
func Start(ctx context.Context, nc *nats.Conn, config *profile.Config, log zerolog.Logger) (*Worker, error) {
	if nc.MaxPayload() < minPayload {
		return nil, fmt.Errorf("the NATS server's max_payload is %d bytes, and a task's record needs up to %d: set it to 1MB or more", nc.MaxPayload(), minPayload)
	}
	settings := broker.SettingsOf(config)
	streams, err := broker.SetUpStreams(ctx, nc, settings)
	if err != nil {
		return nil, err
	}
	w := &Worker{config: config, targets: map[string]*target.Client{}, grace: recordingTime}
	concurrency := map[string]int{}
	for name, t := range config.Targets {
		w.targets[name], concurrency[name] = target.New(t), t.Concurrency
		w.grace = max(w.grace, t.Timeout+recordingTime)
	}
	store, outbox := kv.New(streams), verdicts.NewOutbox(streams)

	if w.responder, err = verdicts.Respond(nc, store, w.bind); err != nil {
		w.closeTargets()
		return nil, err
	}
	w.consumer, err = consumer.Start(ctx, consumer.Config{
		Streams: streams, Concurrency: concurrency, Log: log,
		Driver: &driver.Driver{
			Chain: strategies.Chain{Store: store, Now: now, Sleep: broker.Sleep, Stopping: w.stopping.Load,
				Pace: func(context.Context, string) (time.Time, error) { return time.Time{}, nil }},
			Follow: func(ctx context.Context, _ *task.Task) (context.Context, func(error)) { return ctx, func(error) {} },
			Outbox: outbox, Bind: w.bind, Lease: config.Lease, Retention: config.Retention, Log: log,
		},
		Repair: func(ctx context.Context) error {
			_, err := broker.SetUpStreams(ctx, nc, settings)
			return err
		},
	})
	if err != nil {
		w.responder.Stop()
		w.closeTargets()
		return nil, err
	}

	janitor := &retention.Janitor{Streams: streams, Store: store, Outbox: outbox, Retention: config.Retention, Log: log}
	cleaning, stop := context.WithCancel(context.Background())
	w.stopJanitor = stop
	w.janitor.Go(func() { janitor.Run(cleaning) })
	return w, nil
}

// now is the wall clock alone. Workers compare each other's times, and a monotonic clock stands
// still while a machine sleeps.
func now() time.Time { return time.Now().UTC() }

// Config is the configuration in force.
func (w *Worker) Config() *profile.Config { return w.config }

// Target is the client for a target of the configuration in force, or nil.
func (w *Worker) Target(name string) *target.Client { return w.targets[name] }

// Ready reports whether intents are being taken.
func (w *Worker) Ready() bool { return w.consumer.Ready() }

// Stop claims no more sends, finishes and records those in flight, and returns.
func (w *Worker) Stop() {
	if w.stopping.Swap(true) {
		return
	}
	w.stopJanitor()
	w.consumer.Stop(w.grace)
	w.responder.Stop()
	w.janitor.Wait()
	w.closeTargets()
}

func (w *Worker) closeTargets() {
	for _, client := range w.targets {
		client.Close()
	}
}

func (w *Worker) bind(agent, name string, in *intent.Intent, fingerprint string) (strategies.Operation, *driver.Unbound) {
	client, ok := w.targets[name]
	if !ok {
		return nil, &driver.Unbound{Reason: wire.UnknownTarget, Cause: "no worker has a profile for the target " + name}
	}
	write, err := client.Bind(agent, in, fingerprint)
	switch {
	case errors.Is(err, target.ErrUnknownOperation):
		return nil, &driver.Unbound{Reason: wire.UnknownOperation, Cause: fmt.Sprintf("%.1000v", err)}
	case err != nil:
		return nil, &driver.Unbound{Reason: wire.InvalidIntent, Cause: fmt.Sprintf("%.1000v", err)}
	}
	return write, nil
}
