package simulation

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/consumer/recovery"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// In some histories every worker is stopped, the store loses records or all that happened since a backup,
// and the real recovery brings the tasks back. Requests that were on their way go on meanwhile.

// outage is how long the workers stay down: long enough for such a request to have settled.
const outage = timeout + 2*margin + settlesIn + jobWait

// lastSubmission is when every intent of a history with a restore has been stored. A restore knows
// nothing of a key that is first used after its backup.
const lastSubmission = 25 * ms

// recoveryKind is what a history does to its store.
type recoveryKind int

const (
	noRecovery recoveryKind = iota
	restore
	repair
)

func (w *world) setUpRecovery() {
	s := &w.scenario
	// A recovery goes by the profile that the workers had, so that must not change here.
	if s.knownFrom+s.requireUntil+s.movesBack+s.keysFrom > 0 || w.deposed || !w.chance(0.15) {
		return
	}
	s.recovery = pick(w, restore, repair)
	if s.recovery == repair {
		w.after(w.upTo(600*ms), func() {
			w.stopWorkers()
			w.loseRecords()
			w.after(outage, w.repair)
		})
		return
	}
	w.after(lastSubmission+ms+w.upTo(pick(w, 10*ms, 400*ms)), func() {
		backup := w.backUp()
		w.after(w.upTo(600*ms), func() {
			w.stopWorkers()
			w.after(outage, func() { w.restore(backup) })
		})
	})
}

func (w *world) stopWorkers() {
	w.log("every worker is stopped")
	w.nats.down = true
	w.nats.stops++
	w.steps.orders = nil
}

// recover runs a recovery, and starts the workers again.
func (w *world) recover(bringBack func(*recoverer)) {
	h := &holder{world: w, message: &message{}, offline: true}
	r := &recoverer{holder: h, Recovery: recovery.Recovery{Store: h, Now: h.clock(), Note: "recovered"}}
	r.ResourceKey = func(_ *task.Task, in *intent.Intent) string { return h.planOf(in).ResourceKey }
	bringBack(r)
	if err := r.Finish(context.Background()); err != nil {
		w.fail("%v", err)
	}
	w.nats.down = false
}

type recoverer struct {
	*holder
	recovery.Recovery
}

func (r *recoverer) bringBack(from task.Remains, in *intent.Intent, fingerprint string) *task.Task {
	plan := r.planOf(in)
	from.Operation = task.Operation{
		Kind: plan.Kind, LookupRequest: plan.LookupRequest, Guarantees: plan.Guarantees, ResourceKey: plan.ResourceKey,
		Ordered: r.steps.ordered, HasDuplicateWindow: plan.DuplicateWindow > 0,
	}
	if from.Record != nil && from.Record.KVRevision == 0 && r.isContested(in.Key, fingerprint) {
		from.Operation.Guarantees.Profile = ""
	}
	t, err := r.BringBack(context.Background(), from)
	if err != nil {
		r.fail("%v", err)
	}
	return t
}

// isContested reports whether an intent with the key and other content is queued.
func (w *world) isContested(key, fingerprint string) bool {
	return slices.ContainsFunc(w.nats.messages, func(m *message) bool {
		return m.key == key && !m.acked && parse(m).Fingerprint("blog") != fingerprint
	})
}

func parse(m *message) *intent.Intent {
	in, _ := intent.Parse(m.data)
	return in
}

// admitQueued brings back the task that each queued intent may have made, if its key has no record.
func (r *recoverer) admitQueued(since func(*message) time.Duration) {
	for _, m := range r.nats.messages {
		if m.key == "" || m.acked || r.taskOfKey(m.key) != nil {
			continue
		}
		in := parse(m)
		fingerprint := in.Fingerprint("blog")
		queued := task.Message{Agent: "writer", Target: "blog", Seq: m.Seq, StoredAt: epoch.Add(m.storedAt), Intent: in}
		r.bringBack(task.Remains{Record: queued.Task(fingerprint, r.Now), Since: epoch.Add(since(m))}, in, fingerprint)
	}
}

// storedDecisions returns those about a task that have not been acknowledged.
func (w *world) storedDecisions(id string) (stored []task.StoredDecision) {
	for _, m := range w.nats.messages {
		d := task.StoredDecision{Seq: m.Seq}
		if m.Decision && !m.acked && json.Unmarshal(m.data, &d.Decision) == nil && d.Task == id {
			stored = append(stored, d)
		}
	}
	return stored
}

func (w *world) lastVerdict(id string) *wire.Verdict {
	var last *wire.Verdict
	for i, v := range w.nats.verdicts {
		if v.Task == id && !v.Repeat && (last == nil || v.Revision >= last.Revision) {
			last = &w.nats.verdicts[i]
		}
	}
	return last
}

func (w *world) records() []*task.Task {
	var records []*task.Task
	for _, recordKey := range slices.Sorted(maps.Keys(w.nats.tasks)) {
		records = append(records, w.nats.tasks[recordKey])
	}
	return records
}

// loseRecords loses only tasks that have a verdict or a queued intent. Of any other, nothing is left.
func (w *world) loseRecords() {
	for _, t := range w.records() {
		if w.lastVerdict(t.ID) == nil && w.intentOf(t).acked || w.chance(0.4) {
			continue
		}
		w.log("the record of %s is lost", t.Intent.Key)
		delete(w.nats.tasks, t.RecordKey())
		w.nats.lost = append(w.nats.lost, t)
		if w.chance(0.5) { // the sweep has met its entries
			w.nats.waiters = slices.DeleteFunc(w.nats.waiters, func(entry task.Waiter) bool { return entry.Task == t.ID })
		}
	}
}

func (w *world) repair() {
	w.log("the store is repaired")
	w.reached["repair"]++
	w.recover(func(r *recoverer) {
		for _, t := range w.records() {
			mayHaveRun := t.Status.Active() || t.Parked() && len(w.storedDecisions(t.ID)) > 0
			if mayHaveRun {
				r.bringBack(task.Remains{Record: t, Since: t.UpdatedAt}, t.Intent, t.Fingerprint)
			} else if t.Parked() {
				r.Leave(t, task.Operation{Ordered: r.steps.ordered})
			}
		}
		for _, t := range w.nats.lost {
			if v := w.lastVerdict(t.ID); v != nil {
				in := parse(w.intentOf(t))
				r.bringBack(task.Remains{Verdict: v, Intent: in}, in, t.Fingerprint)
			}
		}
		r.admitQueued(func(m *message) time.Duration { return m.storedAt })
	})
}

// backup is what a backup holds. It has no timers and no wait lists.
type backup struct {
	at         time.Duration
	nats       natsModel
	duplicates map[string]task.DuplicateList
	// acked holds what each message's flag was.
	acked []bool
}

func (w *world) backUp() backup {
	w.log("a backup is taken")
	b := backup{at: w.now, duplicates: maps.Clone(w.steps.duplicates), nats: natsModel{
		tasks: maps.Clone(w.nats.tasks), locks: maps.Clone(w.nats.locks), queued: maps.Clone(w.nats.queued), verdicts: slices.Clone(w.nats.verdicts),
	}}
	for _, m := range w.nats.messages {
		b.acked = append(b.acked, m.acked)
	}
	return b
}

func (w *world) restore(b backup) {
	w.log("the backup is restored")
	w.reached["restore"]++
	n := &w.nats
	n.tasks, n.locks, n.queued, n.verdicts, w.steps.duplicates = b.nats.tasks, b.nats.locks, b.nats.queued, b.nats.verdicts, b.duplicates
	n.waiters, n.timers = nil, map[string]time.Time{}
	for i, m := range n.messages {
		m.acked = i >= len(b.acked) || b.acked[i]
		w.deliverAfter(m, w.upTo(lease))
	}
	w.recover(func(r *recoverer) {
		for _, record := range w.records() {
			t := r.bringBack(task.Remains{Record: record, Since: epoch.Add(b.at), Decisions: w.storedDecisions(record.ID)}, record.Intent, record.Fingerprint)
			if t.Status.Final() {
				_ = r.Publish(context.Background(), t.Verdict()) // it may have ended while the backup ran
			}
		}
		for _, m := range n.messages[:len(b.acked)] {
			m.acked = m.acked || m.Decision
		}
		r.admitQueued(func(*message) time.Duration { return b.at })
	})
}

func (h *holder) PutTask(_ context.Context, t *task.Task) error {
	h.noteApprovals(h.nats.tasks[t.RecordKey()], t) // a restore applies a stored decision
	h.nats.seq++
	t.KVRevision = h.nats.seq
	h.nats.tasks[t.RecordKey()] = clone(t)
	h.log("%s comes back as %s", t.Intent.Key, t.Status)
	return nil
}

func (h *holder) PutDecision(ctx context.Context, d task.Decision) error { return h.Decide(ctx, d) }

func (h *holder) Flush(context.Context) error { return nil }

// planOf is the plan of an intent, or for one that lacks its values or its body, all of it that is known.
func (h *holder) planOf(in *intent.Intent) strategies.Plan {
	whole := &intent.Intent{Key: in.Key, Operation: in.Operation, Body: ""}
	return h.bind("writer", "blog", whole, "no fingerprint").Operation.Plan()
}

// isPresumed reports whether a send is one that a recovery has added. A worker's own has no more time than the timeout.
func (w *world) isPresumed(s task.Send) bool { return s.Deadline.Sub(s.At) > timeout }

func saidNotWritten(t *task.Task) bool {
	return slices.ContainsFunc(t.Evidence, func(e wire.Evidence) bool { return e.Outcome == string(task.NotWritten) })
}
