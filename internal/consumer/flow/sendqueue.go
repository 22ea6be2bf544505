package flow

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/limit"
)

// The limiter gives out times to send in the order in which they are asked for. So that no agent can book all of
// the next seconds, each may hold only a few bookings on a worker. Its other tasks queue behind those, and the
// agents that have work take turns.

// agentBookAhead is how much of the rate one agent may have booked on one worker. It is at least one send.
const agentBookAhead = 200 * time.Millisecond

// sendQueue holds the tasks of one worker and target that wait for their time to send.
type sendQueue struct {
	// bookings is counted in nanoseconds of the rate.
	bookings *limit.Pool

	mu sync.Mutex
	// unbooked counts the tasks that have no booking yet, and unbookedIntents those of them that are not woken.
	unbooked        map[sender]int
	unbookedIntents int
	// wokenBookings counts the bookings of woken tasks.
	wokenBookings int
}

// sender stands for one agent's tasks of one kind: those that a decision has woken, or those that their intent drives.
type sender struct {
	agent string
	woken bool
}

func newSendQueue() *sendQueue {
	return &sendQueue{bookings: limit.NewPool(math.MaxInt64, int64(agentBookAhead)), unbooked: map[sender]int{}}
}

// count changes the number of a sender's tasks that wait without a booking, and with one.
func (q *sendQueue) count(s sender, unbooked, booked int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unbooked[s] += unbooked
	if q.unbooked[s] == 0 {
		delete(q.unbooked, s)
	}
	if s.woken {
		q.wokenBookings += booked
	} else {
		q.unbookedIntents += unbooked
	}
}

// nextForAny is when an intent that is taken now could send, given the first time that is not booked. Woken
// tasks are left out: nothing holds their decisions back, so a flood of them would keep every intent in the stream.
func (q *sendQueue) nextForAny(next time.Time, gap time.Duration, now time.Time) time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	return clock.Later(next.Add(-span(q.wokenBookings, gap)), now).Add(span(q.unbookedIntents, gap))
}

// nextFor is nextForAny for a task whose sender is known. The queues of other senders do not hold it up.
func (q *sendQueue) nextFor(s sender, next time.Time, gap time.Duration, now time.Time) time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !s.woken {
		next = next.Add(-span(q.wokenBookings, gap))
	}
	return clock.Later(next, now).Add(span(q.unbooked[s], gap))
}

// span is how long n sends take. The cap keeps it from overflowing.
func span(n int, gap time.Duration) time.Duration { return time.Duration(n) * min(gap, 24*time.Hour) }

// mayStartAt is when the run's time to send is near enough for it to begin its lookups.
func (p *permit) mayStartAt(gap time.Duration, now time.Time) time.Time {
	// A new task starts no sooner than Intake allows, since that is when the worker chooses whose turn it is.
	// The others are older than the backlog, so they may start earlier.
	ahead := bookAhead
	switch {
	case p.woken:
		ahead = longestRateWait
	case p.tried:
		ahead = 2 * bookAhead
	}
	return p.queue.nextFor(sender{p.agent, p.woken}, p.limiter.next(gap), gap, now).Add(-ahead)
}

// awaitSendTime books a time to send, and sleeps until then. It returns when to come back if it gets none soon enough.
func (p *permit) awaitSendTime(ctx context.Context, gap time.Duration) (retryAt time.Time, err error) {
	s := sender{p.agent, p.woken}
	p.queue.count(s, 1, 0)
	sendAt, release, err := p.book(ctx, gap)
	p.queue.count(s, -1, 1)
	defer p.queue.count(s, 0, -1)
	defer release()
	switch {
	case err != nil:
		return time.Time{}, err
	case sendAt.IsZero():
		return p.retryAt(clock.Later(p.env.Now(), p.limiter.next(gap).Add(-longestRateWait))), nil
	case p.env.Sleep(ctx, sendAt.Sub(p.env.Now())) != nil:
		return p.env.Now(), nil
	}
	return p.admit(ctx, handler.Sending), nil // a hold may have begun meanwhile
}

// book waits until the agent may have another booking, and makes it. The time is zero if either would take
// longer than longestRateWait. The caller must call release in any case.
func (p *permit) book(ctx context.Context, gap time.Duration) (sendAt time.Time, release func(), err error) {
	waiting, cancel := context.WithTimeout(ctx, longestRateWait)
	defer cancel()
	release, ok := p.queue.bookings.Acquire(waiting, p.agent, int64(gap))
	if !ok {
		return time.Time{}, func() {}, ctx.Err()
	}
	sendAt, err = p.limiter.reserve(ctx, gap)
	return sendAt, release, err
}
