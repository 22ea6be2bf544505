package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/consumer/recovery"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// Options says how to restore.
type Options struct {
	// Config is the configuration that the workers have had since the backup.
	Config *config.Config
	// NoResend relies on none of its guarantees: a presumed send can be found, and is not made again.
	NoResend bool
	// Step is called for each message of the backup.
	Step func()
}

// Restored says what a restore has done.
type Restored struct {
	Contents
	// InDoubt counts the tasks that may have been sent since the backup.
	InDoubt int `json:"in_doubt"`
}

type restorer struct {
	*Backup
	*profiles
	store    *kv.Restoration
	recovery recovery.Recovery
	// admitted holds, by record key, the sequence of each task's first intent: 0 if its record is damaged.
	admitted map[string]uint64
}

// Restore fills an unused server. Until it has ended without an error, no worker starts there.
func (b *Backup) Restore(ctx context.Context, nc *nats.Conn, o Options) (Restored, error) {
	now := time.Now().UTC()
	if now.Add(o.Config.Margin).Before(b.Began) {
		return Restored{}, fmt.Errorf("the backup is from %s, which by this machine's clock is the future: set the clock", b.Began.Format(time.RFC3339))
	}
	// A task's id holds a sequence, so new sequences must never have been used before. No system stores
	// a message every microsecond, so the clock is ahead of the lost system and of any earlier restore.
	store, err := kv.BeginRestore(ctx, nc, kv.SettingsOf(o.Config), max(b.lastSeq+1, uint64(now.UnixMicro())))
	if err != nil {
		return Restored{}, err
	}
	r := &restorer{Backup: b, profiles: openProfiles(o), store: store, admitted: map[string]uint64{}}
	defer r.close()
	r.recovery = r.recoveryInto(store, now, "restored from the backup of "+b.Began.Format(time.RFC3339))
	if err := r.fill(ctx); err != nil {
		return Restored{}, fmt.Errorf("%w.\nThe restore is unfinished, and no worker will start on it: fix the cause and run it again", err)
	}
	return Restored{b.Contents, r.recovery.InDoubt}, nil
}

func (r *restorer) fill(ctx context.Context) (err error) {
	r.returned, err = r.findReturned(r.Config.Retention)
	if err != nil {
		return err
	}
	var unanswered []line
	err = r.each(ctx, func(l line) error { return r.restoreLine(ctx, l) })
	if err == nil {
		err = r.each(ctx, func(l line) error {
			if l.Part != kv.IntentPart {
				return nil
			}
			r.Step()
			handled, err := r.admit(ctx, l)
			if !handled {
				unanswered = append(unanswered, l)
			}
			return err
		})
	}
	if err != nil {
		return err
	}
	if err := r.store.OpenIntents(ctx); err != nil {
		return err
	}
	for _, l := range unanswered {
		if err := r.store.Put(ctx, l); err != nil {
			return err
		}
	}
	if err := r.recovery.Finish(ctx); err != nil {
		return err
	}
	return r.store.Finish(ctx)
}

// each goes through the file, and returns once all that was put is stored.
func (r *restorer) each(ctx context.Context, restore func(line) error) error {
	_, lines, err := open(r.file)
	if err != nil {
		return err
	}
	for l, err := range lines {
		if err == nil {
			err = restore(l)
		}
		if err != nil {
			return err
		}
	}
	return r.store.Flush(ctx)
}

func (r *restorer) restoreLine(ctx context.Context, l line) error {
	if l.Part == kv.IntentPart || l.Part == end {
		return nil
	}
	r.Step()
	if l.Part == kv.DecisionPart {
		return nil // applied with its task, whose revision is about to change
	}
	if key, isTask := l.RecordKey(); isTask {
		t, err := task.Decode(key, l.Seq, l.Data)
		if err == nil {
			return r.restoreTask(ctx, t)
		}
		r.admitted[key] = 0
	}
	return r.store.Put(ctx, l)
}

// admit makes the task that a stored intent may have made since the backup, under the id that it
// would have had. It reports false for an intent that can only be answered: a repeat, or one that
// is invalid or not allowed.
func (r *restorer) admit(ctx context.Context, l line) (handled bool, err error) {
	q, ok := queuedIntent(l.Work())
	if r.finished[task.MessageID(q.Agent, l.Seq, l.Time)] {
		return true, nil
	} else if !ok {
		return false, nil
	}
	if seq, known := r.admitted[q.key]; known {
		return seq == l.Seq, nil
	}
	from, sendable := r.remainsOfQueued(q, r.Began, r.recovery.Now, r.queued[q.key] == contested)
	if !sendable {
		return false, nil
	}
	r.admitted[q.key] = l.Seq
	_, err = r.recovery.BringBack(ctx, from)
	return true, err
}

func (r *restorer) restoreTask(ctx context.Context, record *task.Task) error {
	if r.returned.certain[record.ID] {
		return nil
	}
	r.admitted[record.RecordKey()] = record.IntentSeq
	from := r.remainsOfRecord(record, r.Began)
	from.Decisions = r.waiting[record.ID]
	t, err := r.recovery.BringBack(ctx, from)
	if err != nil || !t.Status.Final() {
		return err
	}
	_, stillQueued := r.queued[t.RecordKey()]
	expired := t.UpdatedAt.Add(r.Config.Retention).Before(r.recovery.Now) && !stillQueued && r.waiting[t.ID] == nil
	if r.finished[t.ID] || expired {
		return nil
	}
	// It ended while the backup ran. Its entry in a queue may be among what is not stored yet.
	if err := r.store.Flush(ctx); err != nil {
		return err
	}
	return errors.Join(r.store.Dequeue(ctx, t.Verdict()), r.store.Publish(ctx, t.Verdict()))
}
