// Package maintenance is the work that a worker does on the store beside its tasks: it removes what is past
// its retention, fires timers, sweeps the wait lists, watches the room that is left, and checks for lost records.
//
// Every worker does all of it, and none relies on being the only one. Each job is a loop around a pass.
package maintenance

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/loop"
	"github.com/writeproof/writeproof/internal/task"
)

// Options is what the loops need beside the store.
type Options struct {
	// Retention is this worker's setting. A longer one may be in force.
	Retention time.Duration
	// Recheck wakes those tasks of a wait list that can go on.
	Recheck func(context.Context, task.List) error
	Log     zerolog.Logger
}

// trimPause is the pause between two looks at what agents store without making a task that runs.
const trimPause = 500 * time.Millisecond

// Loops returns the loops that run while a worker takes intents. LossCheck has one more, which starts earlier.
func Loops(store *kv.Store, o Options) []loop.Loop {
	retaining := &janitor{store: store, ownRetention: o.Retention, log: o.Log}
	trimming := &trimmer{store: store, log: o.Log}
	timing := &timers{store: store, log: o.Log}
	sweeping := &listSweep{store: store, recheck: o.Recheck}
	measuring := newSpaceWatch(store, o.Log)
	return []loop.Loop{
		{Pass: retaining.pass, Pause: retaining.pause, Failure: "cannot remove finished tasks"},
		{Pass: trimming.trimInvalid, Pause: loop.Every(trimPause), Failure: "cannot remove old invalid intents"},
		{Pass: trimming.trimUncharged, Pause: loop.Every(trimPause), Failure: "cannot limit the answers to refused intents"},
		{Pass: timing.follow, Pause: loop.Every(refireAfter / 4), Failure: "cannot fire timers"},
		{Pass: timing.fireForOldReviews, Pause: loop.Every(refireAfter), Failure: "cannot search the review queue for tasks without a timer"},
		{Pass: sweeping.pass, Pause: sweeping.pause, Failure: "cannot check the tasks that wait for others"},
		{Pass: measuring.pass, Pause: measuring.pause, Failure: "cannot measure the store"},
	}
}
