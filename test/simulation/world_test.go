package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	ms = time.Millisecond

	lease     = 150 * ms
	timeout   = 100 * ms
	margin    = 30 * ms
	readWait  = 60 * ms
	settlesIn = 150 * ms
	staleFor  = 120 * ms
	jobWait   = 400 * ms

	// Faults stop at calm, and a history that has not ended by theEnd is stuck.
	calm   = 3 * time.Second
	theEnd = 3 * time.Minute
)

var epoch = time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)

// world is one history. Everything in it happens in turn, in the order of the simulated clock.
type world struct {
	*rand.Rand
	crew    *crew
	now     time.Duration
	events  []event // the next one last
	broken  string
	trace   func(format string, args ...any)
	reached map[string]int

	// faults is the chance that a request goes wrong, and upsets that a worker does at any one step.
	faults, upsets float64
	// encoded sends records through their stored form, which is too slow to do in every history.
	encoded bool
	// deposed has some reads answered by a server that has lost its lead.
	deposed bool

	scenario scenario
	nats     natsModel
	target   targetModel
	// list is nil unless the lookup goes by name or content.
	list *listModel
	// calls is nil unless the writes come as calls, to the proxy or to wrap.
	calls *callsModel
	// writes holds the truth about each agent's key and content, by fingerprint and key.
	writes map[string]*write
	// overruled is true once a person has asked for a write in spite of what the lookup shows.
	overruled bool
	// abandoned is true once a person has closed a task whose write may still come.
	abandoned bool
	approvals approvalModel
	flow      flowModel
	steps     stepsModel
	retention retentionModel
}

type event struct {
	at time.Duration
	do func()
}

func newWorld(seed uint64, c *crew) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), crew: c, reached: map[string]int{}, writes: map[string]*write{}}
	w.faults, w.upsets = pick(w, 0.2, 0.5, 0.8), pick(w, 0, 0.03, 0.08, 0.15)
	w.encoded, w.deposed = seed%64 == 0, seed%5 == 0
	w.nats.init()
	switch {
	case seed%4 == 3:
		w.setUpList()
	case seed%16 == 5:
		w.setUpCalls()
	default:
		w.setUp()
	}
	w.setUpRetention(seed%8 == 2)
	return w
}

// run plays the history, and returns the first promise that it broke, if any.
func (w *world) run() string {
	for len(w.events) > 0 {
		next := w.events[len(w.events)-1]
		w.events = w.events[:len(w.events)-1]
		if w.now = next.at; w.now > theEnd {
			w.fail("P4: the history does not end")
		}
		next.do()
	}
	w.checkEnd()
	return w.broken
}

func (w *world) after(d time.Duration, do func()) {
	at := w.now + max(d, 0)
	i := slices.IndexFunc(w.events, func(e event) bool { return e.at <= at })
	if i < 0 {
		i = len(w.events)
	}
	w.events = slices.Insert(w.events, i, event{at, do})
}

func (w *world) chance(p float64) bool { return w.Float64() < p }

// mishap is chance for what stops once the history has calmed down.
func (w *world) mishap(p float64) bool { return w.now < calm && w.chance(p) }

// upTo is often nothing or all of d, since rules break at their edges.
func (w *world) upTo(d time.Duration) time.Duration {
	if d <= 0 {
		return 0
	}
	return pick(w, 0, d, time.Duration(w.Int64N(int64(d))), time.Duration(w.Int64N(int64(d))))
}

func pick[T any](w *world, options ...T) T { return options[w.IntN(len(options))] }

func (w *world) fail(format string, args ...any) {
	if w.broken == "" {
		w.broken = fmt.Sprintf("at %s: ", w.now) + fmt.Sprintf(format, args...)
		w.log("BROKEN %s", w.broken)
	}
}

func (w *world) log(format string, args ...any) {
	if w.trace != nil {
		w.trace("%9s "+format, append([]any{w.now.Round(10 * time.Microsecond)}, args...)...)
	}
}
