package consumer

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/kv"
)

const (
	// An agent often publishes its next intent as soon as it has a verdict. That would wait for the sync of
	// the ack, which is in the same stream, so the ack of a worker that is otherwise idle lets it go first by ackDelay.
	ackDelay = time.Millisecond
	// ackTimeout is how long the server has to confirm an ack.
	ackTimeout = 5 * time.Second
)

// message is a message under a lease: one that the server has delivered, or an intent that overtakes.
type message interface {
	InProgress() error
	DoubleAck(context.Context) error
	NakWithDelay(time.Duration) error
}

// job is a puller's work on one message, from its arrival to its ack.
type job struct {
	message
	work       *kv.Work
	deliveries uint64
	overtakes  bool
	// unseen is true if no worker is known to have had the message before.
	unseen bool
	// hasCredit is false for an intent that was started beyond the puller's credits.
	hasCredit bool
	// acking is true once the job counts toward maxAcking, and released once it has made room for the next.
	acking, released bool
}

// begin handles a leased message in a goroutine of its own.
func (p *puller) begin(j *job) {
	d := p.withSlot(deliveryOf(j.work), p == p.decisions, j.deliveries)
	d.Fresh = j.unseen && d.Seq > p.lastSeq && !p.reconnected() && !p.gate.HeldSince(d.StoredAt)
	p.inHand.Add(1)
	p.bytesInHand.Add(int64(len(d.Data)))
	if !j.hasCredit {
		p.withoutCredit.Add(1)
	}
	p.handlers.Go(func() { p.handle(j, d) })
}

func (p *puller) handle(j *job, d handler.Delivery) {
	result := handler.Result{Disposition: handler.Defer}
	if p.pulling.Err() == nil {
		result = p.deliver(p.releasingEarly(j), d)
	}
	if result.Disposition == handler.Ack && !j.acking {
		j.acking = p.acking.Acquire(p.working, 1) == nil
	}
	if j.acking {
		defer p.acking.Release(1)
	}
	if result.Disposition != handler.Ack {
		p.endLease(p.idOf(j.work.Seq)) // before the nak: a renewal after it would undo its delay
	}
	p.inHand.Add(-1)
	p.bytesInHand.Add(-int64(len(d.Data)))
	p.release(j, j.turnsOwed(result))

	switch result.Disposition {
	case handler.Ack:
		if err := p.ack(j); err != nil {
			p.log.Warn().Err(err).Str("target", p.name).Uint64("seq", d.Seq).Msg("an ack was not confirmed; the message may come again, to no effect")
		}
	case handler.Defer:
		p.nak(j, time.Until(result.At))
	case handler.Leave:
	}
}

func (p *puller) idOf(seq uint64) messageID { return messageID{p.source.Name(), seq} }

// ack waits for its turn, with the lease still renewed, and then for the server to confirm it.
func (p *puller) ack(j *job) error {
	if p.inHand.Load() == 0 {
		time.Sleep(ackDelay)
	}
	leave, err := p.ackWindow.enter(p.working)
	p.endLease(p.idOf(j.work.Seq))
	if err != nil {
		return err
	}
	defer leave()
	ctx, cancel := context.WithTimeout(p.working, ackTimeout)
	defer cancel()
	return j.DoubleAck(ctx)
}

// releasingEarly is the puller's source, for which a task that frees its slot frees its credit too. The next
// intent then starts while this one's outcome is being stored, and more writes share each sync.
func (p *puller) releasingEarly(j *job) source {
	handle := func(ctx context.Context, d handler.Delivery) (handler.Result, error) {
		freeSlot := d.Exit
		d.Exit = func() {
			freeSlot()
			j.acking = j.acking || p.acking.TryAcquire(1)
			if j.acking {
				p.release(j, 0)
			}
		}
		return p.source.handle(ctx, d)
	}
	return source{p.source.WorkQueue, handle}
}

// turnsOwed makes each run cost its agent one turn, unless flow control has turned it back to come again at once.
// The consumer's deliveries are counted as they come, and an overtaking intent pays for its next run in advance.
func (j *job) turnsOwed(result handler.Result) int {
	if result.Disposition != handler.Defer {
		return 0
	}
	turnedBack := !result.At.After(time.Now())
	switch {
	case turnedBack && !j.overtakes:
		return -1
	case !turnedBack && j.overtakes:
		return 1
	}
	return 0
}

// release makes room for the next message, unless the job has done so.
func (p *puller) release(j *job, turnsOwed int) {
	if j.released {
		return
	}
	j.released = true
	if p.overtaker != nil {
		p.overtaker.turns.Release(j.work.Agent, turnsOwed)
	}
	if j.hasCredit {
		p.credits.Release(1)
	} else {
		p.withoutCredit.Add(-1)
	}
}

func (p *puller) nak(j *job, delay time.Duration) {
	if delay > 0 && j.deliveries > 1 {
		select {
		case p.postponed <- struct{}{}:
		default:
		}
	}
	if p == p.decisions && p.gate.Intake().Wait > 0 {
		delay = max(delay, p.decisionDelay(j.deliveries)) // nothing else slows decisions down
	}
	if p.pulling.Err() != nil {
		delay = max(delay, pullLife) // or our own last pull would take it again
	}
	_ = j.NakWithDelay(max(delay, time.Millisecond))
}
