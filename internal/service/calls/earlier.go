package calls

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

// This file answers the questions of strategies.DecideCall about earlier calls.

// decide answers questions until DecideCall says what the call is.
func (t *try) decide(ctx context.Context) (strategies.CallStep, error) {
	c := t.call
	call := strategies.Call{
		Fingerprint: t.fingerprint, Variant: c.Variant, Session: c.Session,
		AllowDuplicate: c.AllowDuplicate, Idempotent: c.Idempotent, Repeatable: c.Repeatable,
	}
	if c.Key != "" {
		call.RecordKey = t.recordKey()
	}
	for {
		var err error
		switch step := strategies.DecideCall(call, t.earlier, t.plan, t.Now()).(type) {
		case strategies.LoadKey:
			t.earlier.Key, err = t.loadKey(ctx, call.RecordKey)
		case strategies.LoadLatest:
			t.earlier.Latest, err = t.loadLatest(ctx)
		case strategies.FindLaterWrites:
			t.earlier.Since, err = t.findLaterWrites(ctx)
		case strategies.ReadResource:
			t.earlier.Resource, err = t.readResource(ctx, step)
		case strategies.Withdraw:
			err = t.withdrawEarlier(ctx, step.Task)
		default:
			return step, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func (t *try) loadKey(ctx context.Context, recordKey string) (*strategies.KeyState, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return strategies.KeyStateOf(t.Store.Load(ctx, recordKey))
}

// loadLatest asks the earlier caller before it reads anything that counts. A caller that has left has
// recorded what it got, and can have no write begun.
func (t *try) loadLatest(ctx context.Context) (*strategies.LatestCall, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*storeTimeout)
	defer cancel()
	var latest strategies.LatestCall
	for asked := ""; ; {
		record, err := t.Store.LoadCall(ctx, t.name)
		latest.Record, latest.Unreadable = record, task.Unreadable(err)
		if err != nil && !latest.Unreadable {
			return nil, err
		}
		if record.Caller == "" || record.Caller == asked {
			break
		}
		latest.CallerWaits, err = t.stillWaits(ctx, record)
		if err != nil {
			return nil, err
		}
		if latest.CallerWaits {
			break
		}
		asked = record.Caller
	}
	if latest.Record.RecordKey == "" {
		return &latest, nil
	}
	if missed := t.call.Missed; missed != "" && latest.Record.RecordKey == t.call.Owner.RecordKey(missed) {
		latest.Record.Got = task.GotNothing
	}
	key, err := t.loadKey(ctx, latest.Record.RecordKey)
	if err != nil {
		return nil, err
	}
	latest.Key = *key
	return &latest, nil
}

// stillWaits reports whether the caller that a record names may still wait. One that is being answered
// may well be the new call's own caller, which is quicker than the store. So that answer is waited for.
func (t *try) stillWaits(ctx context.Context, record task.CallRecord) (bool, error) {
	var state fleet.CallerState
	var askErr error
	err := t.poll(ctx, func() bool {
		state, askErr = t.Callers.Ask(ctx, record.Caller, record.RecordKey)
		return askErr != nil || state != fleet.CallerLeaving
	})
	if errors.Is(err, errPollTimeout) {
		return true, nil
	}
	return state != fleet.CallerLeft, cmp.Or(askErr, err)
}

var errPollTimeout = errors.New("the wait has timed out")

// poll calls done until that returns true, for storeTimeout at most. It goes by the service's clock.
func (t *try) poll(ctx context.Context, done func() bool) error {
	giveUpAt := t.Now().Add(storeTimeout)
	sleep := func(pause time.Duration) error {
		if t.Now().After(giveUpAt) {
			return errPollTimeout
		}
		return t.Sleep(ctx, pause)
	}
	return clock.Poll(time.Millisecond, 100*time.Millisecond, sleep, done)
}

// maxLaterCalls bounds the search for later writes. What it leaves open counts as the safe answer: that there
// is one, and that it is not the session's own.
const maxLaterCalls = 200

func (t *try) findLaterWrites(ctx context.Context) (*strategies.LaterWrites, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	earlier := t.earlier.Latest.Record
	var later strategies.LaterWrites
	seen := 0
	for other, err := range t.Store.CallsSavedAfter(ctx, t.name, earlier.BeganSeq) {
		if err != nil {
			return nil, err
		}
		seen++
		isLater := other.BeganAfter(earlier)
		later.Any = later.Any || isLater || seen == maxLaterCalls
		later.InSession = isLater && other.Session == t.call.Session
		if later.InSession || seen == maxLaterCalls {
			break
		}
	}
	return &later, nil
}

func (t *try) readResource(ctx context.Context, step strategies.ReadResource) (*strategies.Sight, error) {
	if pause := step.NotBefore.Sub(t.Now()); pause > 0 {
		if err := t.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
	at := clock.Later(t.Now(), step.NotBefore)
	return &strategies.Sight{Shows: t.revisit(ctx, step.Task), At: at}, nil
}

// revisit observes what a confirmed task has written. The task has dropped its body, but the call has the same.
func (t *try) revisit(ctx context.Context, confirmed *task.Task) strategies.Showing {
	in, err := t.call.intent(cmp.Or(t.call.Key, confirmed.Intent.Key), t.caller.ID(), "") // the key goes into $token
	if err != nil {
		return strategies.NotRead
	}
	bound := t.Bind(confirmed.Agent, confirmed.Target, in, t.fingerprint)
	source, known := strategies.HowToRevisit(confirmed, bound.Plan)
	if source == "" {
		return strategies.NotRead
	}
	var seen strategies.Observation
	seen, t.resource = bound.Revisit(ctx, source, known)
	return strategies.SightOf(confirmed, bound.Plan, source, seen)
}

// withdrawEarlier keeps the latest identical call from being sent, or finds that it is too late for that.
func (t *try) withdrawEarlier(ctx context.Context, unsent *task.Task) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	latest := t.earlier.Latest
	if unsent != nil {
		if err := t.withdraw(ctx, unsent); err != nil {
			return err
		}
		return errStartOver
	}
	err := t.fence(ctx, latest.Record.RecordKey, latest.Key.Task)
	if errors.Is(err, task.ErrConflict) {
		return errLostRace
	}
	latest.Fenced = err == nil
	return err
}

// fence keeps an intent that has no task yet from being sent, now that its caller has left. A worker may have
// heard that the caller waits, and be about to store its claim. So what is under the key is written first:
// a cancellation, or once more the task that a new try would replace. That worker then loses its
// compare-and-set, and starts over. If it has won, fence fails with task.ErrConflict.
func (t *try) fence(ctx context.Context, recordKey string, replaced *task.Task) error {
	if replaced != nil {
		return t.Store.Save(ctx, replaced)
	}
	return t.Store.CancelKey(ctx, recordKey, task.CancelledKey{By: t.call.Owner.Agent, At: t.Now(), CallerLeft: true})
}

// errNoWorker means that a withdrawal is stored, and has not been applied in time.
var errNoWorker = errors.New("an identical call that was never sent is still being withdrawn")

// withdraw asks a worker to end a task that has changed nothing, and returns once the task has changed in any way.
func (t *try) withdraw(ctx context.Context, unsent *task.Task) error {
	if err := t.Store.Decide(ctx, unsent.Withdrawal(t.NewID())); err != nil {
		return err
	}
	err := t.poll(ctx, func() bool {
		latest, err := t.Store.Load(ctx, unsent.RecordKey())
		return err == nil && (latest.ID != unsent.ID || latest.Revision > unsent.Revision)
	})
	if err != nil {
		return errNoWorker
	}
	return nil
}
