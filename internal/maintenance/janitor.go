package maintenance

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/maintenance/retention"
	"github.com/writeproof/writeproof/internal/task"
)

// stretchLength is how many values the janitor judges before it stores what it has decided.
const stretchLength = 2000

// janitor removes the values of the task bucket that package retention lets go. It walks the bucket from its
// oldest value, a stretch at a time. Every worker has one, and they may overlap.
type janitor struct {
	store        *kv.Store
	ownRetention time.Duration
	log          zerolog.Logger

	// cursor is where the next pass starts. An unfinished task can be passed for good, since it is
	// stored again when it finishes.
	cursor uint64
	mark   kv.RemovalMark
	// removal is that of the stretch that is being judged.
	removal *kv.Removal

	queuedKeys     survey[retention.QueuedKeys]
	lockUsers      survey[*retention.LockUsers]
	duplicateUsers survey[retention.DuplicateUsers]
}

// walk is how far a pass has come.
type walk struct {
	rule retention.Rule
	// next is the sequence to go on at. It is 0 at the start, which is the janitor's cursor.
	next uint64
	// again is the first value that the next pass must come back to, or 0.
	again uint64
	ended bool

	search returnSearch
}

func (j *janitor) pause() time.Duration {
	return min(max(j.ownRetention/10, 100*time.Millisecond), time.Minute)
}

// pass removes what is past the retention. It also makes any stream anew that it finds deleted.
func (j *janitor) pass(ctx context.Context) error {
	inForce, err := j.store.Retention(ctx)
	if err != nil {
		return err
	}
	purgeErr := j.store.PurgeReplaced(ctx)
	removeErr := j.removeOlderThan(ctx, max(inForce, j.ownRetention))
	err = errors.Join(purgeErr, removeErr)
	if kv.LacksStream(err) {
		return errors.Join(err, j.store.SetUpAgain(ctx))
	}
	return err
}

// removeOlderThan goes through the values that are older than a retention.
func (j *janitor) removeOlderThan(ctx context.Context, age time.Duration) error {
	w := walk{rule: retention.Rule{Retention: age, Now: time.Now()}, search: returnSearch{store: j.store}}
	for !w.ended {
		err := j.nextStretch(ctx, &w)
		if errors.Is(err, task.ErrConflict) {
			return nil // another janitor is at work
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nextStretch judges the next values, and removes those that nothing needs.
func (j *janitor) nextStretch(ctx context.Context, w *walk) error {
	var err error
	j.removal, err = j.store.BeginRemoval(ctx, &j.mark)
	if err != nil {
		return err
	}
	if j.removal.FromStart {
		j.cursor = 0
		w.next = 0
		w.again = 0
	}
	w.next = cmp.Or(w.next, j.cursor)
	if err := j.judgeStretch(ctx, w); err != nil {
		return err
	}
	if err := j.removeReturned(ctx, w); err != nil {
		return err
	}
	if err := j.removal.CarryOut(ctx); err != nil {
		for _, seq := range j.removal.Doomed() {
			j.cursor = min(j.cursor, seq) // a lock goes with its task, and may be behind the cursor
		}
		return err
	}
	j.cursor = cmp.Or(w.again, w.next)
	return nil
}

// judgeStretch notes in the removal what becomes of each of the next values.
func (j *janitor) judgeStretch(ctx context.Context, w *walk) error {
	for range stretchLength {
		v, err := j.removal.Next(ctx, w.next)
		if v == nil {
			w.ended = true
			return err
		}
		fate, err := j.judge(ctx, v, w)
		switch {
		case errors.Is(err, errNotSurveyed) || errors.Is(err, task.ErrConflict):
			w.ended = true
			return nil
		case err != nil:
			return err
		case fate == retention.TooYoung:
			w.ended = true
			return nil
		case fate == retention.Goes:
			j.removal.Remove(v)
		case fate == retention.StaysForNow:
			w.again = cmp.Or(w.again, v.Seq)
			j.removal.Keep(v)
		case fate == retention.Stays:
			j.removal.Keep(v)
		case fate == retention.StoredAgain:
			j.removal.Skip(v)
		}
		w.next = v.Seq + 1
	}
	return nil
}

// removeReturned adds to the removal the tasks of this stretch that an earlier release had removed.
func (j *janitor) removeReturned(ctx context.Context, w *walk) error {
	returned, err := w.search.finish(ctx)
	if err != nil {
		return err
	}
	for _, t := range returned {
		if err := forgetReturned(ctx, j.store, t, j.log); err != nil {
			return err
		}
		j.removal.RemoveTask(t)
		w.again = 1 // its lock, which has been passed, is free now
	}
	return nil
}
