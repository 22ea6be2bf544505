// Package consumer brings stored intents and decisions to the handler, and deals with leases, flow
// control and acks. Each target has consumers of its own, so that its backlog delays no other.
//
// As a rule the server delivers a message to a puller. An intent that is behind another agent's backlog is read
// in place by the puller's overtaker, and a message whose target is held or unknown by a scanner.
package consumer

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/limit"
	"github.com/writeproof/writeproof/internal/loop"
)

// After an error a message keeps its credit for errorPause, so that a broken store is not hammered,
// and comes back after errorDelay.
const (
	errorPause = 100 * time.Millisecond
	errorDelay = time.Second
)

// Consumer is all of one worker's consuming.
type Consumer struct {
	// Absence is how long after it was stored an intent waits for a worker that has its target. Set it before Start.
	Absence time.Duration

	store *kv.Store
	// fallback handles the messages of targets that no worker serves.
	fallback *handler.Handler
	// log is sampled, because trouble such as a full store can come a thousand times a second.
	log zerolog.Logger
	// memory bounds the large intents that are being handled.
	memory *limit.Memory

	mu      sync.Mutex
	targets map[string]*Target
	// notesByTarget has the notes of each target that is set up and not stopped.
	notesByTarget map[string]*notes
	// leased holds the delivered messages that are being handled.
	leased map[messageID]message

	// pulling ends when no more messages should be taken, and working when those in hand must be dropped.
	pulling, working         context.Context
	stopPulling, stopWorking context.CancelFunc
	loops, renewing          sync.WaitGroup
}

type messageID struct {
	queue string
	seq   uint64
}

// source is a work queue, and the handler's method for its messages.
type source struct {
	*kv.WorkQueue
	handle func(context.Context, handler.Delivery) (handler.Result, error)
}

func (c *Consumer) sources(h *handler.Handler) (intents, decisions source) {
	return source{c.store.IntentQueue(), h.Intent}, source{c.store.DecisionQueue(), h.Decision}
}

// New returns a consumer that has no targets yet. It must be stopped. The fallback handler gets the
// messages of targets that no worker has a profile for.
func New(store *kv.Store, fallback *handler.Handler, log zerolog.Logger) *Consumer {
	c := &Consumer{
		store: store, fallback: fallback, log: log.Sample(&zerolog.BurstSampler{Burst: 5, Period: 5 * time.Second}),
		memory: limit.NewMemory(0), targets: map[string]*Target{}, leased: map[messageID]message{},
		notesByTarget: map[string]*notes{},
	}
	c.pulling, c.stopPulling = context.WithCancel(context.Background())
	c.working, c.stopWorking = context.WithCancel(context.Background())
	renewing := loop.Loop{Pass: c.renewLeases, Pause: loop.Every(fallback.Lease / 3)}
	c.renewing.Go(func() { renewing.Run(c.working, c.log) })
	return c
}

// Start begins the scans. The targets must be started first, or they would count as unknown.
func (c *Consumer) Start() {
	watching := loop.Loop{Pass: c.watchTargets, Pause: loop.Every(scanEvery)}
	cancelling := loop.Loop{Pass: c.followCancellations, Pause: loop.Every(errorDelay), Failure: "cannot listen for cancelled keys"}
	for _, l := range []loop.Loop{(&orphanScanner{Consumer: c}).loop(), watching, cancelling} {
		c.loops.Go(func() { l.Run(c.pulling, c.log) })
	}
}

// watchTargets is one pass for all targets, so that an idle target needs no timer of its own.
func (c *Consumer) watchTargets(context.Context) error {
	reconnects := c.store.Conn.Stats().Reconnects
	for _, t := range c.running() {
		t.backlog.startIfHeld()
		t.intents.interruptIfReconnected(reconnects)
		t.decisions.interruptIfReconnected(reconnects)
	}
	return nil
}

func (c *Consumer) running() []*Target {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.targets))
}

// Ready reports whether every target's intents are being taken, as far as flow control allows.
func (c *Consumer) Ready() bool {
	detached := func(t *Target) bool { return !t.intents.attached.Load() || !t.decisions.attached.Load() }
	return !slices.ContainsFunc(c.running(), detached) && c.pulling.Err() == nil && c.store.Conn.IsConnected()
}

// Stop takes no more messages, and gives those in hand up to grace to finish.
func (c *Consumer) Stop(grace time.Duration) {
	c.stopPulling()
	cutOff := time.AfterFunc(grace, c.stopWorking)
	defer cutOff.Stop()
	c.loops.Wait()
	c.stopWorking()
	c.renewing.Wait()
	_ = c.store.Conn.FlushTimeout(time.Second) // the last naks hand their messages on at once
}

// lease notes a delivered message. It reports false if this worker is handling it already.
func (c *Consumer) lease(id messageID, m message) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, twice := c.leased[id]
	c.leased[id] = m
	return !twice
}

func (c *Consumer) endLease(id messageID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.leased, id)
}

// renewLeases tells the server that the messages in hand are being worked on. It runs three times a lease.
func (c *Consumer) renewLeases(context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.leased {
		_ = m.InProgress() // a lease that lapses costs a reconciliation, never a duplicate
	}
	return nil
}

// deliveryOf describes a message that may run at once.
func deliveryOf(w *kv.Work) handler.Delivery {
	return handler.Delivery{
		Agent: w.Agent, Target: w.Target, Seq: w.Seq, StoredAt: w.StoredAt, Data: w.Data, Trace: traceOf(w.Header),
		Enter: func(string) (time.Time, bool) { return time.Time{}, true }, Exit: func() {},
	}
}

// deliver hands a message to the handler. No error and no panic loses it, or stops any other.
func (c *Consumer) deliver(s source, d handler.Delivery) (result handler.Result) {
	var err error
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
		d.Exit()
		if err != nil {
			c.log.Error().Err(err).Str("target", d.Target).Str("stream", s.Name()).Uint64("seq", d.Seq).Msg("a message is kept, and will be tried again")
			_ = clock.Sleep(c.pulling, errorPause)
			result = handler.Result{Disposition: handler.Defer, At: time.Now().Add(errorDelay)}
		}
	}()
	ctx, account := c.memory.Open(ContinueTrace(c.working, d.Trace), d.Target)
	defer account.Close()
	if limit.Reserve(ctx, d.Data) != nil { // the worker is stopping
		return handler.Result{Disposition: handler.Defer}
	}
	enter := d.Enter
	d.Enter = func(agent string) (time.Time, bool) {
		account.Freeze() // tasks that hold memory wait for slots, so one with a slot must not wait for memory
		return enter(agent)
	}
	result, err = s.handle(ctx, d)
	return result
}
