// Package worker assembles a running worker from the configuration, the store, the handler and the consumers.
package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/catalog"
	"github.com/writeproof/writeproof/internal/api/natsapi"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/consumer"
	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/loop"
	"github.com/writeproof/writeproof/internal/maintenance"
	"github.com/writeproof/writeproof/internal/quota"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/agents"
	"github.com/writeproof/writeproof/internal/service/calls"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/target/mcptarget"
	"github.com/writeproof/writeproof/internal/task/intent"
	"github.com/writeproof/writeproof/internal/worker/telemetry"
)

// recordingTime is what a shutdown allows, after the longest send, for recording it and reading it back.
const recordingTime = 10 * time.Second

// deposedFor is how long a former leader may still answer reads. It is longer than
// a stream's leader takes to notice that it has lost its quorum.
const deposedFor = 15 * time.Second

// minPayload is the least max_payload that fits the largest intent together with the rest of its task's record.
const minPayload = 1 << 20

// ballastBytes makes garbage collections rarer. The live heap of a worker without an embedded server is a few
// megabytes, which it would otherwise scan, with every task's stack, once in a hundred writes. The ballast is
// never touched, so it takes no memory, and unlike a higher GOGC it does not multiply what large intents need.
const ballastBytes = 16 << 20

// Options is what a worker needs beside its configuration.
type Options struct {
	// Version is this program's, for the registry of workers and the API.
	Version string
	// Namespace is empty except in a benchmark. A worker in any other answers no requests.
	Namespace kv.Namespace
	// ServerSyncs is true if NATS is known to sync every message, which only an embedded server can tell.
	ServerSyncs bool
	// DigestFiles sums up the files of one of the embedded NATS server's streams. It is nil if there is no such server.
	DigestFiles func(ctx context.Context, stream string) (string, error)
	// SpareMemory is that server's too, and is called around work that reads its whole store.
	SpareMemory func() (done func())
	// Data is the folder of the embedded NATS server, or empty if there is none.
	Data string
	// ClientOptions are given to the client of each target.
	ClientOptions []target.Option
	// Session is the id of the MCP session whose calls this worker makes. It is empty outside a wrap.
	Session string
	// Desktop is nil unless the worker is that of a wrap, or of a command on a wrap's store.
	Desktop *Desktop
	Log     zerolog.Logger
}

// Worker is one running worker.
type Worker struct {
	Options
	Store *kv.Store
	// Agents and Operators are what the front ends for each work through.
	Agents    *agents.Service
	Operators *operators.Service
	Catalog   *catalog.Catalog
	// Calls is what the proxy and wrap work through.
	Calls *calls.Service

	ballast  []byte
	inForce  atomic.Pointer[setup]
	secrets  secret.Pool
	registry *fleet.Registry
	callers  *fleet.Callers
	// handler is copied for each target. As it is, it answers for targets that have no profile.
	handler   handler.Handler
	flow      *flow.Control
	telemetry *telemetry.Telemetry
	consumer  *consumer.Consumer
	commands  *mcptarget.Commands
	// responder is nil outside the default namespace.
	responder *natsapi.Responder

	// changing is held during a reload and the stop, and guards grace.
	changing sync.Mutex
	grace    time.Duration

	stopping atomic.Bool
	failed   chan error
	// cleanup is run by Stop, the last function first.
	cleanup []func()
}

// Start sets up what the server lacks and begins to take intents. The context bounds only the start.
func Start(ctx context.Context, nc *nats.Conn, cfg *config.Config, options Options) (*Worker, error) {
	if nc.MaxPayload() < minPayload {
		return nil, fmt.Errorf("the NATS server's max_payload is %d bytes, and a task's record needs up to %d: set it to 1MB or more", nc.MaxPayload(), minPayload)
	}
	settings := kv.SettingsOf(cfg)
	settings.Namespace = options.Namespace
	settings.Log = options.Log
	settings.ServerSyncs = options.ServerSyncs
	settings.DigestFiles = options.DigestFiles
	settings.MayChange = fleet.CheckRelease
	store, err := kv.SetUp(ctx, nc, settings)
	if err != nil {
		return nil, err
	}
	w := &Worker{Options: options, Store: store, grace: recordingTime, failed: make(chan error, 1)}
	if options.Desktop == nil { // there, memory counts for more than speed
		w.ballast = make([]byte, ballastBytes)
	}
	w.inForce.Store(&setup{config: cfg})
	for _, step := range []func(context.Context) error{w.openCommands, w.join, w.checkStore, store.SetUpResponses, w.takeCalls, w.startWork, w.answerRequests} {
		if err := step(ctx); err != nil {
			w.Stop()
			return nil, err
		}
	}
	w.consumer.Start()
	w.background(maintenance.Loops(store, maintenance.Options{Retention: cfg.Retention, Recheck: w.handler.Recheck, Log: w.Log})...)
	return w, nil
}

// checkStore fails with kv.ErrLost if the store has lost a task's record, and stops the worker if it does later.
func (w *Worker) checkStore(ctx context.Context) error {
	check := maintenance.LossCheck{Store: w.Store, AlwaysSearchUpTo: maintenance.SmallStore, SpareMemory: w.SpareMemory, Log: w.Log}
	if err := check.Await(ctx); err != nil {
		return err
	}
	w.onStop(check.LeaveCheckpoint)
	w.background(check.AfterRestarts(w.fail), check.MakeUpSearch(w.fail))
	return nil
}

// startWork begins to take the intents and decisions of every target in the configuration.
func (w *Worker) startWork(ctx context.Context) (err error) {
	cfg := w.Config()
	if w.flow, err = flow.Start(w.Store, w.Log); err != nil {
		return err
	}
	w.telemetry = telemetry.Start(ctx, w.Log)
	w.telemetry.Registry.MustRegister(telemetry.Gauges{Store: w.Store, Board: w.flow.Board(), Ready: w.Ready})
	w.handler = handler.Handler{
		Store: w.Store, Backlog: w.Store, Now: now, Sleep: clock.Sleep, Stopping: w.stopping.Load, KeepBodies: func() bool { return w.Config().KeepBodies },
		Outbox: w.telemetry.Outbox(w.Store), Bind: unknownTarget, Follow: w.telemetry.Follow,
		Policy: policy{w, quota.NewCharger(w.Store, cfg.Retention)}, RunsElsewhere: w.registry.RunsElsewhere,
		CallerWaits: w.callerWaits, Lease: cfg.Lease, Retention: cfg.Retention, Log: w.Log,
	}
	if cfg.Replicas > 1 {
		w.handler.StaleFor = deposedFor
	}
	fallback := w.handler
	w.consumer = consumer.New(w.Store, &fallback, w.Log)
	if w.Desktop != nil {
		fallback.Policy = nil // this worker's says nothing about the targets of others
		fallback.Bind = w.Desktop.bindOthers
		w.consumer.Absence = w.Desktop.Absence
	}
	verifications := telemetry.NewVerifications()
	w.telemetry.Registry.MustRegister(verifications)
	w.Agents = agents.New(w.Store, agents.Worker{
		Config: w.Config, Target: w.Target, Validate: w.validate,
		RunQuery: w.consumer.RunQuery, HoldReads: w.consumer.HoldReads, QueryRefused: w.telemetry.QueryRefused,
	})
	w.Operators = operators.New(w.Store, operators.Worker{
		Config: w.Config, Target: w.Target,
		AcquireRead: w.consumer.AcquireRead, HoldReads: w.consumer.HoldReads, Verified: verifications.Count,
	})
	return w.apply(ctx, cfg)
}

// answerRequests starts everything that answers on NATS.
func (w *Worker) answerRequests(context.Context) error {
	if w.Namespace != kv.Default {
		return nil
	}
	nc := w.Store.Conn
	subscribers, subscribersErr := w.Store.ServeSubscribers()
	operations, operationsErr := w.Catalog.Serve(nc)
	w.onStop(func() { _, _ = subscribers.Unsubscribe(), operations.Unsubscribe() }) // they may be nil, or the connection closed
	var err error
	if w.responder, err = natsapi.Start(nc, w.Agents, w.calls); err == nil {
		w.onStop(w.responder.Stop)
	}
	// Until the server has the subscriptions, it tells a request that no worker runs. If the connection
	// drops meanwhile, they are sent again when it is back.
	_ = nc.Flush()
	return errors.Join(subscribersErr, operationsErr, err)
}

// calls returns what this worker can do for commands and for other workers, by subject.
func (w *Worker) calls() map[string]service.Handler {
	handlers := w.Operators.Calls()
	maps.Copy(handlers, w.Agents.Calls())
	return handlers
}

func (w *Worker) onStop(cleanup func()) { w.cleanup = append(w.cleanup, cleanup) }

// background runs loops until the worker stops.
func (w *Worker) background(loops ...loop.Loop) { w.onStop(loop.Start(w.Log, loops...)) }

// Failed gets an error if the worker must stop.
func (w *Worker) Failed() <-chan error { return w.failed }

func (w *Worker) fail(err error) {
	select {
	case w.failed <- err:
	default: // it is stopping already
	}
}

// now is the wall clock alone. Workers compare each other's times, and a monotonic clock stands
// still while a machine sleeps.
func now() time.Time { return time.Now().UTC() }

// Config is the configuration in force.
func (w *Worker) Config() *config.Config { return w.inForce.Load().config }

// Target is the client for a target of the configuration in force, or nil.
func (w *Worker) Target(name string) *target.Client {
	if s := w.inForce.Load().targets[name]; s != nil {
		return s.client.Load()
	}
	return nil
}

// Ready reports whether intents are being taken.
func (w *Worker) Ready() bool { return w.consumer.Ready() }

// Metrics gives the worker's metrics, to which a front end may add its own.
func (w *Worker) Metrics() *prometheus.Registry { return w.telemetry.Registry }

// Stop claims no more sends, finishes and records those in flight, and returns.
func (w *Worker) Stop() {
	if w.stopping.Swap(true) {
		return
	}
	if w.consumer != nil {
		w.stopWork()
	}
	for _, cleanup := range slices.Backward(w.cleanup) {
		cleanup()
	}
}

func (w *Worker) stopWork() {
	w.changing.Lock()
	defer w.changing.Unlock()
	w.flow.Stop()
	w.consumer.Stop(w.grace)
	for _, s := range w.inForce.Load().targets {
		s.client.Load().Close()
	}
	w.telemetry.Stop()
}

func (w *Worker) bind(agent, name string, in *intent.Intent, fingerprint string) handler.Binding {
	if s := w.inForce.Load().targets[name]; s != nil {
		return s.bind(agent, name, in, fingerprint)
	}
	return unknownTarget(agent, name, in, fingerprint)
}

func (w *Worker) validate(agent, name string, in *intent.Intent, fingerprint string) string {
	if !w.Config().Agents.Allows(agent, name, in.Operation) {
		return "" // it will be rejected as not allowed, whatever else is wrong with it
	}
	binding := w.bind(agent, name, in, fingerprint)
	unbound := binding.Unbound
	if binding.Prepare != nil {
		unbound = binding.Prepare(context.Background()) // the target's timeout bounds it
	}
	if unbound != nil && unbound.Reason == wire.InvalidIntent && !in.Unfilled() {
		return unbound.Cause
	}
	return ""
}

func unknownTarget(_, name string, _ *intent.Intent, _ string) handler.Binding {
	return handler.Binding{Unbound: &handler.Unbound{Reason: wire.UnknownTarget, Cause: "no worker has a profile for the target " + name}}
}
