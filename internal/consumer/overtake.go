package consumer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/consumer/fair"
	"github.com/writeproof/writeproof/internal/kv"
)

// A target's consumer delivers in the stream's order, so by itself it would make every agent wait for the backlog
// of one. While it has a backlog, the puller therefore asks which agents have intents. Those that fair.Turns finds
// behind *overtake*: their next intents are read in place, leased through fair.Leases, handled like any other,
// and removed. Each agent's own intents are still taken in their order.
//
// A consumer for each agent would have the server do this. But each costs files, syncs and, with replicas, a Raft
// group, a new agent would wait for its own to be made, and a stream allows a thousand by default.

const (
	// Surveys are at least surveyEvery apart. One that is slow, as with thousands of agents, makes the pause
	// surveyPauseFactor times as long as it took, up to longestSurveyPause.
	surveyEvery        = 50 * time.Millisecond
	surveyPauseFactor  = 20
	longestSurveyPause = 500 * time.Millisecond
	// Each agent that turns out to have nothing left to take costs a read, and puts the next survey off by emptyCost.
	emptyCost = time.Millisecond / 2
	// The consumer is taken not to come nearHead sequences further within surveyEvery.
	nearHead = 1024
	// maxRemoving bounds the removals under way. Each holds one of the server's few API workers for a sync.
	maxRemoving = 4
	// heldElsewherePause is how long a delivered intent stays away if it has overtaken, and is still being handled.
	heldElsewherePause = 250 * time.Millisecond
)

// overtaker is the part of a target's puller of intents that lets them overtake. Its methods belong to the
// puller's goroutine.
type overtaker struct {
	*puller
	turns    *fair.Turns
	notes    *notes
	removing *semaphore.Weighted

	// delivered is a sequence up to which the consumer has delivered every intent, to some worker.
	delivered uint64
	// askedAt is when the server was last asked for that.
	askedAt time.Time
	// cursors holds, by agent, the sequence after the last one that was read in place.
	cursors map[string]uint64
	// backedUp is true if the last pull got all that it asked for, and morePending if the consumer had more after that.
	backedUp, morePending bool
	nextSurvey            time.Time
	// retried is true if the last credits went to intents that had been put off. New ones come next.
	retried bool
}

// candidate is an intent that has been read in place and has a turn, and has yet to be leased.
type candidate struct {
	fair.Intent
	work *kv.Work
}

func newOvertaker(p *puller, notes *notes, credits int) *overtaker {
	return &overtaker{
		puller: p, turns: fair.NewTurns(credits), notes: notes,
		removing: semaphore.NewWeighted(maxRemoving), cursors: map[string]uint64{},
	}
}

// startAt forgets what has been read, for a consumer or a stream that may be a new one.
func (o *overtaker) startAt(delivered uint64) {
	o.delivered = delivered
	clear(o.cursors)
}

// pulled is told after each pull whether that was filled.
func (o *overtaker) pulled(filled bool) {
	if o.backedUp && !filled {
		o.turns.Survey(nil, time.Now())
		clear(o.cursors)
	}
	if !filled {
		o.notes.leases.Forget(o.delivered)
	}
	o.backedUp = filled
}

// intakeOpened is told when flow control's wait is over. An intent that it has turned back then goes first.
// It has had its turn, and would otherwise lose every free time to send to the one that the consumer brings back.
func (o *overtaker) intakeOpened() { o.retried = false }

// onDelivery reports whether an intent that the consumer has delivered is in a worker's hands already, and
// whether it may ever have been.
func (o *overtaker) onDelivery(w *kv.Work, pending uint64) (held, seen bool) {
	o.morePending = pending > 0
	o.delivered = max(o.delivered, w.Seq)
	return o.notes.leases.Check(fair.Intent{Agent: w.Agent, Seq: w.Seq}, time.Now())
}

// spend uses up to n credits. It returns for how many it has started an intent, or else how many to pull with.
func (o *overtaker) spend(n int) (taken, pull int) {
	o.retried = !o.retried
	if o.retried {
		if due := o.notes.leases.Due(n, o.delivered, time.Now()); len(due) > 0 {
			return o.start(o.readAgain(due), true), 0
		}
	}
	if !o.morePending || !o.mayOvertake() {
		return 0, n
	}
	o.surveyIfDue()
	owed, pull := o.turns.Next(n)
	return o.start(o.readNext(owed), true), pull
}

// feedStarved starts the first intent of the agents that hold nothing, although every credit is in use. It
// then waits for a slot, and gets the next one. At most as many come on top as the target has slots.
func (o *overtaker) feedStarved() {
	intake := o.gate.Intake()
	room := min(intake.Batch, intake.InHand-int(o.inHand.Load()), o.concurrency-int(o.withoutCredit.Load()))
	if intake.Wait > 0 || room < 1 || !o.mayOvertake() {
		return
	}
	o.surveyIfDue()
	o.start(o.readNext(o.turns.Starved(min(room, maxPull))), false)
}

// mayOvertake is false for a target that is held. Its backlog stays in order, and the backlogScanner samples each agent.
func (o *overtaker) mayOvertake() bool { return o.backedUp && !o.gate.HeldAt(time.Now()) }

func (o *overtaker) surveyIfDue() {
	began := time.Now()
	if began.Before(o.nextSurvey) {
		return
	}
	agents, err := o.store.AgentsWithIntents(o.pulling, o.name)
	now := time.Now()
	o.nextSurvey = now.Add(min(max(surveyPauseFactor*now.Sub(began), surveyEvery), longestSurveyPause))
	if err != nil {
		o.warn(err)
		return
	}
	o.turns.Survey(slices.DeleteFunc(agents, func(agent string) bool { return !wire.ValidName(agent) }), now)
	o.notes.leases.Forget(o.delivered)
	maps.DeleteFunc(o.cursors, func(_ string, cursor uint64) bool { return cursor <= o.delivered })
}

// readNext reads as many of each agent's next intents as it is owed, and gives back the turns that find none.
func (o *overtaker) readNext(owed map[string]int) (found []candidate) {
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(scanConcurrency)
	for agent, n := range owed {
		group.Go(func() error {
			mu.Lock()
			from := max(o.cursors[agent], o.delivered+1)
			mu.Unlock()
			read, next, err := o.readOf(agent, from, n)
			for range n - len(read) {
				o.turns.GiveBack(agent, true)
			}
			mu.Lock()
			defer mu.Unlock()
			found = append(found, read...)
			o.cursors[agent] = next
			if len(read) < n {
				o.nextSurvey = o.nextSurvey.Add(emptyCost)
			}
			return err
		})
	}
	o.warn(group.Wait())
	return found
}

// readOf reads up to n of an agent's intents that no worker has taken. It returns the sequence at which to go on.
func (o *overtaker) readOf(agent string, from uint64, n int) (read []candidate, next uint64, err error) {
	for len(read) < n && !o.notes.leases.Full(agent) {
		w, err := o.store.NextIntentOf(o.pulling, agent, o.name, from)
		if w == nil {
			return read, from, err
		}
		from = w.Seq + 1
		if !o.notes.leases.Has(w.Seq) {
			read = append(read, candidate{fair.Intent{Agent: agent, Seq: w.Seq}, w})
		}
	}
	return read, from, nil
}

// readAgain reads the intents that are due.
func (o *overtaker) readAgain(due []fair.Intent) (found []candidate) {
	for _, in := range due {
		w, err := o.source.At(o.pulling, in.Seq)
		switch {
		case err != nil:
			o.warn(err)
			return found
		case w == nil || w.Agent != in.Agent || w.Target != o.name:
			o.notes.leases.Apply(fair.Note{Verb: fair.Done, Intents: []fair.Intent{in}}, time.Now())
		default:
			o.turns.Resumed(in.Agent)
			found = append(found, candidate{in, w})
		}
	}
	return found
}

// start leases the candidates, and starts those that this worker gets. It returns their number.
func (o *overtaker) start(candidates []candidate, withCredit bool) (taken int) {
	if len(candidates) == 0 {
		return 0
	}
	won, err := o.leaseAll(candidates)
	if err != nil {
		clear(o.cursors) // the other workers may not know of these intents, so they must be read again
		o.warn(err)
	}
	var lost, delivered []fair.Intent
	for _, c := range candidates {
		grant, granted := won[c.Seq]
		m := overtakingMessage{o, []fair.Intent{c.Intent}}
		switch {
		case !granted:
			lost = append(lost, c.Intent)
		case c.Seq <= o.delivered:
			delivered = append(delivered, c.Intent)
		case o.lease(o.idOf(c.Seq), m):
			o.begin(&job{message: m, work: c.work, deliveries: 1, overtakes: true, unseen: grant.First, hasCredit: withCredit})
			taken++
			continue
		}
		o.turns.GiveBack(c.Agent, false)
	}
	// Two workers can each hear the other first. Both then give up what they think they have lost, and it is due at once.
	o.warn(errors.Join(o.notes.send(fair.Note{Verb: fair.PutOff, Intents: lost}), o.notes.send(fair.Note{Verb: fair.Done, Intents: delivered})))
	return taken
}

// leaseAll first tells the other workers, and then asks how far the consumer has come. So of an intent that is
// delivered at the same time, either this worker learns that it has been, or the other learns that it is held.
// For intents that are far ahead of the consumer, a recent answer will do.
func (o *overtaker) leaseAll(candidates []candidate) (map[uint64]fair.Grant, error) {
	intents := make([]fair.Intent, len(candidates))
	for i, c := range candidates {
		intents[i] = c.Intent
	}
	won, err := o.notes.take(o.pulling, intents)
	if len(won) == 0 {
		return nil, err
	}
	isNear := func(c candidate) bool { return c.Seq <= o.delivered+nearHead }
	if time.Since(o.askedAt) < surveyEvery && !slices.ContainsFunc(candidates, isNear) {
		return won, nil
	}
	info, err := o.consumer.Info(o.pulling)
	if err != nil {
		return nil, err
	}
	o.delivered, o.askedAt = info.Delivered.Stream, time.Now()
	return won, nil
}

// warn logs an error, which may be nil. It then leaves the next intents to the consumer, whose pull finds out
// whether the puller must attach again.
func (o *overtaker) warn(err error) {
	if err == nil || errors.Is(err, context.Canceled) {
		return
	}
	o.log.Warn().Err(err).Str("target", o.name).Msg("cannot take an agent's intents ahead of the backlog; trying again")
	o.pulled(false)
	_ = clock.Sleep(o.pulling, errorPause)
}
