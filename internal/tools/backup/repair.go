package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/consumer/recovery"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/maintenance"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Repaired says what a repair has done.
type Repaired struct {
	// Finished counts the lost tasks that were rebuilt from a final verdict, and ForReview the others.
	Finished  int `json:"finished"`
	ForReview int `json:"for_review"`
	// InDoubt counts the unfinished tasks and stored intents that were given a presumed send.
	InDoubt int `json:"in_doubt"`
	// Unlocked holds the ids of the tasks for review whose resource_key cannot be worked out without their
	// lost body. They do not hold up other writes to their resource.
	Unlocked []string `json:"unlocked"`
	// Vanished holds the ids of the tasks that waited for others and had no verdict yet. They cannot be rebuilt.
	Vanished []string `json:"vanished"`
}

type repairer struct {
	*profiles
	store    *kv.Restoration
	recovery recovery.Recovery
	Repaired
	// queued holds, by record key, the first stored intent that could make a task.
	queued map[string]queuedAt
	// decided holds the ids of the tasks that have a stored decision.
	decided map[string]bool
	// written holds the record keys that this repair has stored.
	written map[string]bool
}

type queuedAt struct {
	seq uint64
	// fingerprint is contested if the key's stored intents differ.
	fingerprint string
}

// Repair rebuilds lost records from their verdicts. Since a claim may have been lost too, it presumes a
// send for everything that a worker may have been working on. No worker starts until it has ended
// without an error, and it can be run again.
func Repair(ctx context.Context, nc *nats.Conn, o Options) (Repaired, error) {
	store, err := kv.BeginRepair(ctx, nc, kv.SettingsOf(o.Config))
	if err != nil {
		return Repaired{}, err
	}
	r := &repairer{
		profiles: openProfiles(o), store: store,
		Repaired: Repaired{Unlocked: []string{}, Vanished: []string{}},
		queued:   map[string]queuedAt{}, decided: map[string]bool{}, written: map[string]bool{},
	}
	defer r.close()
	r.recovery = r.recoveryInto(store, time.Now().UTC(), "the store was repaired")
	for _, step := range []func(context.Context) error{r.readQueues, r.rebuildLost, r.resumeRecords, r.admitIntents, r.findVanished, r.recovery.Finish, store.Finish} {
		if err := errors.Join(step(ctx), store.Flush(ctx)); err != nil {
			return Repaired{}, fmt.Errorf("%w.\nThe repair is unfinished, and no worker will start on the store: fix the cause and run it again", err)
		}
	}
	r.InDoubt = r.recovery.InDoubt
	return r.Repaired, nil
}

func (r *repairer) readQueues(ctx context.Context) error {
	intentsErr := r.store.IntentQueue().Each(ctx, func(w *kv.Work) error {
		q, ok := queuedIntent(w)
		if first, seen := r.queued[q.key]; ok && !seen {
			r.queued[q.key] = queuedAt{w.Seq, q.fingerprint}
		} else if ok && first.fingerprint != q.fingerprint {
			r.queued[q.key] = queuedAt{first.seq, contested}
		}
		return nil
	})
	return errors.Join(intentsErr, r.store.DecisionQueue().Each(ctx, func(w *kv.Work) error {
		var d task.Decision
		if json.Unmarshal(w.Data, &d) == nil && d.Action != task.TimerFired { // a timer never leads to a send
			r.decided[d.Task] = true
		}
		return nil
	}))
}

func (r *repairer) rebuildLost(ctx context.Context) error {
	return maintenance.LostRecords(ctx, r.store.Store, func(v wire.Verdict) (err error) {
		r.written[task.RecordKeyFor(v)] = true
		var in *intent.Intent
		if v.Final {
			r.Finished++
		} else {
			r.ForReview++
			in, err = r.findIntent(ctx, v)
		}
		if err != nil {
			return err
		}
		from, lockKnown := r.remainsOfVerdict(v, in)
		if !lockKnown {
			r.Unlocked = append(r.Unlocked, v.Task)
		}
		_, err = r.recovery.BringBack(ctx, from)
		return err
	})
}

func (r *repairer) findVanished(ctx context.Context) error {
	ids, err := r.store.Vanished(ctx)
	r.Vanished = append(r.Vanished, ids...)
	return err
}

// findIntent looks for a copy of a lost task's intent: in an older record, the intent stream and the
// dead letters. It returns nil if there is none.
func (r *repairer) findIntent(ctx context.Context, v wire.Verdict) (*intent.Intent, error) {
	key := task.RecordKeyFor(v)
	if older, err := r.store.Load(ctx, key); err == nil && older.ID == v.Task && !older.BodyLost {
		return older.Intent, nil
	}
	letter, err := r.store.DeadLetterOf(ctx, v)
	copies := [][]byte{letter}
	if first, ok := r.queued[key]; ok && err == nil {
		var w *kv.Work
		w, err = r.store.IntentQueue().At(ctx, first.seq)
		if w != nil {
			copies = append(copies, w.Data)
		}
	}
	for _, raw := range copies {
		if in, parseErr := intent.Parse(raw); parseErr == nil && in.Fingerprint(v.Target) == v.Fingerprint {
			return in, nil
		}
	}
	return nil, err
}

// resumeRecords presumes a send for each task that could have been claimed since its record was stored.
func (r *repairer) resumeRecords(ctx context.Context) error {
	if err := r.findReturned(ctx); err != nil {
		return err
	}
	for e, err := range r.store.Records(ctx, kv.Range{}) {
		if err != nil {
			return err
		}
		t := e.Task
		if t == nil || r.written[t.RecordKey()] || t.Status.Final() {
			continue
		}
		if t.Parked() && !r.decided[t.ID] {
			op, _ := r.operation(t.Agent, t.Target, t.Intent, t.Fingerprint)
			r.recovery.Leave(t, op)
			continue
		}
		r.written[t.RecordKey()] = true
		if _, err := r.recovery.BringBack(ctx, r.remainsOfRecord(t, t.UpdatedAt)); err != nil {
			return err
		}
	}
	return nil
}

// admitIntents makes the task that each stored intent may have made, if its key has no record.
func (r *repairer) admitIntents(ctx context.Context) error {
	return r.store.IntentQueue().Each(ctx, func(w *kv.Work) error {
		q, ok := queuedIntent(w)
		if !ok || r.written[q.key] {
			return nil
		}
		_, err := r.store.LoadChecked(ctx, q.key)
		if _, cancelled := errors.AsType[*task.CancelledKey](err); err == nil || cancelled || task.Unreadable(err) {
			return nil
		} else if !errors.Is(err, task.ErrMissing) {
			return err
		}
		if answer, err := r.store.Latest(ctx, q.Agent, q.Target, task.MessageID(q.Agent, w.Seq, w.StoredAt)); err != nil || answer != nil {
			return err
		}
		from, sendable := r.remainsOfQueued(q, w.StoredAt.UTC(), r.recovery.Now, r.queued[q.key].fingerprint == contested)
		if !sendable {
			return nil
		}
		r.written[q.key] = true
		_, err = r.recovery.BringBack(ctx, from)
		return err
	})
}
