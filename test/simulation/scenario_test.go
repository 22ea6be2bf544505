package simulation

import (
	"fmt"
	"time"

	"github.com/writeproof/writeproof/internal/task"
)

// scenario is a profile, whose guarantees the target keeps exactly and no more.
type scenario struct {
	kind                             task.Kind
	honoredFor                       time.Duration
	conditional, settles, chosenID   bool
	lookup, lookupFirst, read, locks bool
	replaces, ifMatch, approval      bool
	attempts, maxResends, approvals  int
	// cache puts a cache before lookups and reads, jobs has creates answered with a job, and recheck turns rechecks on.
	cache, jobs, recheck bool
	// paged has the lookup list one item on a page, behind an unrelated item that may be deleted meanwhile.
	paged bool
	// unchecked has each update also send a member that no read shows.
	unchecked bool
	// alone is true if the history has one key. Then edits may have others edit the resource of a task that
	// needs approval, and volatile may put a clock into that resource.
	alone, edits, volatile bool
	// breaker has the real breaker hold the target.
	breaker bool
	// Between movesAt and movesBack the profile has a wrong address, at which nothing exists.
	movesAt, movesBack time.Duration
	// keysFrom is when the target begins to honour keys and the profile to say so.
	keysFrom time.Duration
	// knownFrom is when the operation enters the profile, and requireUntil when it stops refusing intents.
	knownFrom, requireUntil time.Duration

	policy   policyModel
	recovery recoveryKind
}

func (w *world) setUp() {
	s := &w.scenario
	*s = scenario{
		kind: pick(w, task.Create, task.Create, task.Create, task.Update, task.Update, task.Delete),
		read: w.chance(0.9), locks: w.chance(0.6), approval: w.chance(0.15), attempts: pick(w, 1, 3, 4, 6),
		honoredFor: pick(w, 0, 0, 0, 180*ms, 350*ms, time.Hour), conditional: w.chance(0.25),
		maxResends: pick(w, 1, 1, 3), approvals: pick(w, 1, 1, 2), cache: w.chance(0.15), recheck: w.chance(0.4), breaker: w.chance(0.25), paged: w.chance(0.2),
	}
	if s.kind == task.Create {
		s.lookup, s.lookupFirst, s.chosenID = w.chance(0.7), w.chance(0.8), s.conditional && w.chance(0.7)
	} else {
		s.approval = s.approval || w.chance(0.15)
		s.ifMatch = s.conditional || s.read && w.chance(0.4)
		s.replaces = s.kind == task.Update && s.locks && !s.ifMatch && w.chance(0.7)
	}
	s.settles = (s.lookup || s.read && (s.kind != task.Create || s.chosenID)) && w.chance(0.65)
	// A look proves absence only if nobody has overwritten the write meanwhile.
	s.locks = s.locks || s.kind == task.Update && s.settles && !s.conditional
	s.jobs = s.lookup && s.honoredFor == 0 && !s.conditional && w.chance(0.25)
	switch w.IntN(12) {
	case 0:
		s.keysFrom = w.upTo(200 * ms)
	case 1:
		s.knownFrom = w.upTo(300 * ms)
	case 2:
		s.requireUntil = w.upTo(200 * ms)
	case 3, 4:
		s.movesAt = w.upTo(300 * ms)
		s.movesBack = s.movesAt + w.upTo(time.Second)
	}
	if (s.kind != task.Create) == w.chance(0.92) {
		// Only a cache still shows the first of these states.
		past := state{content: "text 0", deleted: s.kind != task.Update, readAt: -time.Hour, listedAt: -time.Hour}
		w.target.insert(&resource{states: []state{past, {content: pick(w, "old", "old", "text 0"), version: 1, readAt: -2 * time.Second, listedAt: -2 * time.Second}}})
		w.target.seeded = true
	}

	w.setUpPolicy()
	w.setUpRecovery()
	keys := w.setUpSteps()
	s.alone, s.unchecked = keys == 1, s.kind == task.Update && w.chance(0.4)
	s.edits = s.alone && s.approval && s.read && s.kind != task.Create
	if s.edits {
		s.volatile = w.chance(0.3)
		w.editAtRandom()
	}
	for key := range keys {
		content := fmt.Sprint("text ", pick(w, 0, key, key))
		w.submit(key, content)
		if w.chance(0.12) {
			w.after(w.upTo(600*ms), func() { w.cancel(fmt.Sprint("k", key)) })
		}
		if w.chance(0.25) {
			w.submit(key, pick(w, content, content, "other text"))
		}
	}
	if w.chance(0.03) {
		w.after(0, func() { w.store(&message{data: []byte(`{"key":`)}) })
	}
}

// submit publishes an intent for the history's one resource, at some time.
func (w *world) submit(key int, content string) {
	at := w.upTo(pick(w, 5*ms, 400*ms))
	if w.steps.fields != nil {
		at = pick(w, at, at/100, at/100) + time.Duration(key)*5*ms // most dependencies come first
	}
	if w.scenario.recovery == restore {
		at = min(at, lastSubmission)
	}
	data := fmt.Appendf(nil, `{"key":"k%d","operation":"op","body":%q`, key, content)
	data = w.steps.appendFields(data, fmt.Sprint("k", key))
	if w.scenario.ifMatch {
		data = append(data, `,"if_match":"1"`...)
	}
	if w.chance(0.1) {
		data = fmt.Appendf(data, `,"expires_at":%q`, epoch.Add(at+w.upTo(400*ms)).Format(time.RFC3339Nano))
	}
	w.after(at, func() { w.store(&message{data: append(data, '}'), key: fmt.Sprint("k", key), content: content}) })
}
