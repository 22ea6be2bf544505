package flow

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/consumer/flow/breaker"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	// longestAway bounds how long a held task stays away, and so how late it learns that the hold has
	// ended. In a search it is ten times that, or the tasks that have failed would crowd out the rest.
	longestAway = 3 * time.Second
	// longestThrottle bounds the wait that one response can put on the whole target. Its own task waits in full.
	longestThrottle = 5 * time.Minute
	// throttleSpacing keeps single throttled requests from holding a target for more than a tenth of
	// the time: after one such wait, nine times its length must pass before the next.
	throttleSpacing = 9
	// throttleSlack keeps the responses that were on their way from each storing a slightly later end.
	throttleSlack = 50 * time.Millisecond
	// outageWait is how long a failure that would end a task waits to see whether others fail too.
	outageWait = 500 * time.Millisecond
	// reloadOverlap is how long after a reload a run may still begin under the old profile.
	reloadOverlap = time.Second
)

// permit is flow control's side of one run of one task.
type permit struct {
	*Gate
	id, operation, user string
	agent               string
	// tried is true if the task has made a request before, and woken if a decision drives it.
	tried, woken bool
	// sample lets a task that has not been tried pass an open breaker.
	sample bool

	// createdAt is when the run began, and acquiredAt when its latest step was allowed.
	createdAt, acquiredAt time.Time
	// trialEnds is set while this run is the breaker's trial.
	trialEnds time.Time
	// readWorked is true once a lookup or a read has worked in this run.
	readWorked bool
	// trialFailed is true once this run has failed as the trial.
	trialFailed bool
	// failure is the run's latest, if it has a class.
	failure breaker.Failure
}

// Permit begins a run of a task.
func (g *Gate) Permit(t *task.Task) handler.Permit { return g.newPermit(t, false) }

// SamplePermit is Permit for a task that is tried ahead of the backlog. See SampleDue.
func (g *Gate) SamplePermit(t *task.Task) handler.Permit { return g.newPermit(t, true) }

func (g *Gate) newPermit(t *task.Task, sample bool) *permit {
	return &permit{
		Gate: g, id: t.ID, agent: t.Agent, operation: t.Intent.Operation, user: t.Intent.User, sample: sample, createdAt: g.env.Now(),
		tried: len(t.Sends) > 0 || !t.NotBefore.IsZero(), woken: t.Driver.Decision,
	}
}

func (p *permit) Acquire(ctx context.Context, step handler.Step) (retryAt time.Time, err error) {
	retryAt = p.admit(ctx, step)
	if gap := p.gap(); retryAt.IsZero() && gap > 0 && step == handler.Sending {
		retryAt, err = p.awaitSendTime(ctx, gap)
	}
	if retryAt.IsZero() {
		p.acquiredAt = p.env.Now()
	}
	return retryAt, err
}

// admit returns when to come back, or zero if the step may be taken.
func (p *permit) admit(ctx context.Context, step handler.Step) time.Time {
	s, now := p.state.Load(), p.env.Now()
	if until := p.userHeldUntil(step, now); !until.IsZero() {
		return until
	}
	switch {
	case step == handler.Rechecking && p.HeldAt(now):
		return now.Add(longestAway)
	case step == handler.Rechecking:
		return time.Time{}
	case step == handler.Checking && (!s.holds(now) || !p.view(breaker.Request{}).Reads):
		return time.Time{} // what has been sent is followed up, for as long as reads work
	case s.paused():
		return p.retryAt(now.Add(longestAway))
	case now.Before(s.Until):
		return p.retryAt(s.Until)
	case step == handler.Sending && p.trialFailed && p.open(s):
		// The run has just seen the target fail. It must not send as the next trial, even if that is due.
		return p.retryAt(clock.Later(now, s.Outage.NextTrial))
	}
	if gap := p.gap(); gap > 0 && step == handler.Preparing && p.acquiredAt.IsZero() {
		if free := p.mayStartAt(gap, now); free.After(now) {
			return p.retryAt(free)
		}
	}
	if !p.open(s) || !p.trialEnds.IsZero() || p.sample && !p.tried {
		return time.Time{}
	}
	return p.passBreaker(ctx, s, now)
}

func (p *permit) passBreaker(ctx context.Context, s *state, now time.Time) time.Time {
	set, ends := p.settings(), now.Add(2*p.profile.Load().Timeout)
	admission, due := s.Admit(p.tried, set, now)
	if admission == breaker.Trial && !p.update(ctx, func(s *state) {
		admission, due = s.Admit(p.tried, set, now)
		if admission == breaker.Trial {
			s.State = s.StartTrial(ends)
		}
	}) {
		admission, due = breaker.Wait, now.Add(heldPace)
	}
	switch admission {
	case breaker.Wait:
		return p.retryAt(due)
	case breaker.Trial:
		p.trialEnds = ends
	case breaker.Pass:
	}
	return time.Time{}
}

// retryAt is when a task that is held until then comes back. One that has not been tried comes back at
// once and so stays first in line, which keeps the backlog behind it in the stream and in order.
func (p *permit) retryAt(until time.Time) time.Time {
	now, longest := p.env.Now(), longestAway
	if !p.tried {
		return now
	} else if p.state.Load().Searching(p.settings(), now) {
		return now.Add(10 * longest)
	}
	return now.Add(min(until.Sub(now), longest))
}

func (p *permit) NeedsPreflight() bool {
	s := p.state.Load()
	return p.open(s) && !p.readWorked && s.NeedsPreflight(!p.trialEnds.IsZero())
}

func (p *permit) Report(ctx context.Context, step handler.Step, r task.Response) {
	if r.OfUser {
		p.reportOfUser(ctx, step, r)
		return
	}
	write := step == handler.Sending
	o := sharedOutcome{Outcome: outcomeOf(r, write), Request: breaker.Request{Task: p.id, Write: write}}
	namesWait := r.RetryAfter > 0 && (r.Class == task.Throttled || r.Class == task.Unknown)
	if namesWait {
		p.holdAllReads(ctx, r.RetryAfter)
	}
	if step != handler.Rechecking {
		p.trackFailing(ctx, r, write)
	}
	switch {
	case step == handler.Rechecking || o.Outcome == "":
		return
	case o.Outcome == breaker.Worked:
		p.succeeded(ctx, o)
		return
	}
	p.record(o)
	if o.Outcome == breaker.Failed {
		p.share(o)
		p.failed(ctx, o.Request, r)
	}
	if namesWait {
		p.throttle(ctx, o.Request, min(r.RetryAfter, longestThrottle))
	}
}

func (p *permit) succeeded(ctx context.Context, o sharedOutcome) {
	now := p.env.Now()
	if o.Write {
		p.successes.Add(1)
	} else {
		p.readWorked = true
	}
	o.Took = now.Sub(p.acquiredAt)
	if p.failing.Load() && p.record(o) {
		p.share(o)
	}
	if s := p.state.Load(); !s.Open() || s.Succeeded(o.Write, p.settings(), now).Open() {
		return
	}
	p.mu.Lock()
	beganBeforeOutage := p.acquiredAt.Before(p.openedAt)
	p.mu.Unlock()
	if !beganBeforeOutage && p.update(ctx, func(s *state) { s.State = s.Succeeded(o.Write, p.settings(), now) }) && !p.state.Load().Open() {
		p.trialEnds = time.Time{}
	}
}

func (p *permit) failed(ctx context.Context, request breaker.Request, r task.Response) {
	op := p.profile.Load().Operations[p.operation]
	repeatable := op != nil && (op.Idempotency.HonoredFor > 0 || op.Write.Conditional)
	p.tried, p.failure = true, breaker.Failure{
		Class: r.Class, Cause: r.Detail, CauseCode: r.Cause, Write: request.Write, Specific: specific(r, request.Write),
		Costly: request.Write && r.Class == task.Unknown && !repeatable,
	}
	if ends := p.trialEnds; !ends.IsZero() {
		p.trialEnds, p.trialFailed = time.Time{}, true
		p.update(ctx, func(s *state) { s.State = s.TrialFailed(ends, p.failure, p.settingsAfterFailure(), p.env.Now()) })
	} else if window := p.view(request); !window.ownFault {
		p.countFailure(ctx, window.InRow, window.Writes)
	}
}

// countFailure tells the breaker that this run has failed, and how many different tasks have.
func (p *permit) countFailure(ctx context.Context, failedTasks int, writes bool) {
	f, set, now := p.failure, p.settingsAfterFailure(), p.env.Now()
	f.Write = f.Write || writes
	if s := p.state.Load(); s.Failed(f, failedTasks, set, now) != s.State {
		p.update(ctx, func(s *state) { s.State = s.Failed(f, failedTasks, set, now) })
	}
}

// settingsAfterFailure leaves out the wait before the next trial if this run may have used the profile
// from before a reload. Its failure says nothing about the new one.
func (p *permit) settingsAfterFailure() breaker.Settings {
	set := p.settings()
	if overlapEnds := time.Unix(0, p.reloadedAt.Load()).Add(reloadOverlap); p.createdAt.Before(overlapEnds) {
		set.Wait = func(int) time.Duration { return max(overlapEnds.Sub(p.env.Now()), 0) }
	}
	return set
}

// throttle makes every task wait, since a target's limits are seldom about one request.
func (p *permit) throttle(ctx context.Context, request breaker.Request, wait time.Duration) {
	now, last, window := p.env.Now(), p.state.Load().Until, p.view(request)
	until, alone := now.Add(wait), window.ownFault || window.TurnedAway < 2
	if alone && now.Before(last.Add(throttleSpacing*wait)) || until.Before(last.Add(throttleSlack)) {
		return
	}
	p.update(ctx, func(s *state) {
		if until.After(s.Until.Add(throttleSlack)) {
			s.Until = until
		}
	})
}

// IsOutage keeps the first tasks that meet an outage from becoming dead letters just before the
// breaker opens.
func (p *permit) IsOutage(ctx context.Context) bool {
	if p.failure.Class == "" || p.profile.Load().Breaker.After == 0 {
		return p.Held()
	}
	for end := p.env.Now().Add(outageWait); !p.Held(); {
		window := p.view(breaker.Request{Task: p.id, Write: p.failure.Write})
		if !window.has {
			break // the target has since worked for another task
		}
		if p.env.Now().After(end) || p.env.Sleep(ctx, outageWait/20) != nil {
			// Slow successes from before the outage may have broken the row, so all failures count now.
			p.countFailure(ctx, window.Failed, window.Writes)
			break
		}
	}
	return p.Held()
}

func (p *permit) Release(ctx context.Context) {
	if !p.trialEnds.IsZero() {
		p.update(ctx, func(s *state) { s.State = s.EndTrial(p.trialEnds) })
	}
}
