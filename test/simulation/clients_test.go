package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service/calls"
	"github.com/writeproof/writeproof/internal/task"
)

// This file has the clients of the proxy and of wrap, and the promises that are made to them.

var writer = task.Owner{Agent: "writer"}

// wish is one write that a client means to make, however many calls that takes.
type wish struct {
	content string
	// key is empty unless the client gives one.
	key       string
	onPurpose bool
	// alone is true if no other client makes identical calls meanwhile, which could take this one's result.
	alone    bool
	attempts []*attempt
	// droppedResult is true once a result has come after the client had stopped waiting.
	droppedResult bool
	// then runs once the client has a result.
	then func()
}

// attempt is one call.
type attempt struct {
	// keys are those of the tasks that the call has begun.
	keys []string
	// changedNothing is true if the caller was told that this call has changed nothing.
	changedNothing bool
}

func (w *world) setUpCalls() {
	w.calls = &callsModel{
		records: map[task.CallName]task.CallRecord{}, cancelled: map[string]*task.CancelledKey{},
		responses: map[string]*kv.KeptResponse{}, callers: map[string]*caller{}, session: pick(w, "", "", "session"),
	}
	s := &w.scenario
	*s = scenario{
		kind: pick(w, task.Create, task.Create, task.Update), read: w.chance(0.8), approval: w.chance(0.15),
		attempts: pick(w, 1, 4), honoredFor: pick(w, 0, 0, time.Hour), maxResends: 1, approvals: 1, breaker: w.chance(0.2),
	}
	if s.kind == task.Update {
		s.locks = w.chance(0.5)
		w.target.insert(&resource{states: []state{{content: "old", version: 1, readAt: -time.Hour, listedAt: -time.Hour}}})
	}
	first := &wish{content: "text 0", key: pick(w, "", "", "k0"), alone: true}
	var second *wish
	switch w.IntN(5) {
	case 0: // one client, one write
		s.lookup = s.kind == task.Create
		s.settles = s.lookup && w.chance(0.6)
	case 1: // two clients want the same write at about the same time
		first.key, first.alone = "", false
		second = &wish{content: first.content}
		w.after(w.upTo(300*ms), func() { w.pursue(second) })
	case 2: // another write to the same path comes between a call and its retry
		second = &wish{content: "text 1", alone: true}
		w.after(w.upTo(300*ms), func() { w.pursue(second) })
	case 3: // the client makes the same call again after its result
		second = &wish{content: first.content}
		first.then = func() { w.pursue(second) }
	case 4: // and says that it means to
		second = &wish{content: first.content, key: "k1", onPurpose: true, alone: true}
		first.then = func() { w.pursue(second) }
	}
	w.calls.wishes = slices.DeleteFunc([]*wish{first, second}, func(wish *wish) bool { return wish == nil })
	w.after(0, func() { w.pursue(first) })
}

// maxAttempts is how often a client calls for one wish.
const maxAttempts = 6

const hostPatience = 5 * time.Second

// pursue makes the next call for a wish, in a front end of its own.
func (w *world) pursue(wish *wish) {
	if len(wish.attempts) < maxAttempts && w.broken == "" {
		w.crew.hand(w, &message{calls: func(h *holder) { h.makeCall(wish) }})
	}
}

func (h *holder) makeCall(wish *wish) {
	w, a := h.world, &attempt{}
	wish.attempts = append(wish.attempts, a)
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	h.hangUp = hangUp
	// A client that times out calls again, whether or not the front end has noticed yet.
	over := false
	callAgain := func() {
		if !over {
			over = true
			w.after(w.upTo(pick(w, 5*ms, 400*ms)), func() { w.pursue(wish) })
		}
	}
	if w.mishap(0.5) {
		w.after(w.upTo(pick(w, 10*ms, 300*ms)), func() {
			hangUp()
			callAgain()
		})
	}
	call := calls.Call{
		Owner: writer, Target: "blog", Operation: "op", Body: fmt.Appendf(nil, "%q", wish.content), Identity: wish.content,
		Key: wish.key, AllowDuplicate: wish.onPurpose, Wait: pick(w, 50*ms, 2*time.Second),
		Session: w.calls.session, Unattended: w.calls.session != "",
		OnBegin: func(key string) { a.keys = append(a.keys, key) },
	}
	// Some hosts give up after five seconds and say nothing. They drop the answer, and call again.
	gaveUp := w.calls.session != "" && w.chance(0.3)
	if gaveUp {
		call.ReceivedAt, call.Wait = h.clock().Add(-hostPatience), call.Wait+hostPatience
	}
	answered := false
	err := h.callService().Do(ctx, call, func(o calls.Outcome) error {
		answered = true
		if h.upset() != nil || ctx.Err() != nil {
			return errDead
		}
		w.checkOutcome(wish, a, o)
		wish.droppedResult = wish.droppedResult || gaveUp && o.IsResult()
		if o.IsResult() && !gaveUp {
			over = true
			if wish.then != nil {
				w.after(w.upTo(20*ms), wish.then)
			}
		}
		return nil
	})
	if err != nil && !answered && !errors.Is(err, calls.ErrUnknownOutcome) {
		a.changedNothing = true
	}
	callAgain()
}

// applied counts how often the target has applied the tasks under these keys.
func (w *world) applied(keys []string) (n int) {
	for _, truth := range w.writes {
		if slices.Contains(keys, truth.key) {
			n += truth.applied
		}
	}
	return n
}

// checkOutcome runs as a client gets its answer.
func (w *world) checkOutcome(wish *wish, a *attempt, o calls.Outcome) {
	w.log("%s is answered with %s (replay: %t) about %s %s", wish.content, o.Kind, o.Replay, o.Verdict.Key, o.Refusal)
	w.reached["call "+string(o.Kind)]++
	if o.Replay && o.IsResult() {
		w.reached["replay"]++
	}
	if o.Kind == calls.Refused && wish.droppedResult && w.scenario.kind == task.Update {
		w.reached["refused repeat of a slow update"]++
	}
	a.changedNothing = o.Kind == calls.NotSent || o.Kind == calls.Rejected || o.Kind == calls.Refused
	truth := w.truthOf(o.Verdict.Fingerprint, o.Verdict.Key)
	switch {
	case o.IsResult() && !o.Replay && !slices.Contains(a.keys, o.Verdict.Key):
		w.fail("a call is given the result of %s, which it has not made, and is not told so", o.Verdict.Key)
	case o.IsResult() && truth.content != wish.content:
		w.fail("a call for %q is given the result of %q", wish.content, truth.content)
	case (o.Kind == calls.Written || o.Kind == calls.Recovered) && o.Verdict.Status != wire.Confirmed:
		w.fail("a call is told that %s is written, and it is %s", o.Verdict.Key, o.Verdict.Status)
	case o.Kind == calls.Refused && wish.onPurpose:
		w.fail("a call that is meant, under a new key, is refused: %s", o.Refusal)
	}
}

// checkCallerWaited runs as a request is about to leave.
func (o *operation) checkCallerWaited() {
	t, c := o.taskOf(o.truth), o.calls.callers[o.in.Call.Caller]
	isFirst := len(t.Sends) == 1 && t.Intent.Call.Caller == c.id
	if isFirst && !t.WaitedForPerson() && c.stoppedAt != 0 && c.stoppedAt < o.permittedAt {
		o.fail("%s is sent although its caller had left", o.truth.key)
	}
}

// checkCalls runs when nothing more can happen.
func (w *world) checkCalls() {
	var all []string
	for _, wish := range w.calls.wishes {
		var keys []string
		for _, a := range wish.attempts {
			keys = append(keys, a.keys...)
			// Under a key, another attempt may have made the write.
			if a.changedNothing && wish.key == "" && w.applied(a.keys) > 0 {
				w.fail("a call is told that it has changed nothing, and %v was applied", a.keys)
			}
		}
		all = append(all, keys...)
		if n := w.applied(keys); n > 1 && wish.alone && !w.mayRepeatAfterError() {
			w.fail("one wish for %q is written %d times, as %v", wish.content, n, keys)
		}
	}
	if n := w.applied(all); n > len(w.calls.wishes) && !w.mayRepeatAfterError() {
		w.fail("%d wishes are written %d times", len(w.calls.wishes), n)
	}
	for _, v := range w.nats.verdicts {
		if v.Status == wire.DeadLetter || v.Status == wire.NeedsReview && w.calls.session != "" {
			w.fail("the call %s is %s", v.Key, v.Status)
		}
	}
}

// mayRepeatAfterError reports whether a session has made another write, after which a call that got an error counts as meant.
func (w *world) mayRepeatAfterError() bool {
	return w.calls.session != "" && len(w.calls.records) > 1
}
