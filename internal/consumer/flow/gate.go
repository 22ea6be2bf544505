package flow

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/consumer/flow/breaker"
)

const (
	// heldPace is the time between the messages that a worker takes for a held target.
	heldPace = 100 * time.Millisecond
	// rampStep is how often a worker takes on one more task after a hold, even if none succeeds.
	rampStep = 100 * time.Millisecond
	// storeTimeout bounds one change of the shared state.
	storeTimeout = 2 * time.Second
)

// Env is what a gate needs from outside.
type Env struct {
	Store Store
	Now   func() time.Time
	// Sleep waits, and fails if the context ends or the worker stops first.
	Sleep func(context.Context, time.Duration) error
	Log   zerolog.Logger
	// Worker tells this worker's shared outcomes from those of the others.
	Worker string
}

// Gate is one worker's flow control for one target. While nothing holds or limits the target, it
// costs a task no lock and no round trip.
type Gate struct {
	env     Env
	target  string
	profile atomic.Pointer[profile.Target]
	// state is replaced, and never changed in place.
	state   atomic.Pointer[state]
	limiter limiter
	queue   *sendQueue

	// releasedAt is when the latest hold ended or will end, and reloadedAt when the profile was last
	// replaced, both in Unix nanoseconds. successes counts the writes that have worked since the hold.
	releasedAt, reloadedAt, successes atomic.Int64
	// failing is true while the window holds a failure. It saves a success from taking the mutex.
	failing atomic.Bool
	// heldUsers has the holds on single users, by their hashes.
	heldUsers *lru.Cache[string, userHold]

	mu     sync.Mutex
	window breaker.Window
	// openedAt is when this worker learned that the breaker is open.
	openedAt time.Time
}

// NewGate returns a gate that holds nothing until it is refreshed.
func NewGate(t *profile.Target, env Env) *Gate {
	g := &Gate{env: env, target: t.Name, limiter: limiter{env: env, target: t.Name}, queue: newSendQueue()}
	g.heldUsers, _ = lru.New[string, userHold](maxHeldUsers) // it fails only for a size below 1
	g.profile.Store(t)
	g.state.Store(&state{})
	return g
}

// Configure puts a new profile in force. It may be what ends an outage, so a trial comes at once.
func (g *Gate) Configure(ctx context.Context, t *profile.Target) {
	if g.profile.Swap(t) != t {
		g.reloadedAt.Store(g.env.Now().UnixNano())
	}
	if g.state.Load().Open() {
		g.update(ctx, func(s *state) {
			s.State = s.TryNow(g.env.Now())
			if t.Breaker.After == 0 {
				s.State = breaker.State{}
			}
		})
	}
}

func (g *Gate) settings() breaker.Settings {
	p := g.profile.Load()
	return breaker.Settings{After: p.Breaker.After, SearchAfter: p.Breaker.SearchAfter, Wait: p.TrialWait}
}

// open reports whether the breaker is open, and this worker's profile has one.
func (g *Gate) open(s *state) bool { return s.Open() && g.profile.Load().Breaker.After > 0 }

// Held reports whether the target is paused or its breaker open.
func (g *Gate) Held() bool {
	s := g.state.Load()
	return s.paused() || g.open(s)
}

// HeldAt reports whether the target's work will be held at that time, if nothing changes.
func (g *Gate) HeldAt(at time.Time) bool { return g.Held() || at.Before(g.state.Load().Until) }

// HeldSince reports whether the target's work has been held at any moment after that time.
func (g *Gate) HeldSince(at time.Time) bool { return g.Held() || g.releasedAt.Load() > at.UnixNano() }

// ReloadedSince reports whether the target's profile has been replaced after that time.
func (g *Gate) ReloadedSince(at time.Time) bool { return g.reloadedAt.Load() > at.UnixNano() }

// SampleDue reports whether an agent's newest intent should now be tried ahead of the backlog, given
// when that was last done for the agent. Once trials are leaving tasks for a person, each agent gets
// only one such try in an outage.
func (g *Gate) SampleDue(last time.Time) bool {
	s, every := g.state.Load(), g.profile.Load().Breaker.SearchAfter/2
	if s.paused() || !g.open(s) || every == 0 || s.Outage.Costly > 0 && last.After(s.Outage.Since) {
		return false
	}
	return g.env.Now().Sub(clock.Later(last, s.Outage.Since)) >= every
}

// Intake says how a worker may take intents from the stream.
type Intake struct {
	// Wait is above zero while tasks would be turned back. The worker then takes one message after
	// each wait. The server delivers what was turned back before anything new, so a few messages go
	// round and the backlog stays where it is.
	Wait time.Duration
	// SkipPostponed is true while only the breaker holds the target. A task that is postponed then costs
	// no wait. Otherwise enough failed tasks would keep an untried one from ever becoming the trial.
	SkipPostponed bool
	// Batch bounds one pull, and InHand the messages that the worker has at once.
	Batch, InHand int
}

// Intake returns the limits for the next pull.
func (g *Gate) Intake() Intake {
	now, in := g.env.Now(), Intake{Batch: math.MaxInt32, InHand: math.MaxInt32}
	s := g.state.Load()
	free := s.Until
	if gap := g.gap(); gap > 0 {
		next := g.queue.nextForAny(g.limiter.next(gap), gap, now)
		free = clock.Later(free, next.Add(-bookAhead))
		in.Batch = 1 + int(min((bookAhead-next.Sub(now))/gap, math.MaxInt32-1))
	}
	switch {
	case s.paused() || g.open(s) && !s.Searching(g.settings(), now):
		in.Wait, in.Batch, in.SkipPostponed = heldPace, 1, !s.paused() && !now.Before(s.Until)
	case free.After(now):
		in.Wait, in.Batch = min(free.Sub(now), heldPace), 1
	case !g.open(s):
		// Each write that works makes room for two, as in TCP's slow start.
		steps := max(now.UnixNano()-g.releasedAt.Load(), 0) / int64(rampStep)
		in.InHand = int(min(1+g.successes.Load()+steps, math.MaxInt32))
	}
	return in
}

// Refresh reads the shared state.
func (g *Gate) Refresh(ctx context.Context) error { return g.tryUpdate(ctx, func(*state) {}) }

// update edits the shared state, and reports whether that worked. It only logs a failure: while NATS
// is away no task can go on anyway.
func (g *Gate) update(ctx context.Context, edit func(*state)) bool {
	err := g.tryUpdate(context.WithoutCancel(ctx), edit)
	if err != nil {
		g.env.Log.Warn().Err(err).Str("target", g.target).Msg("cannot share the target's flow state")
	}
	return err == nil
}

func (g *Gate) tryUpdate(ctx context.Context, edit func(*state)) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	before := g.state.Load()
	s, err := updateState(ctx, g.env.Store, g.target, edit)
	if err == nil {
		g.adopt(s, before)
	}
	return err
}

// adopt replaces the gate's state with a newer one. A lower revision is newer too if it was read
// while the gate already had its present state, for then the key or the bucket has been removed.
func (g *Gate) adopt(s state, hadAtRead *state) {
	g.mu.Lock()
	defer g.mu.Unlock()
	old, now := g.state.Load(), g.env.Now()
	if s.revision == old.revision || s.revision < old.revision && old != hadAtRead {
		return
	}
	if old.holds(now) || s.holds(now) {
		g.releasedAt.Store(clock.Later(now, s.Until).UnixNano())
		g.successes.Store(0)
	}
	g.state.Store(&s)

	log := g.env.Log.With().Str("target", g.target).Logger()
	switch {
	case !old.Open() && s.Open():
		g.openedAt = now
		log.Warn().Str("cause", s.Outage.Cause).Msg("breaker open: the target's work is held until a trial succeeds")
	case old.Open() && !s.Open():
		g.window.AddSuccess(true, now)
		g.failing.Store(!g.window.Empty())
		log.Info().Msg("breaker closed")
	}
	switch {
	case !old.paused() && s.paused():
		log.Warn().Str("by", s.Pause.By).Str("note", s.Pause.Note).Msg("target paused")
	case old.paused() && !s.paused():
		log.Info().Msg("target resumed")
	}
}
