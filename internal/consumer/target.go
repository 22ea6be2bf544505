package consumer

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/consumer/fair"
	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/limit"
)

// spareDecisions is how many decisions a worker can take for a target beyond those that run or wait
// to, so that a person's decision is applied at once however busy the target is.
const spareDecisions = 32

// Target consumes one target's intents and decisions.
type Target struct {
	*Consumer
	name string
	gate *flow.Gate
	// slots bounds the tasks that run at once to concurrency.
	slots       *fair.Slots
	concurrency int
	// queuedDecisions bounds the decisions that wait for a slot. One agent's leave room for the others'.
	queuedDecisions *limit.Pool
	// queries bounds the queries that run beside the tasks. For an MCP command it is commandQueries, which take
	// up to half of the tasks' slots.
	queries, commandQueries *limit.Pool

	// lastComeBack is when the latest decision that was put off is due. The consumer's mutex guards it.
	lastComeBack time.Time

	intents, decisions *puller
	backlog            *backlogScanner
	stopServing        func()
	releaseNotes       func()
	// pulling ends with the consumer's, or when this target alone is stopped.
	pulling     context.Context
	stopPulling context.CancelFunc
}

// Target sets up a target's consumers. The result must be started or stopped. The context bounds only the setting up.
func (c *Consumer) Target(ctx context.Context, name string, concurrency int, gate *flow.Gate, h *handler.Handler) (_ *Target, err error) {
	t := &Target{
		Consumer: c, name: name, gate: gate,
		slots: fair.NewSlots(concurrency), concurrency: concurrency,
		queuedDecisions: limit.NewPool(int64(concurrency+spareDecisions/2), int64(concurrency)),
		queries:         newQueryPool(concurrency), commandQueries: newQueryPool(concurrency / 2),
	}
	intents, decisions := c.sources(h)
	// A task frees its credit with its slot. A quarter more are prefetched, so that no slot waits for a pull.
	credits := concurrency + concurrency/4
	t.intents = newPuller(t, intents, credits)
	t.decisions = newPuller(t, decisions, 2*concurrency+spareDecisions)
	t.backlog = newBacklogScanner(t, h)

	notes, releaseNotes, err := c.openNotes(name)
	if err != nil {
		return nil, err
	}
	t.releaseNotes = releaseNotes
	t.intents.overtaker = newOvertaker(t.intents, notes, credits)
	stop, err := fleet.Serve(c.store, name)
	if err != nil {
		t.releaseNotes()
		return nil, err
	}
	t.stopServing = sync.OnceFunc(stop)
	t.pulling, t.stopPulling = context.WithCancel(c.pulling)
	for _, p := range []*puller{t.intents, t.decisions} {
		if err := p.attach(ctx); err != nil {
			t.Stop()
			return nil, err
		}
	}
	return t, nil
}

// Start begins to take messages.
func (t *Target) Start() {
	t.mu.Lock()
	t.targets[t.name] = t
	t.mu.Unlock()
	t.loops.Go(func() {
		var decisions sync.WaitGroup
		decisions.Go(t.decisions.run)
		t.intents.run()
		decisions.Wait()
		t.Stop()
	})
}

// Stop takes no more messages. It does not wait for those in hand, which go on to their end.
func (t *Target) Stop() {
	t.stopPulling()
	t.stopServing()
	t.releaseNotes()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.targets[t.name] == t {
		delete(t.targets, t.name)
	}
}

// withSlot makes a delivery wait for one of the target's slots before its task runs. A decision
// waits only if few others do; otherwise it comes back later, so that it blocks none behind it.
func (t *Target) withSlot(d handler.Delivery, decision bool, deliveries uint64) handler.Delivery {
	taken, hasSlot, holder := time.Now(), false, ""
	d.Enter = func(agent string) (time.Time, bool) {
		if !hasSlot && decision {
			leaveQueue, ok := t.queuedDecisions.TryAcquire(agent, 1)
			if !ok {
				return time.Now().Add(t.decisionDelay(deliveries)), false
			}
			defer leaveQueue()
		}
		holder = agent
		hasSlot = hasSlot || t.slots.Acquire(t.pulling, agent) == nil
		// An intent is bound to its profile before it waits. After a reload it comes back for the new one.
		return time.Now(), hasSlot && (decision || !t.gate.ReloadedSince(taken))
	}
	d.Exit = func() {
		if hasSlot {
			hasSlot = false
			t.slots.Release(holder)
		}
	}
	return d
}

// decisionDelay is how long a decision that cannot go on yet stays away. It grows with each delivery, to
// about 10 s. Where thousands wait, as when one dependency has woken them all, it grows further, so that they
// come back one after another and leave the worker time to run them.
func (t *Target) decisionDelay(deliveries uint64) time.Duration {
	delay := time.Duration(min(max(deliveries, 1), 40)) * 250 * time.Millisecond
	t.mu.Lock()
	defer t.mu.Unlock()
	now, spacing := time.Now(), time.Duration(min(deliveries, 8))*time.Millisecond
	t.lastComeBack = clock.Later(t.lastComeBack, now).Add(spacing)
	return max(delay/2+rand.N(delay), t.lastComeBack.Sub(now))
}
