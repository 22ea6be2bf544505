package maintenance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/loop"
)

const (
	// slowCheck is how long the check of the store runs before the log says what the worker waits for.
	slowCheck = 5 * time.Second
	// SmallStore is how many keys can be searched in about a second.
	SmallStore = 100_000
	// gentlePace is how many messages of each stream a search beside the work reads in a second. The server
	// keeps what it has read for a while, so a faster one takes more memory.
	gentlePace = 4000
	// checkpointTimeout is how long a stop may take to make its checkpoint.
	checkpointTimeout = 10 * time.Second
)

// LossCheck finds out whether the store has lost a task's record. Nothing may be sent before it has, since a
// repeat of a lost task's intent would be written again.
type LossCheck struct {
	Store *kv.Store
	// AlwaysSearchUpTo is the most keys with which a store gets no checkpoint, and so is searched before every start.
	AlwaysSearchUpTo uint64
	// SpareMemory, unless it is nil, is called around each search.
	SpareMemory func() (done func())
	Log         zerolog.Logger
}

// Await fails with kv.ErrLost if a record is lost. It waits however long the check takes, and for as long as
// that fails for any other reason.
func (c LossCheck) Await(ctx context.Context) error {
	slow := time.AfterFunc(slowCheck, func() {
		c.Log.Info().Msg("still checking the store for lost records; intents are stored meanwhile, and none is taken up")
	})
	defer slow.Stop()
	var outcome error
	untilKnown := func(ctx context.Context) error {
		err := c.checkRecords(ctx)
		if err == nil {
			err = c.removeReturned(ctx)
		}
		if err != nil && !errors.Is(err, kv.ErrLost) {
			return err
		}
		outcome = err
		return loop.ErrDone
	}
	loop.Loop{Pass: untilKnown, Pause: loop.Every(time.Second), Failure: "cannot check the store for lost records"}.Run(ctx, c.Log)
	if outcome != nil {
		return outcome
	}
	return ctx.Err()
}

// AfterRestarts checks the store again whenever its server has restarted, since that is when NATS drops what
// it cannot read. The store makes no new task meanwhile. The loop calls fail if the worker must stop.
func (c LossCheck) AfterRestarts(fail func(error)) loop.Loop {
	pass := func(ctx context.Context) error {
		if !c.Store.NeedsCheck() {
			return nil
		}
		if err := c.Await(ctx); errors.Is(err, kv.ErrLost) {
			fail(err)
			return loop.ErrDone
		}
		return nil
	}
	return loop.Loop{Pass: pass, Pause: loop.Every(kv.CheckPoll)}
}

// MakeUpSearch makes the search that a checkpoint has spared the start. It runs slowly, beside the work, and finds
// a file that decayed while the last worker was running. The loop calls fail if the worker must stop.
func (c LossCheck) MakeUpSearch(fail func(error)) loop.Loop {
	pass := func(ctx context.Context) error {
		if c.Store.LastCheck().Spared == 0 {
			return loop.ErrDone
		}
		err := c.search(ctx, gentlePace)
		if err != nil && !errors.Is(err, kv.ErrLost) {
			return err
		}
		c.Store.NoteSearch(err)
		if err != nil {
			fail(err)
			return loop.ErrDone
		}
		c.Log.Info().Msg("the check beside the work has ended, and no record is lost")
		return loop.ErrDone
	}
	return loop.Loop{Pass: pass, Pause: loop.Every(time.Minute), Failure: "cannot check the store for lost records"}
}

// LeaveCheckpoint lets the next worker send before it has searched, if it can. It is for a worker that has stopped writing.
func (c LossCheck) LeaveCheckpoint() {
	ctx, cancel := context.WithTimeout(context.Background(), checkpointTimeout)
	defer cancel()
	if err := c.Store.LeaveCheckpoint(ctx, c.AlwaysSearchUpTo); err != nil {
		c.Log.Warn().Err(err).Msg("cannot store a checkpoint, so the next start will check the whole store")
	}
}

// checkRecords fails with kv.ErrLost if any verdict has lost its record, and tells the store the outcome.
func (c LossCheck) checkRecords(ctx context.Context) error {
	check, err := c.Store.BeginCheck(ctx)
	if err == nil {
		check.Spared, err = c.Store.TakeCheckpoint(ctx, check)
	}
	if err == nil && check.Spared == 0 {
		err = c.search(ctx, 0)
	}
	if kv.LacksStream(err) {
		err = errors.Join(c.Store.SetUpAgain(ctx), err) // that fails with kv.ErrLost if it is the task bucket
	}
	if err == nil || errors.Is(err, kv.ErrLost) {
		c.Store.NoteCheck(check, err)
	}
	return err
}

func (c LossCheck) search(ctx context.Context, pace int) error {
	if c.SpareMemory != nil {
		done := c.SpareMemory()
		defer done()
	}
	return lostRecords(ctx, c.Store, pace, func(v wire.Verdict) error {
		return fmt.Errorf("task %s has a verdict at revision %d, and its record is missing or older. %w", v.Task, v.Revision, kv.ErrLost)
	})
}

// removeReturned removes the tasks that an earlier release had removed, and that have come back. It does
// nothing once a janitor has been through the store, since the janitor looks out for them too.
func (c LossCheck) removeReturned(ctx context.Context) error {
	visited, err := c.Store.HasRemovals(ctx)
	if err != nil || visited {
		return err
	}
	returned, err := Returned(ctx, c.Store)
	if err != nil {
		return err
	}
	for _, t := range returned {
		if err := forgetReturned(ctx, c.Store, t, c.Log); err != nil {
			return err
		}
		if err := c.Store.RemoveRevision(ctx, t); err != nil {
			return err
		}
	}
	return nil
}
