package operators

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// A batch replays or discards a group of dead letters. All its state is in the store, so any worker can
// show it, stop it or carry it on. It moves in steps: claim the next letters by compare-and-set, then
// store their decisions. A step can be repeated, because a decision's id follows from its letter.

const (
	// batchStep is how many letters one step claims. A batch stays about two steps ahead of the
	// workers, which bounds what still happens after it is stopped.
	batchStep = 64
	// takeOverAfter is how long a batch stands still before other workers try to carry it on.
	takeOverAfter = 3 * time.Second
	// The pauses between two passes over the batches, while one of this worker's is moving and otherwise.
	busyPause, idlePause = 50 * time.Millisecond, time.Second
)

// ErrNoBatch means that no batch has an id, or that it has expired.
var ErrNoBatch = errors.New("no such batch")

// ErrNoLetters means that a batch was not started, because none of its letters is left.
var ErrNoLetters = errors.New("none of the dead letters is left")

// RunningBatches lists the batches that are under way.
func (s *Service) RunningBatches(ctx context.Context) ([]kv.Batch, error) {
	batches, err := s.store.RunningBatches(ctx)
	return slices.DeleteFunc(batches, func(b kv.Batch) bool { return b.Ended }), err
}

// StartBatch starts a batch on the first letters of its group, up to count and stored no later than
// until. If a batch with its id exists, or another is running on its group, it returns that one's id.
func (d *Decider) StartBatch(ctx context.Context, b kv.Batch, count int, until time.Time) (id string, err error) {
	if len(b.Note) > task.MaxNoteBytes {
		return "", fmt.Errorf("%w: the note has %d bytes, and the limit is %d", service.ErrRefused, len(b.Note), task.MaxNoteBytes)
	}
	letters, _, err := d.Letters(ctx, b.Target, b.Reason)
	if err != nil {
		return "", err
	}
	letters = slices.DeleteFunc(letters, func(l kv.Letter) bool { return l.StoredAt.After(until) })
	b.List = rand.Text()
	b.Total = min(count, len(letters))
	b.Worker = d.process
	for {
		running, err := d.store.RunningBatches(ctx)
		if err != nil {
			return "", err
		}
		same, err := d.store.LoadBatch(ctx, b.ID)
		if same != nil || err != nil {
			return b.ID, err
		}
		i := slices.IndexFunc(running, func(other kv.Batch) bool { return other.Target == b.Target && other.Reason == b.Reason })
		if i >= 0 && !running[i].Ended {
			return running[i].ID, nil
		} else if i >= 0 {
			err = d.store.RetireBatch(ctx, running[i])
		}
		if err == nil && b.Total == 0 {
			return "", ErrNoLetters
		}
		if err == nil {
			err = d.store.SaveLetters(ctx, b.List, letters[:b.Total])
		}
		if err == nil {
			err = d.store.SaveBatch(ctx, &b)
		}
		if !errors.Is(err, task.ErrConflict) {
			select {
			case d.started <- struct{}{}:
			default:
			}
			return b.ID, err
		}
	}
}

// StopBatch keeps a batch from claiming more letters.
func (d *Decider) StopBatch(ctx context.Context, id, by string) error {
	for {
		b, err := d.store.LoadBatch(ctx, id)
		switch {
		case err != nil:
			return err
		case b == nil:
			return ErrNoBatch
		case b.Ended || b.StoppedBy != "":
			return nil
		}
		b.StoppedBy = by
		err = d.store.SaveBatch(ctx, b)
		if !errors.Is(err, task.ErrConflict) {
			return err
		}
	}
}

// RunBatches carries on the batches that this worker has started, and those that no other worker does,
// until the context ends. After a failure it calls failed and tries again.
func (d *Decider) RunBatches(ctx context.Context, failed func(error)) {
	for {
		pause := idlePause
		if d.store.Conn.IsConnected() {
			busy, err := d.advanceAll(ctx)
			if err != nil && ctx.Err() == nil {
				failed(err)
			} else if busy {
				pause = busyPause
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-d.started:
		case <-time.After(pause):
		}
	}
}

func (d *Decider) advanceAll(ctx context.Context) (busy bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	batches, err := d.store.RunningBatches(ctx)
	for _, b := range batches {
		moving := time.Since(b.SavedAt).Abs() < takeOverAfter
		if moving && b.Worker != d.process {
			continue
		}
		busy = busy || moving
		stepErr := d.advance(ctx, b)
		if !errors.Is(stepErr, task.ErrConflict) {
			err = errors.Join(err, stepErr)
		}
	}
	return busy, err
}

// advance stores the decisions that a batch has claimed, and then claims more or ends it.
func (d *Decider) advance(ctx context.Context, b kv.Batch) error {
	if b.Ended {
		return d.store.RetireBatch(ctx, b)
	}
	next := b
	next.Stored, next.Worker = b.Claimed, d.process
	caughtUp := false
	err := d.storeClaimed(ctx, b)
	if err == nil && b.StoppedBy == "" {
		caughtUp, err = d.caughtUp(ctx, b)
	}
	switch {
	case errors.Is(err, task.ErrMissing): // the list has expired
		next.Ended = true
	case err != nil:
		return err
	case b.StoppedBy != "" || caughtUp && b.Claimed == b.Total:
		next.Ended = true
	case caughtUp:
		next.Claimed = min(b.Claimed+batchStep, b.Total)
	case b.Stored == b.Claimed:
		return nil
	}
	return d.store.SaveBatch(ctx, &next)
}

func (d *Decider) storeClaimed(ctx context.Context, b kv.Batch) error {
	letters, err := d.store.LoadLetters(ctx, b.List, b.Stored, b.Claimed)
	if err != nil {
		return err
	}
	all := pickLetters(b, letters)
	request := service.Decision{Action: b.Action, By: b.By, Note: b.Note}
	for item, err := range d.getAllPicked(ctx, all) {
		p := all[item.index]
		if err == nil && p.isSameLetter(item.Item) {
			_, err = d.tasks.StoreDecision(ctx, item.Item, request, p.decisionID(b.Action))
		}
		if !service.AffectsOneTask(err) {
			return err
		}
	}
	return nil
}

// caughtUp reports whether the workers have dealt with the step before the latest or, once every letter
// is claimed, with the latest too. Half of those writes may still be under way, so that a few slow ones
// hold nothing up.
func (d *Decider) caughtUp(ctx context.Context, b kv.Batch) (bool, error) {
	if b.Reason == wire.InvalidIntent { // discarding one needs no worker
		return true, nil
	}
	from, to := max(b.Claimed-2*batchStep, 0), max(b.Claimed-batchStep, 0)
	if b.Claimed == b.Total {
		to = b.Total
	}
	letters, err := d.store.LoadLetters(ctx, b.List, from, to)
	underWay := 0
	for _, letter := range slices.Backward(letters) {
		s, err := d.GetWithDecisions(ctx, letter.Task)
		if !service.AffectsOneTask(err) {
			return false, err
		} else if s.Verdict.Status.Active() && !s.Record.Suspended() {
			underWay++
		}
		if len(s.Stored) > 0 || underWay > len(letters)/2 {
			return false, nil
		}
	}
	return err == nil, err
}
