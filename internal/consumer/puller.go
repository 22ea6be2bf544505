package consumer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/limit"
)

const (
	// pullLife is how long one pull stays open. A shutdown waits it out, because a pull that is cut
	// off strands what was on its way for a whole lease.
	pullLife = 500 * time.Millisecond
	// An idle target's pull stays open for idlePullStep times the number of targets, up to
	// longestIdlePull, so that idling costs about the same however many there are.
	idlePullStep    = 40 * time.Millisecond
	longestIdlePull = 20 * time.Second
	// checkAfterPulls is after how many empty pulls a puller makes sure that its consumer is still there.
	checkAfterPulls = 20
	// rampPoll is how often a puller that is resuming after a hold asks whether it may take more.
	rampPoll = 5 * time.Millisecond
	// maxAcking bounds the acks that a puller waits for. A server that syncs each can be slower than the work.
	maxAcking = 1024
	// maxPull bounds one pull of intents, whose sizes are not known until they have come.
	maxPull = 128
)

// puller takes one target's messages from one queue. It pulls only as many as it has credits for, so
// that none waits in a buffer while its lease runs.
type puller struct {
	*Target
	source              source
	credits, acking     *semaphore.Weighted
	inHand, bytesInHand atomic.Int64
	handlers            sync.WaitGroup
	// postponed is signalled when a message that had come back is put off to a later time again.
	postponed chan struct{}
	// interrupt, if set, ends the idle pull that is open.
	interrupt atomic.Pointer[context.CancelFunc]

	attached atomic.Bool
	consumer jetstream.Consumer
	// A server that restarts forgets delivery counts. So only a message stored after lastSeq, while
	// the connection has had just this many reconnects, is known to be delivered for the first time.
	lastSeq    uint64
	reconnects atomic.Uint64
}

func newPuller(t *Target, s source, credits int) *puller {
	return &puller{
		Target: t, source: s, postponed: make(chan struct{}, 1),
		credits: semaphore.NewWeighted(int64(credits)), acking: semaphore.NewWeighted(maxAcking),
	}
}

// attach finds or creates the consumer. The first time, it also brings its lease up to date.
func (p *puller) attach(ctx context.Context) error {
	reconnects := p.store.Conn.Stats().Reconnects
	consumer, lastSeq, err := p.source.Consumer(ctx, p.name, p.fallback.Lease, p.consumer == nil)
	p.attached.Store(err == nil)
	if err == nil {
		p.consumer, p.lastSeq = consumer, lastSeq
		p.reconnects.Store(reconnects)
	}
	return err
}

// reattach attaches again, for as long as it takes.
func (p *puller) reattach() {
	waits := &backoff.ExponentialBackOff{InitialInterval: pullLife / 5, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: pullLife}
	_, _ = backoff.Retry(p.pulling, func() (struct{}, error) {
		err := p.attach(p.pulling)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			err = errors.Join(err, p.store.SetUpAgain(p.pulling))
		}
		return struct{}{}, err
	}, backoff.WithBackOff(waits), backoff.WithMaxElapsedTime(0), backoff.WithNotify(func(err error, _ time.Duration) {
		p.log.Warn().Err(err).Str("target", p.name).Msg("cannot take " + p.source.Name() + "; trying again")
	}))
	_ = clock.Sleep(p.pulling, 10*time.Millisecond) // a pull that fails at once must not spin
}

func (p *puller) reconnected() bool { return p.store.Conn.Stats().Reconnects != p.reconnects.Load() }

// interruptIfReconnected ends an idle pull that the server may have forgotten.
func (p *puller) interruptIfReconnected(reconnects uint64) {
	if cancel := p.interrupt.Load(); cancel != nil && reconnects != p.reconnects.Load() {
		(*cancel)()
	}
}

// run pulls until the target is stopped, and then waits for the messages in hand.
func (p *puller) run() {
	defer p.handlers.Wait()
	for emptyPulls := 0; p.credits.Acquire(p.pulling, 1) == nil; {
		n := 1
		for most := p.awaitIntake(); n < most && p.credits.TryAcquire(1); {
			n++
		}
		if p.pulling.Err() != nil {
			return
		}
		taken, err := p.pull(n, emptyPulls > 0)
		p.credits.Release(int64(n - taken))
		emptyPulls++
		if taken > 0 {
			emptyPulls = 0
		}
		if err != nil || p.reconnected() || emptyPulls%checkAfterPulls == checkAfterPulls-1 {
			p.reattach()
		}
	}
}

// awaitIntake waits until flow control allows a pull, and returns its greatest size. Decisions are
// taken at once, whatever holds their target.
func (p *puller) awaitIntake() int {
	if p == p.decisions {
		return maxAcking
	}
	for {
		in := p.gate.Intake()
		most := min(maxPull, in.Batch, in.InHand-int(p.inHand.Load()))
		if p.bytesInHand.Load() > limit.UnparsedShare {
			most = 0
		}
		if most < 1 {
			in.Wait = rampPoll
		}
		if in.Wait > 0 {
			var postponed <-chan struct{}
			if in.SkipPostponed {
				postponed = p.postponed
			}
			select {
			case <-time.After(in.Wait):
			case <-postponed:
			case <-p.pulling.Done():
				return 0
			}
		}
		if most > 0 {
			return most
		}
	}
}

// pull fetches up to n messages, and returns how many it has started to handle, each with a credit.
func (p *puller) pull(n int, idle bool) (taken int, err error) {
	life, ctx := jetstream.FetchMaxWait(pullLife), context.Background()
	if idle {
		p.mu.Lock()
		idleLife := min(idlePullStep*time.Duration(len(p.targets)), longestIdlePull)
		p.mu.Unlock()
		if idleLife > 2*pullLife {
			// A shutdown cannot wait this pull out. It asks for one message, so it can strand no more.
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(p.pulling, idleLife)
			defer cancel()
			p.interrupt.Store(&cancel)
			n, life = 1, jetstream.FetchContext(ctx)
		}
	}
	batch, err := p.consumer.Fetch(n, life)
	if err != nil {
		return 0, err
	}
	for m := range batch.Messages() {
		w, err := kv.WorkOf(m)
		if err != nil || !p.lease(messageID{p.source.Name(), w.Seq}, m) {
			continue
		}
		meta, _ := m.Metadata() // WorkOf has parsed it
		deliveries := meta.NumDelivered
		d := p.withSlot(deliveryOf(w), p == p.decisions, deliveries)
		d.Fresh = deliveries == 1 && d.Seq > p.lastSeq && !p.reconnected() && !p.gate.HeldSince(d.StoredAt)
		taken++
		p.inHand.Add(1)
		p.bytesInHand.Add(int64(len(d.Data)))
		p.handlers.Go(func() { p.handle(m, d, deliveries) })
	}
	if ctx.Err() != nil {
		return taken, nil
	}
	return taken, batch.Error()
}

func (p *puller) handle(m jetstream.Msg, d handler.Delivery, deliveries uint64) {
	result := handler.Result{Disposition: handler.Defer}
	if p.pulling.Err() == nil {
		result = p.deliver(p.source, d)
	}
	if result.Disposition == handler.Ack && p.acking.Acquire(p.working, 1) == nil {
		defer p.acking.Release(1)
	}
	p.endLease(messageID{p.source.Name(), d.Seq}) // before the nak: a renewal after it would undo its delay
	p.inHand.Add(-1)
	p.bytesInHand.Add(-int64(len(d.Data)))
	p.credits.Release(1)

	switch result.Disposition {
	case handler.Ack:
		ctx, cancel := context.WithTimeout(p.working, 5*time.Second)
		defer cancel()
		if err := m.DoubleAck(ctx); err != nil {
			p.log.Warn().Err(err).Str("target", p.name).Uint64("seq", d.Seq).Msg("an ack was not confirmed; the message may come again, to no effect")
		}
	case handler.Defer:
		p.nak(m, time.Until(result.At), deliveries)
	case handler.Leave:
	}
}

func (p *puller) nak(m jetstream.Msg, delay time.Duration, deliveries uint64) {
	if delay > 0 && deliveries > 1 {
		select {
		case p.postponed <- struct{}{}:
		default:
		}
	}
	if p == p.decisions && p.gate.Intake().Wait > 0 {
		delay = max(delay, p.decisionDelay(deliveries)) // nothing else slows decisions down
	}
	if p.pulling.Err() != nil {
		delay = max(delay, pullLife) // or our own last pull would take it again
	}
	_ = m.NakWithDelay(max(delay, time.Millisecond))
}
