package simulation

import (
	"context"
	"encoding/json"
	"iter"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// natsModel keeps what it has acknowledged, and promises no more than JetStream does: acks are not
// fenced, and a message may be with several holders at once.
type natsModel struct {
	seq      uint64
	messages []*message
	tasks    map[string]*task.Task
	locks    map[string]task.Lock
	verdicts []wire.Verdict
	// replaced holds, oldest first, what each save of a task has replaced.
	replaced []replacement
	// queued holds the revision of each entry in the queues for people.
	queued map[string]int
	// unbound holds the ids of the tasks that have become dead letters for lack of their operation, in that order.
	unbound []string
	// timers holds each task's timer, and waiters every wait list's entries in order.
	timers  map[string]time.Time
	waiters []task.Waiter

	// down is true while every worker is stopped, and stops counts how often they have been.
	down  bool
	stops int
	// lost holds the records that the store has lost.
	lost []*task.Task
}

type replacement struct {
	at   time.Duration
	slot string
	old  *task.Task
}

// asOf is what a server that lost its lead at that time would answer.
func (n *natsModel) asOf(slot string, at time.Duration) *task.Task {
	for _, r := range n.replaced {
		if r.slot == slot && r.at > at {
			return r.old
		}
	}
	return n.tasks[slot]
}

func (n *natsModel) init() {
	n.tasks, n.locks, n.queued = map[string]*task.Task{}, map[string]task.Lock{}, map[string]int{}
	n.timers = map[string]time.Time{}
}

type message struct {
	task.Driver
	data         []byte
	key, content string
	storedAt     time.Duration
	// sweeps is set on what is no message at all, but the sweep's check of a list.
	sweeps task.List
	// calls is set likewise on the work of a front end.
	calls func(*holder)

	acked, invalid      bool
	due                 time.Duration
	deliveries, holders int
}

func (w *world) store(m *message) {
	w.nats.seq++
	m.Seq, m.storedAt = w.nats.seq, w.now
	w.nats.messages = append(w.nats.messages, m)
	w.log("stored %d: %s", m.Seq, m.data)
	w.deliverAfter(m, w.upTo(3*ms)+w.backlog())
}

func (w *world) storeDecision(d task.Decision) {
	data, err := json.Marshal(d)
	if err != nil {
		w.fail("%v", err)
	}
	w.store(&message{Driver: task.Driver{Decision: true}, data: data})
}

// deliverAfter sets when a message is next delivered, unless something moves that time meanwhile.
func (w *world) deliverAfter(m *message, d time.Duration) {
	m.due = w.now + max(d, 0)
	due := m.due
	w.after(d, func() {
		if !m.acked && m.due == due && w.broken == "" {
			w.deliverAfter(m, lease)
			w.crew.hand(w, m)
		}
	})
}

// clone needs no deep copy, since a task never changes a slice in place.
func clone(t *task.Task) *task.Task { return new(*t) }

func (h *holder) Load(_ context.Context, slot string) (t *task.Task, err error) {
	missing := false
	var cancelled *task.CancelledKey
	h.lookedAt, h.listed = -1, false
	failed := h.call(func() {
		stored := h.nats.tasks[slot]
		cancelled = h.cancelledKey(slot)
		if h.deposed && h.mishap(0.3) {
			if old := h.nats.asOf(slot, h.now-h.upTo(staleFor-margin)); old != stored {
				stored = old
				h.reached["stale read"]++
			}
		}
		if missing = stored == nil || h.retention.removed[slot]; missing {
			return
		}
		if t = clone(stored); h.encoded {
			data, _ := t.Encode()
			if t, err = task.Decode(slot, stored.KVRevision, data); err != nil {
				h.fail("a record does not read back: %v", err)
			}
		}
	})
	switch {
	case failed != nil:
		return nil, failed
	case cancelled != nil:
		return nil, cancelled
	case missing:
		return nil, task.ErrMissing
	}
	return t, err
}

func (h *holder) Save(_ context.Context, t *task.Task) error {
	return h.swap(func() bool {
		old := h.nats.tasks[t.RecordKey()]
		var current uint64
		if cancelled := h.cancelledKey(t.RecordKey()); cancelled != nil {
			current = cancelled.KVRevision
		} else if old != nil {
			current = old.KVRevision
		}
		if !h.mayReplace(t) || t.KVRevision != current {
			return false
		}
		h.nats.seq++
		t.KVRevision = h.nats.seq
		h.nats.tasks[t.RecordKey()] = clone(t)
		if h.deposed {
			h.nats.replaced = append(h.nats.replaced, replacement{h.now, t.RecordKey(), old})
		}
		if old != nil && old.MayBeTriedAgain() {
			h.reached["new try under a key"]++
			old = nil // it is replaced by a new try, or stored again to fence one off
		}
		h.checkRecord(old, t)
		h.checkProof(old, t)
		if t.Suspended() {
			h.checkNoCircle(t)
		}
		return true
	})
}

func (h *holder) LoadLock(_ context.Context, name string) (lock task.Lock, err error) {
	err = h.call(func() { lock = h.nats.locks[name] })
	return lock, err
}

func (h *holder) SaveLock(_ context.Context, name string, lock *task.Lock) error {
	if h.mishap(2 * h.upsets) {
		_ = h.sleep(h.upTo(2 * lease)) // long enough for a person to wake the task that the lock names
	}
	return h.swap(func() bool {
		if h.nats.locks[name].KVRevision != lock.KVRevision {
			return false
		}
		h.nats.seq++
		lock.KVRevision = h.nats.seq
		h.nats.locks[name] = *lock
		return true
	})
}

func (h *holder) swap(try func() bool) error {
	won := false
	if err := h.call(func() { won = try() }); err != nil || won {
		return err
	}
	return task.ErrConflict
}

// Publish keeps one final verdict per subject, and has no window for other duplicates at all.
func (h *holder) Publish(_ context.Context, v wire.Verdict) error {
	return h.call(func() {
		sameSubject := func(o wire.Verdict) bool { return o.Task == v.Task && o.Status == v.Status && o.Repeat == v.Repeat }
		if v.Final && !v.Repeat && slices.ContainsFunc(h.nats.verdicts, sameSubject) {
			return
		}
		h.nats.verdicts = append(h.nats.verdicts, v)
		h.checkVerdict(v)
		if !v.Final && !v.Repeat {
			h.review(v)
		}
	})
}

func (h *holder) Latest(_ context.Context, _, _, id string) (last *wire.Verdict, err error) {
	err = h.call(func() {
		for i := range h.nats.verdicts {
			if h.nats.verdicts[i].Task == id {
				last = &h.nats.verdicts[i]
			}
		}
	})
	return last, err
}

func (h *holder) Enqueue(_ context.Context, v wire.Verdict, _ []byte) error {
	return h.call(func() {
		h.nats.queued[v.Task] = max(h.nats.queued[v.Task], v.Revision)
		if v.Reason == wire.UnknownOperation {
			h.nats.unbound = append(h.nats.unbound, v.Task)
		}
	})
}

func (h *holder) Dequeue(_ context.Context, v wire.Verdict) error {
	return h.call(func() {
		if h.nats.queued[v.Task] < v.Revision {
			delete(h.nats.queued, v.Task)
		}
	})
}

func (h *holder) Decide(_ context.Context, d task.Decision) error {
	return h.call(func() { h.storeDecision(d) })
}

func (h *holder) Holds(_ context.Context, driver task.Driver) (held bool, err error) {
	err = h.call(func() {
		held = slices.ContainsFunc(h.nats.messages, func(m *message) bool { return m.Driver == driver && !m.acked })
	})
	return held, err
}

// SetTimer has the timer fire when some worker's clock says that it is due, unless it is replaced first.
func (h *holder) SetTimer(_ context.Context, t task.Timer) error {
	w := h.world
	return h.call(func() {
		w.nats.timers[t.Task] = t.At
		w.after(t.At.Sub(epoch)-w.now-margin/2+w.upTo(margin), func() {
			if w.nats.timers[t.Task].Equal(t.At) && w.broken == "" {
				delete(w.nats.timers, t.Task)
				w.reached["timer"]++
				w.checkTimer(t.Task)
				w.storeDecision(t.Fired())
			}
		})
	})
}

func (h *holder) ClearTimer(_ context.Context, id string) error {
	return h.call(func() { delete(h.nats.timers, id) })
}

// sweep checks an entry's list now and then, for as long as it is there. Only a stale read may lose a wake-up,
// so other histories have no sweep, and a wake-up that they lose shows as a task that never ends.
func (w *world) sweep(waiter task.Waiter) {
	w.after(time.Second, func() {
		if slices.ContainsFunc(w.nats.waiters, sameEntry(waiter)) && w.broken == "" {
			w.crew.hand(w, &message{sweeps: waiter.List})
			w.sweep(waiter)
		}
	})
}

func sameEntry(a task.Waiter) func(task.Waiter) bool {
	return func(b task.Waiter) bool { return a.List == b.List && a.Task == b.Task && a.Round == b.Round }
}

func (h *holder) AddWaiter(_ context.Context, w task.Waiter) error {
	return h.call(func() {
		if !slices.ContainsFunc(h.nats.waiters, sameEntry(w)) {
			w.At = epoch.Add(h.now)
			h.nats.waiters = append(h.nats.waiters, w)
			h.joined(w)
		}
	})
}

func (h *holder) RemoveWaiter(_ context.Context, w task.Waiter) error {
	return h.call(func() { h.nats.waiters = slices.DeleteFunc(h.nats.waiters, sameEntry(w)) })
}

// Waiters reads each entry in a call of its own, and ends with the one that was last when it began.
func (h *holder) Waiters(_ context.Context, list task.List) iter.Seq2[task.Waiter, error] {
	return func(yield func(task.Waiter, error) bool) {
		var entries []task.Waiter
		err := h.call(func() {
			entries = slices.DeleteFunc(slices.Clone(h.nats.waiters), func(w task.Waiter) bool { return w.List != list })
		})
		for i := 0; err == nil && i < len(entries); i++ {
			stillThere := false
			err = h.call(func() { stillThere = slices.Contains(h.nats.waiters, entries[i]) })
			if err == nil && stillThere && !yield(entries[i], nil) {
				return
			}
		}
		if err != nil {
			yield(task.Waiter{}, err)
		}
	}
}

func (h *holder) EachWaiter(ctx context.Context, list task.List, visit func(task.Waiter) error) error {
	var entries []task.Waiter
	for entry, err := range h.Waiters(ctx, list) {
		if err != nil {
			return err
		}
		entries = append(entries, entry)
	}
	h.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
	for _, entry := range entries {
		if err := visit(entry); err != nil {
			return err
		}
	}
	return nil
}
