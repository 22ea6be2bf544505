package backup

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/maintenance"
	"github.com/writeproof/writeproof/internal/task"
)

// Under an earlier release, a task that had ended and been removed could come back at an open revision (see
// maintenance.MayHaveReturned). Resumed like any other, one that had been cancelled or declined would be written.

// returned sorts out such tasks, by their ids.
type returned struct {
	// certain holds those that are left out.
	certain map[string]bool
	// possible holds those that may also be open. They are looked for, and only a person can have them sent.
	possible map[string]bool
}

// findReturned finds the open tasks that are older than the retention, and that nothing in the backup leads to.
// It relies on the order of the parts, in which the records come last.
func (b *Backup) findReturned(retention time.Duration) (returned, error) {
	found := returned{certain: map[string]bool{}, possible: map[string]bool{}}
	_, lines, err := open(b.file)
	if err != nil {
		return found, err
	}
	stored, queuedAt := map[task.Driver]bool{}, map[string]int{}
	for l, err := range lines {
		if err != nil {
			return found, err
		}
		key, isRecord := l.RecordKey()
		switch {
		case l.Part == kv.IntentPart || l.Part == kv.DecisionPart:
			stored[task.Driver{Decision: l.Part == kv.DecisionPart, Seq: l.Seq}] = true
		case l.Part == kv.ReviewPart || l.Part == kv.DeadLetterPart:
			id, revision := l.QueueEntry()
			queuedAt[id] = max(queuedAt[id], revision)
		case isRecord && !l.Time.IsZero() && b.Began.Sub(l.Time) > retention:
			t, _ := task.Decode(key, l.Seq, l.Data) // a damaged record is restored as it is
			switch {
			case !maintenance.MayHaveReturned(t), stored[t.Driver], len(b.waiting[t.ID]) > 0:
			case t.Parked() && queuedAt[t.ID] >= t.QueueRevision():
			case t.Suspended(): // a backup holds no wait lists
				found.possible[t.ID] = true
			default:
				found.certain[t.ID] = true
			}
		}
	}
	return found, nil
}

// findReturned is sure of no task, since the store may have lost what led to it.
func (r *repairer) findReturned(ctx context.Context) error {
	tasks, err := maintenance.Returned(ctx, r.store.Store)
	r.returned.possible = map[string]bool{}
	for _, t := range tasks {
		r.returned.possible[t.ID] = true
	}
	return err
}
