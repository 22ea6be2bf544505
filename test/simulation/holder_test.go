package simulation

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/task"
)

var (
	errDead = errors.New("the worker has crashed")
	errAway = errors.New("NATS did not answer")
)

// holder is a worker with one delivered message. It is a coroutine that gives way at each step
// outside itself, where it may also pause or crash.
type holder struct {
	*world
	message *message
	// skew keeps any two clocks within the margin of each other.
	skew time.Duration
	dead bool
	// handedAt is when it got its message, and stops how often all workers had been stopped by then.
	handedAt time.Duration
	stops    int
	// offline is true for what is no worker but a recovery, to which nothing happens.
	offline bool
	// address is that of the profile which the holder has bound.
	address string
	// lookedAt is the time that the holder's first view of the target since it last loaded a record is from, or -1.
	lookedAt time.Duration
	// lastRead is the content that its latest read found.
	lastRead string
	// listed is true if its latest lookup had a match.
	listed bool

	// permittedAt is when it last got a permit from flow control.
	permittedAt time.Duration
	// hangUp makes the caller leave, if the holder is a front end.
	hangUp func()

	yield  func(struct{}) bool
	resume func()
	stop   func()
}

// crew keeps idle coroutines between histories, since growing a stack costs more than a history does.
type crew struct{ idle []*holder }

func (c *crew) hand(w *world, m *message) {
	if w.nats.down {
		return // it comes again
	}
	if len(c.idle) == 0 {
		h := &holder{}
		next, stop := iter.Pull(func(yield func(struct{}) bool) {
			for h.yield = yield; ; {
				h.handle()
				if c.idle = append(c.idle, h); !yield(struct{}{}) {
					return
				}
			}
		})
		h.resume, h.stop = func() { next() }, stop
		c.idle = append(c.idle, h)
	}
	h := c.idle[len(c.idle)-1]
	c.idle = c.idle[:len(c.idle)-1]
	h.world, h.message, h.dead, h.skew = w, m, false, w.upTo(margin-ms)-margin/2
	h.handedAt, h.stops = w.now, w.nats.stops
	h.resume()
}

func (c *crew) dismiss() {
	for _, h := range c.idle {
		h.stop()
	}
}

func (h *holder) clock() time.Time { return epoch.Add(h.now + h.skew) }

func (h *holder) handle() {
	m := h.message
	m.deliveries++
	h.lookedAt, h.listed = -1, false
	if m.calls != nil {
		m.calls(h)
		return
	}
	if m.holders++; m.holders > 1 {
		h.reached["two holders"]++
	} else {
		// Workers that hold one intent at the same moment are assumed to agree on whether it is valid.
		m.invalid = !m.Decision && h.now < h.scenario.requireUntil
	}
	defer func() { m.holders-- }()
	if h.mishap(h.upsets) && m.Seq != 0 {
		h.deliverAfter(m, h.upTo(20*ms)) // a stale nak, or a server that has restarted
	}

	d := handler.Handler{
		Store: h, Backlog: h, Policy: h, Now: h.clock, KeepBodies: func() bool { return false }, Stopping: func() bool { return h.mishap(h.upsets / 4) },
		Sleep: func(_ context.Context, d time.Duration) error { return h.sleep(d) },
		Flow:  func(t *task.Task) handler.Permit { return &permit{holder: h, task: t} },
		// A worker that scans a backlog works on a message beside its holder.
		Offline: h.mishap(h.upsets),
		Follow:  func(ctx context.Context, _ *task.Task) (context.Context, func(error)) { return ctx, func(error) {} },
		Outbox:  h, Bind: h.bind, CallerWaits: h.callerWaits, Lease: lease, Retention: h.retention.length, Log: zerolog.Nop(),
	}
	if h.deposed {
		d.StaleFor = staleFor
	}
	defer h.takeOrder(&d)()
	if !m.sweeps.IsZero() {
		_ = d.Recheck(context.Background(), m.sweeps) // the next pass tries again
		return
	}
	handle := d.Intent
	if m.Decision {
		handle = d.Decision
	}
	result, err := handle(context.Background(), handler.Delivery{
		Agent: "writer", Target: "blog", Seq: m.Seq, StoredAt: epoch.Add(m.storedAt), Data: m.data, Fresh: m.deliveries == 1,
		Enter: func(string) (time.Time, bool) { return time.Time{}, true },
		Exit:  func() {},
	})
	_ = h.call(func() {
		switch {
		case err != nil:
			h.deliverAfter(m, 20*ms)
		case result.Disposition == handler.Ack:
			m.acked = true
		case result.Disposition == handler.Defer:
			h.deliverAfter(m, max(result.At.Sub(h.clock()), ms))
		}
	})
}

func (h *holder) sleep(d time.Duration) error {
	if h.offline {
		return nil
	}
	h.dead = h.dead || h.broken != ""
	if !h.dead {
		h.after(d, h.resume)
		h.yield(struct{}{})
	}
	h.dead = h.dead || h.stops != h.nats.stops
	if h.dead {
		return errDead
	}
	return nil
}

// upset may pause the worker, for longer than its lease too, or crash it.
func (h *holder) upset() error {
	switch {
	case h.dead:
		return errDead
	case !h.mishap(h.upsets / 2):
		return nil
	case h.chance(0.4):
		h.reached["crash"]++
		h.log("holder of %d crashes", h.message.Seq)
		h.dead = true
		return errDead
	}
	return h.sleep(h.upTo(pick(h.world, lease/2, 5*lease)))
}

// call is one round trip to NATS. The worker can be upset before its effect and after, and the
// call can fail with or without its effect.
func (h *holder) call(effect func()) error {
	if h.offline {
		effect()
		return nil
	}
	if err := errors.Join(h.sleep(h.upTo(2*ms)), h.upset()); err != nil {
		return err
	}
	away := h.mishap(h.upsets / 8)
	if !away || h.chance(0.5) {
		effect()
	}
	if err := h.upset(); err != nil || !away {
		return err
	}
	return errAway
}
