// Package consumer brings stored intents and decisions to the driver: delivery, leases, flow control
// and acks. Each target has consumers of its own, so that its backlog delays no other.
package consumer

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/driver"
)

// Config says what to consume.
type Config struct {
	Streams *broker.Streams
	Driver  *driver.Driver
	// Concurrency holds, for each target that has a profile, how many of its tasks may run at once.
	Concurrency map[string]int
	// Repair sets the streams up again, after one has gone.
	Repair func(context.Context) error
	Log    zerolog.Logger
}

// Consumer is all of one worker's consuming.
type Consumer struct {
	Config
	lanes   []*lane
	serving []*nats.Subscription
	// trouble logs what may come a thousand times a second, such as a full store.
	trouble zerolog.Logger

	// pulling ends when no more messages should be taken, and working when those held must be dropped.
	pulling, working         context.Context
	stopPulling, stopWorking context.CancelFunc
	loops, handlers, leases  sync.WaitGroup
}

// source is one of the two streams of work.
type source struct {
	name    string
	stream  jetstream.Stream
	subject func(target string) string
	handle  func(context.Context, driver.Delivery) (driver.Result, error)
}

func (c *Consumer) sources() (intents, decisions source) {
	return source{"intents", c.Streams.Intents, func(target string) string { return wire.IntentSubject("*", target) }, c.Driver.Intent},
		source{"decisions", c.Streams.Decisions, broker.DecisionSubject, c.Driver.Decision}
}

// consumerName is that of the durable consumer which all workers with the target's profile share.
func (s source) consumerName(target string) string { return s.name + "-" + target }

// Start sets up the targets' consumers and begins to take messages. The context bounds only the start.
func Start(ctx context.Context, config Config) (*Consumer, error) {
	c := &Consumer{Config: config, trouble: config.Log.Sample(&zerolog.BurstSampler{Burst: 5, Period: 5 * time.Second})}
	c.pulling, c.stopPulling = context.WithCancel(context.Background())
	c.working, c.stopWorking = context.WithCancel(context.Background())
	for target, concurrency := range c.Concurrency {
		if err := c.addTarget(ctx, target, concurrency); err != nil {
			c.Stop(0)
			return nil, fmt.Errorf("target %s: %w", target, err)
		}
	}
	for _, l := range c.lanes {
		c.loops.Go(l.pull)
	}
	c.loops.Go(newSweeper(c).run)
	c.leases.Go(c.keepLeases)
	return c, nil
}

func (c *Consumer) addTarget(ctx context.Context, target string, concurrency int) error {
	serving, err := c.Streams.Conn.Subscribe(broker.ServesSubject(target), func(m *nats.Msg) { _ = m.Respond(nil) })
	if err != nil {
		return err
	}
	c.serving = append(c.serving, serving)

	intents, decisions := c.sources()
	running := newPlaces(concurrency)
	for _, l := range []*lane{
		newLane(c, intents, target, concurrency, running.wait),
		newLane(c, decisions, target, 2*concurrency+spareDecisions, running.waitIfFew),
	} {
		if err := l.attach(ctx); err != nil {
			return err
		}
		c.lanes = append(c.lanes, l)
	}
	return nil
}

// Ready reports whether every target's intents are being taken.
func (c *Consumer) Ready() bool {
	for _, l := range c.lanes {
		if !l.attached.Load() {
			return false
		}
	}
	return c.pulling.Err() == nil && c.Streams.Conn.IsConnected()
}

// Stop takes no more messages, and gives those in hand up to grace to finish.
func (c *Consumer) Stop(grace time.Duration) {
	c.stopPulling()
	cutOff := time.AfterFunc(grace, c.stopWorking)
	defer cutOff.Stop()
	c.loops.Wait()
	c.handlers.Wait()
	c.stopWorking()
	c.leases.Wait()
	for _, serving := range c.serving {
		_ = serving.Unsubscribe()
	}
	_ = c.Streams.Conn.FlushTimeout(time.Second) // the last naks hand their messages on at once
}

// keepLeases tells the server, three times a lease, that the messages in hand are being worked on.
func (c *Consumer) keepLeases() {
	for broker.Sleep(c.working, c.Driver.Lease/3) == nil {
		for _, l := range c.lanes {
			l.renew()
		}
	}
}

// errorPause is how long a message keeps its place after an error, so that a broken store is not
// hammered, and errorDelay how long it then stays away.
const (
	errorPause = 100 * time.Millisecond
	errorDelay = time.Second
)

// deliver hands a message to the driver. No error and no panic loses it, or stops any other.
func (c *Consumer) deliver(s source, d driver.Delivery) (result driver.Result) {
	var err error
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
		if err != nil {
			c.trouble.Error().Err(err).Str("target", d.Target).Str("stream", s.name).Uint64("seq", d.Seq).Msg("a message is kept, and will be tried again")
			_ = broker.Sleep(c.pulling, errorPause)
			result = driver.Result{Fate: driver.Defer, At: time.Now().Add(errorDelay)}
		}
	}()
	result, err = s.handle(c.working, d)
	return result
}
