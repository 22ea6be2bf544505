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
	// While a single server syncs a burst of intents that were published one by one, it sends nothing from their
	// stream, for seconds on a slow disk. The client then gives a pull up, and strands what the server had set aside
	// for it. So after one such pull, those of the next patientFor stay open for patientPullLife.
	patientFor, patientPullLife = time.Minute, 9 * time.Second
	// checkAfterPulls is after how many empty pulls a puller makes sure that its consumer is still there.
	checkAfterPulls = 20
	// rampPoll is how often a puller that is resuming after a hold asks whether it may take more.
	rampPoll = 5 * time.Millisecond
	// starvedPoll is how often a puller that has no credit looks for agents that hold nothing.
	starvedPoll = 100 * time.Millisecond
	// maxAcking bounds the messages that have given up their credit, and have yet to be recorded or acknowledged.
	// A server that syncs each ack can be slower than the work.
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
	ackWindow           *ackWindow
	inHand, bytesInHand atomic.Int64
	handlers            sync.WaitGroup
	// overtaker is nil for decisions. withoutCredit counts the intents that it has started beyond the credits.
	overtaker     *overtaker
	withoutCredit atomic.Int64
	// postponed is signalled when a message that had come back is put off to a later time again.
	postponed chan struct{}
	// interrupt, if set, ends the long pull that is open.
	interrupt atomic.Pointer[context.CancelFunc]

	// stalledAt is when a pull last went unanswered.
	stalledAt time.Time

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
		ackWindow: newAckWindow(),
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
		if p.overtaker != nil {
			p.overtaker.startAt(consumer.CachedInfo().Delivered.Stream)
		}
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

// interruptIfReconnected ends a long pull that the server may have forgotten.
func (p *puller) interruptIfReconnected(reconnects uint64) {
	if cancel := p.interrupt.Load(); cancel != nil && reconnects != p.reconnects.Load() {
		(*cancel)()
	}
}

// run pulls until the target is stopped, and then waits for the messages in hand.
func (p *puller) run() {
	defer p.handlers.Wait()
	for emptyPulls := 0; p.awaitCredit(); {
		n := 1
		for most := p.awaitIntake(); n < most && p.credits.TryAcquire(1); {
			n++
		}
		if p.pulling.Err() != nil {
			return
		}
		taken, err := p.spend(n, emptyPulls > 0)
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

// awaitCredit takes a credit, and reports false if the target is stopped first. While slow writes hold every
// credit, it looks for agents that have none.
func (p *puller) awaitCredit() bool {
	if p.overtaker == nil {
		return p.credits.Acquire(p.pulling, 1) == nil
	}
	for p.pulling.Err() == nil {
		ctx, cancel := context.WithTimeout(p.pulling, starvedPoll)
		err := p.credits.Acquire(ctx, 1)
		cancel()
		if err == nil {
			return true
		}
		if p.pulling.Err() == nil && p.bytesInHand.Load() <= limit.UnparsedShare {
			p.overtaker.feedStarved()
		}
	}
	return false
}

// spend starts up to n messages, each with a credit, and returns their number.
func (p *puller) spend(n int, idle bool) (taken int, err error) {
	if p.overtaker == nil {
		return p.pull(n, idle)
	}
	taken, pull := p.overtaker.spend(n)
	if pull == 0 {
		return taken, nil
	}
	return p.pull(pull, idle)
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
			if p.gate.Intake().Wait == 0 {
				p.overtaker.intakeOpened()
			}
		}
		if most > 0 {
			return most
		}
	}
}

// pull fetches up to n messages, and returns how many it has started to handle, each with a credit.
func (p *puller) pull(n int, idle bool) (taken int, err error) {
	began := time.Now()
	n, life := p.pullLimits(n, idle, began)
	option, ctx := jetstream.FetchMaxWait(pullLife), context.Background()
	if life > pullLife { // a shutdown cannot wait this pull out
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(p.pulling, life)
		defer cancel()
		p.interrupt.Store(&cancel)
		option = jetstream.FetchContext(ctx)
	}
	batch, err := p.consumer.Fetch(n, option)
	if err != nil {
		return 0, err
	}
	received := 0
	for m := range batch.Messages() {
		received++
		if p.accept(m) {
			taken++
		}
	}
	unanswered := life == pullLife && time.Since(began) > 2*pullLife
	if unanswered && p.fallback.StaleFor == 0 && !p.reconnected() { // with replicas, it is a leader that has gone
		p.stalledAt = time.Now()
		p.ackWindow.narrow()
	}
	if p.overtaker != nil {
		p.overtaker.pulled(received == n)
	}
	if ctx.Err() != nil {
		return taken, nil
	}
	return taken, batch.Error()
}

// pullLimits returns how many messages the next pull asks for, and how long it stays open.
func (p *puller) pullLimits(n int, idle bool, now time.Time) (int, time.Duration) {
	if now.Sub(p.stalledAt) < patientFor {
		return n, patientPullLife
	}
	if !idle {
		return n, pullLife
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if life := min(idlePullStep*time.Duration(len(p.targets)), longestIdlePull); life > 2*pullLife {
		return 1, life // if it is cut off, it strands no more than one message
	}
	return n, pullLife
}

// accept starts to handle a delivered message, unless that is being done already.
func (p *puller) accept(m jetstream.Msg) bool {
	w, err := kv.WorkOf(m)
	if err != nil {
		return false
	}
	meta, _ := m.Metadata() // WorkOf has parsed it
	j := &job{message: m, work: w, deliveries: meta.NumDelivered, unseen: meta.NumDelivered == 1, hasCredit: true}
	if p.overtaker != nil {
		held, seen := p.overtaker.onDelivery(w, meta.NumPending)
		if held {
			_ = m.NakWithDelay(heldElsewherePause) // or else it comes again after a lease
			return false
		}
		j.unseen = j.unseen && !seen
	}
	if !p.lease(p.idOf(w.Seq), m) {
		return false
	}
	if p.overtaker != nil {
		p.overtaker.turns.Delivered(w.Agent)
	}
	p.begin(j)
	return true
}
