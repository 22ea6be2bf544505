package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// stepsModel is the part of a history that is about dependencies, order and duplicate_window.
type stepsModel struct {
	ordered bool
	window  time.Duration
	// fields holds what each key's intents have beyond their content.
	fields map[string]stepFields

	duplicates map[string]task.DuplicateList
	// orders holds what idle workers remember of the stream. A worker that crashes forgets it.
	orders []*handler.Order
}

type stepFields struct {
	After          []string               `json:"after,omitempty"`
	From           map[string]wire.Source `json:"from,omitempty"`
	AllowDuplicate bool                   `json:"allow_duplicate,omitempty"`
}

// setUpSteps gives some histories steps, and returns how many keys the history has. A key may depend on
// any other, also in a circle, or on one that is never sent.
func (w *world) setUpSteps() (keys int) {
	if !w.chance(0.12) {
		return pick(w, 1, 1, 2, 3)
	}
	s, keys := &w.steps, pick(w, 2, 3, 4)
	*s = stepsModel{fields: map[string]stepFields{}, duplicates: map[string]task.DuplicateList{}}
	if s.ordered = w.scenario.locks && w.chance(0.7); s.ordered {
		w.scenario.movesBack = 0 // a holder has one address, but binds other intents too as it reads ahead
	}
	if w.scenario.kind == task.Create && w.chance(0.4) {
		s.window = time.Hour
	}
	w.faults /= pick(w, 1.0, 4) // or few dependencies would be confirmed
	dependent := pick(w, 0, 0.4, 0.8)
	for key := range keys {
		f := stepFields{AllowDuplicate: s.window > 0 && w.chance(0.15)}
		for range pick(w, 1, 1, 2) {
			other := pick(w, 0, 0, key-1, w.IntN(keys+1))
			switch name := fmt.Sprint("k", other); {
			case other == key || other < 0 || !w.chance(dependent):
			case w.scenario.requireUntil == 0 && w.chance(0.4):
				f.From = map[string]wire.Source{"/params/id": {Key: name, Path: "/resource/id"}}
			default:
				f.After = append(f.After, name)
			}
		}
		s.fields[fmt.Sprint("k", key)] = f
	}
	return keys
}

// appendFields adds a key's fields to an intent that lacks its closing brace.
func (s *stepsModel) appendFields(data []byte, key string) []byte {
	if s.fields == nil {
		return data
	}
	if object, _ := json.Marshal(s.fields[key]); len(object) > len("{}") {
		data = append(append(data, ','), object[1:len(object)-1]...)
	}
	return data
}

// takeOrder lends the holder what one worker remembers, until the result is called.
func (h *holder) takeOrder(d *handler.Handler) (giveBack func()) {
	w, s := h.world, &h.steps
	if !s.ordered {
		return func() {}
	}
	d.Order = &handler.Order{IsOrdered: func(string) bool { return w.now >= w.scenario.knownFrom }}
	if n := len(s.orders); n > 0 {
		d.Order, s.orders = s.orders[n-1], s.orders[:n-1]
	}
	return func() {
		if !h.dead {
			s.orders = append(s.orders, d.Order)
		}
	}
}

func (h *holder) NextIntent(_ context.Context, _ string, from uint64) (*task.Message, error) {
	return h.findIntent(func(seq uint64) bool { return seq >= from })
}

func (h *holder) IntentAt(_ context.Context, at uint64) (*task.Message, error) {
	return h.findIntent(func(seq uint64) bool { return seq == at })
}

func (h *holder) findIntent(wanted func(seq uint64) bool) (found *task.Message, err error) {
	err = h.call(func() {
		i := slices.IndexFunc(h.nats.messages, func(m *message) bool { return !m.Decision && !m.acked && wanted(m.Seq) })
		if i < 0 {
			return
		}
		m := h.nats.messages[i]
		found = &task.Message{Agent: "writer", Target: "blog", Seq: m.Seq, StoredAt: epoch.Add(m.storedAt)}
		if in, err := intent.Parse(m.data); err == nil {
			found.Intent = in
		}
	})
	return found, err
}

func (h *holder) UnboundDeadLetters(_ context.Context, _ string, after uint64) (ids []string, position uint64, err error) {
	err = h.call(func() {
		for _, id := range h.nats.unbound[after:] {
			if _, queued := h.nats.queued[id]; queued {
				ids = append(ids, id)
			}
		}
		position = uint64(len(h.nats.unbound))
	})
	return ids, position, err
}

func (h *holder) ReserveRoom(int) strategies.Room { return strategies.RoomGranted }

func (h *holder) QueuedBefore(_ context.Context, _ task.Owner, _, key string, seq uint64) (queued bool, err error) {
	err = h.call(func() {
		queued = slices.ContainsFunc(h.nats.messages, func(m *message) bool { return m.key == key && m.Seq < seq && !m.acked && !h.calledInvalid(m) })
	})
	return queued, err
}

func (w *world) calledInvalid(m *message) bool {
	return slices.ContainsFunc(w.nats.verdicts, func(v wire.Verdict) bool { return v.IntentSeq == m.Seq && v.Reason == wire.InvalidIntent })
}

func (h *holder) RepeatedBefore(_ context.Context, t *task.Task, seq uint64) (repeated bool, err error) {
	err = h.call(func() {
		repeated = slices.ContainsFunc(h.nats.verdicts, func(v wire.Verdict) bool { return v.Task == t.ID && v.Repeat && v.IntentSeq < seq })
	})
	return repeated, err
}

func (h *holder) LoadDuplicates(_ context.Context, name string) (duplicates task.DuplicateList, err error) {
	err = h.call(func() { duplicates = h.steps.duplicates[name] })
	return duplicates, err
}

func (h *holder) SaveDuplicates(_ context.Context, name string, duplicates task.DuplicateList) error {
	return h.swap(func() bool {
		if h.steps.duplicates[name].KVRevision != duplicates.KVRevision {
			return false
		}
		h.nats.seq++
		duplicates.KVRevision = h.nats.seq
		h.steps.duplicates[name] = duplicates
		return true
	})
}

// The checks below go by the stream and by what the history asked for, not by what a task says of others.

func (w *world) taskOfKey(key string) *task.Task {
	return w.nats.tasks[task.Owner{Agent: "writer"}.RecordKey(key)]
}

func (f stepFields) dependencies() []string {
	keys := slices.Clone(f.After)
	for _, source := range f.From {
		keys = append(keys, source.Key)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// storedBefore returns the valid intents with a key that were stored before a sequence.
func (w *world) storedBefore(key string, seq uint64) (earlier []*message) {
	for _, m := range w.nats.messages {
		if m.key == key && m.Seq < seq && !w.calledInvalid(m) {
			earlier = append(earlier, m)
		}
	}
	return earlier
}

// checkSteps runs as a request leaves a worker.
func (o *operation) checkSteps() {
	o.checkPolicy()
	t, own := o.taskOf(o.truth), o.steps.fields[o.truth.key]
	if o.steps.fields == nil || t == nil {
		return
	}
	for _, key := range own.dependencies() {
		o.reached["dependency"]++
		other := o.taskOfKey(key)
		switch {
		case other == nil || other.Status != wire.Confirmed:
			o.fail("%s is sent before %s is confirmed", o.truth.key, key)
		case len(o.storedBefore(key, t.IntentSeq)) == 0 && o.scenario.requireUntil == 0:
			o.fail("%s is sent, although its dependency %s was stored after it", o.truth.key, key)
		case own.From["/params/id"].Key == key && o.in.Params["id"] != other.Resource.ID:
			o.fail("%s is sent with the id %v, and %s has %s", o.truth.key, o.in.Params["id"], key, other.Resource.ID)
		}
	}
	// An intent that one worker calls invalid and another does not has no certain place. A request that was claimed in turn may leave late.
	if !o.steps.ordered || o.scenario.requireUntil > 0 || t.Status.Final() {
		return
	}
	for key, fields := range o.steps.fields {
		other := o.taskOfKey(key)
		if key == o.truth.key || other != nil && other.Status.Final() {
			continue
		}
		if len(fields.dependencies()) > 0 && other != nil && o.intentOf(other).storedAt < o.scenario.knownFrom {
			continue // it began to wait for its dependencies before its operation was known to be ordered
		}
		// Of the intents of one key, the first makes the task. Two that the same dependencies release keep their order.
		goesFirst := len(fields.dependencies()) == 0 || other != nil && slices.Equal(fields.dependencies(), own.dependencies()) && o.mayStart(other)
		first := o.storedBefore(o.truth.key, t.IntentSeq+1)[0]
		if other != nil && !o.deposed && o.mayStart(other) && len(own.dependencies()) == 0 {
			// So does one that was released before this one was stored. Records and messages share one sequence here.
			goesFirst = !slices.ContainsFunc(fields.dependencies(), func(key string) bool { return o.taskOfKey(key).KVRevision > first.Seq })
		}
		if goesFirst && len(o.storedBefore(key, first.Seq)) > 0 {
			o.fail("%s is sent while %s, which was stored before it, is not final", o.truth.key, key)
		} else if other != nil && slices.ContainsFunc(other.Sends, func(s task.Send) bool { return !o.isPresumed(s) }) {
			o.fail("%s is sent while %s is under way", o.truth.key, key)
		}
		o.reached["line"]++
	}
}

// mayStart reports whether each of a task's dependencies is confirmed with an id, and was stored before it with that content.
func (w *world) mayStart(t *task.Task) bool {
	return !slices.ContainsFunc(w.steps.fields[t.Intent.Key].dependencies(), func(key string) bool {
		other := w.taskOfKey(key)
		return other == nil || other.Status != wire.Confirmed || other.Resource.ID == "" ||
			!slices.ContainsFunc(w.storedBefore(key, t.IntentSeq), func(m *message) bool { return m.content == w.contentOf(other) })
	})
}

func (w *world) intentOf(t *task.Task) *message {
	return w.nats.messages[slices.IndexFunc(w.nats.messages, func(m *message) bool { return m.Seq == t.IntentSeq })]
}

func (w *world) contentOf(t *task.Task) string { return w.intentOf(t).content }

// checkDuplicate runs just before the target applies a write.
func (w *world) checkDuplicate(truth *write) {
	if w.steps.window == 0 || w.steps.fields[truth.key].AllowDuplicate {
		return
	}
	for _, other := range w.writes {
		if other != truth && other.applied > 0 && !w.steps.fields[other.key].AllowDuplicate && w.haveSameContent(w.taskOf(truth), w.taskOf(other)) {
			w.fail("%s and %s both write the same content within the window", other.key, truth.key)
		}
	}
}

func (w *world) haveSameContent(a, b *task.Task) bool {
	return a != nil && b != nil && a != b && w.contentOf(a) == w.contentOf(b) && a.Intent.Params["id"] == b.Intent.Params["id"]
}

// checkRefusals runs when nothing more can happen. A task that was not started must have had a reason.
func (w *world) checkRefusals() {
	for _, t := range w.nats.tasks {
		w.checkPolicyRefusal(t)
		switch {
		case t.Reason == wire.DependencyFailed && w.mayStart(t):
			w.fail("%s is told that a dependency failed, and none did: %s", t.Intent.Key, t.Summary)
		case t.Reason == wire.PossibleDuplicate && (w.steps.fields[t.Intent.Key].AllowDuplicate || !w.haveSameContent(t, w.taskOfKey(t.DuplicateOf))):
			w.fail("%s is called a duplicate of %q", t.Intent.Key, t.DuplicateOf)
		}
	}
}

// joined runs as an entry is added to a wait list.
func (w *world) joined(entry task.Waiter) {
	if w.deposed {
		w.sweep(entry)
	}
}
