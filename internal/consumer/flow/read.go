package flow

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
)

// HeldError says why a read for an agent or a person cannot be made now.
type HeldError struct {
	Why string
	// RetryAt is the earliest time at which it is worth asking again.
	RetryAt time.Time
	// Throttled is true if the hold ends by itself: it is due to the rate, or to a wait that the target named.
	Throttled bool
}

func (e *HeldError) Error() string { return e.Why }

// longestReadHold bounds the wait that one response can put on queries and verifications.
const longestReadHold = time.Hour

// HoldReads keeps queries and verifications away for a wait that the target has named, on all workers. It holds
// no task, so that an agent who reads too much cannot stop the writes of others. On a target with user_token it holds
// only the reads of the user to whom the wait was named.
func (g *Gate) HoldReads(ctx context.Context, user string, wait time.Duration) {
	if g.hasUsers() {
		g.holdUser(user, 0, wait)
		return
	}
	g.holdAllReads(ctx, wait)
}

func (g *Gate) holdAllReads(ctx context.Context, wait time.Duration) {
	until := g.env.Now().Add(min(wait, longestReadHold))
	extends := func(s *state) bool { return until.After(s.ReadsUntil.Add(throttleSlack)) }
	if !extends(g.state.Load()) {
		return
	}
	g.update(ctx, func(s *state) {
		if extends(s) {
			s.ReadsUntil = until
		}
	})
}

// AdmitQuery fails with a *HeldError during a pause, or a wait that the target has named. A query does not count
// toward the rate, where a flood of them would hold up the writes, nor toward the breaker.
func (g *Gate) AdmitQuery(user string) error {
	s, now := g.state.Load(), g.env.Now()
	switch until := clock.Later(clock.Later(s.Until, s.ReadsUntil), g.holdOf(user).reads); {
	case s.paused():
		return &HeldError{"the target is paused", now.Add(longestAway), false}
	case now.Before(until):
		return &HeldError{"the target has asked for a wait", until, true}
	}
	return nil
}

// IsCommand reports whether the target is an MCP server that the worker runs.
func (g *Gate) IsCommand() bool { return g.profile.Load().IsCommand() }

// AcquireRead is for a verification. It waits for its turn under the target's rate, or fails with a *HeldError.
// Such a read is never a trial, and never counts toward the breaker.
func (g *Gate) AcquireRead(ctx context.Context, user string) error {
	s, now, gap := g.state.Load(), g.env.Now(), g.gap()
	switch held := g.AdmitQuery(user); {
	case g.open(s) && !s.paused():
		return &HeldError{"the target keeps failing, and its circuit breaker is open", clock.Later(s.Outage.NextTrial, now.Add(longestAway)), false}
	case held != nil:
		return held
	case gap == 0:
		return nil
	}
	readAt, err := g.limiter.reserve(ctx, gap)
	if err != nil {
		return err
	} else if readAt.IsZero() {
		return &HeldError{"the target's rate is used up", g.limiter.next(gap), true}
	}
	return g.env.Sleep(ctx, readAt.Sub(g.env.Now()))
}
