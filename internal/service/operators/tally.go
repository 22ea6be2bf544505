package operators

import (
	"context"
	"errors"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// LetterState is what has become of one of a batch's letters.
type LetterState string

// The states. A letter is in one of the first seven only if the batch's decision was applied to it.
const (
	LetterWritten    LetterState = "written"
	LetterBack       LetterState = "back"
	LetterInInbox    LetterState = "inbox"
	LetterUnderWay   LetterState = "waiting"
	LetterNotWritten LetterState = "ended"
	LetterDiscarded  LetterState = "discarded"
	// LetterFailed means that it was back, and has moved on since. What came of that is not this batch's doing.
	LetterFailed LetterState = "failed"
	// LetterQueued means that its decision has not been applied yet, and will be.
	LetterQueued LetterState = "queued"
	// LetterSkipped means that someone else dealt with it first, or that its record cannot be read.
	LetterSkipped LetterState = "skipped"
	// LetterForgotten means that the store no longer tells: the task has been removed after its
	// retention, or has had too many decisions since.
	LetterForgotten LetterState = "forgotten"
	// LetterUntouched means that the batch has not come to it.
	LetterUntouched LetterState = "untouched"
)

func (s LetterState) final() bool {
	return s == LetterWritten || s == LetterNotWritten || s == LetterDiscarded
}

// Progress is a batch with the state of each of its letters, as their records give it.
type Progress struct {
	kv.Batch
	// InState counts the letters in each state.
	InState map[LetterState]int

	letters []kv.Letter
	states  []LetterState
}

// Settled reports whether the batch has ended, and no worker has anything left to do for it.
func (p Progress) Settled() bool {
	return p.Ended && p.InState[LetterUnderWay]+p.InState[LetterQueued] == 0
}

// Applied counts the letters that the batch has replayed or discarded.
func (p Progress) Applied() int {
	return p.Total - p.InState[LetterQueued] - p.InState[LetterSkipped] - p.InState[LetterForgotten] - p.InState[LetterUntouched]
}

// Progress reads how far a batch has come.
func (d *Decider) Progress(ctx context.Context, id string) (p Progress, err error) {
	b, err := d.store.LoadBatch(ctx, id)
	if err == nil && b != nil {
		p.letters, err = d.store.LoadLetters(ctx, b.List, 0, b.Total)
	}
	if errors.Is(err, task.ErrMissing) || err == nil && b == nil {
		return p, ErrNoBatch
	} else if err != nil {
		return p, err
	}
	p.Batch, p.InState = *b, map[LetterState]int{}
	known := d.knownStates(b.List)
	read := func(i int) (LetterState, error) {
		if i < len(known) && known[i].final() {
			return known[i], nil
		}
		return d.stateOf(ctx, *b, i, pickLetter(*b, p.letters[i]))
	}
	for state, err := range prefetch(indexes(b.Claimed), read) {
		if err != nil {
			return p, err
		}
		p.states = append(p.states, state)
		p.InState[state]++
	}
	p.InState[LetterUntouched] = b.Total - b.Claimed
	if p.Settled() {
		d.tallies.Remove(b.List)
	} else {
		d.tallies.Add(b.List, tally{p.states, time.Now()})
	}
	return p, nil
}

func (d *Decider) stateOf(ctx context.Context, b kv.Batch, index int, letter picked) (LetterState, error) {
	item, err := d.getPicked(ctx, letter)
	decisionID := letter.decisionID(b.Action)
	status := item.Verdict.Status
	switch {
	case !service.AffectsOneTask(err):
		return "", err
	case b.Reason == wire.InvalidIntent && !item.Discardable():
		return LetterDiscarded, nil
	case errors.Is(err, service.ErrNoTask):
		return LetterForgotten, nil
	case task.Unreadable(err) || item.Damaged():
		return LetterSkipped, nil
	case letter.isSameLetter(item) && index >= b.Stored:
		return LetterQueued, nil
	case letter.isSameLetter(item):
		// Its decision is stored, or else a worker has refused it, or has applied it this very moment.
		s, err := d.GetWithDecisions(ctx, letter.id)
		if len(s.Stored) > 0 || s.Applied(decisionID) {
			return LetterQueued, nil
		} else if !service.AffectsOneTask(err) {
			return "", err
		}
		return LetterSkipped, nil
	case !item.Applied(decisionID) && item.MayHaveForgotten():
		return LetterForgotten, nil
	case !item.Applied(decisionID):
		return LetterSkipped, nil
	case b.Action == task.Discard:
		return LetterDiscarded, nil
	case status == wire.DeadLetter:
		return LetterBack, nil
	case item.Record.DeadLetterRevision > letter.revision:
		return LetterFailed, nil
	case status == wire.Confirmed:
		return LetterWritten, nil
	case status.Active():
		return LetterUnderWay, nil
	case status.Final():
		return LetterNotWritten, nil
	}
	return LetterInInbox, nil
}

// LettersIn returns a page of the batch's letters that are in a state, from an index of its list on.
// Next is the index of the following page, or zero.
func (d *Decider) LettersIn(ctx context.Context, p Progress, state LetterState, from int) (page []wire.Verdict, next int, err error) {
	var letters []kv.Letter
	for i := max(from, 0); i < len(p.letters); i++ {
		if p.stateAt(i) != state {
			continue
		}
		if len(letters) == PageSize {
			next = i
			break
		}
		letters = append(letters, p.letters[i])
	}
	for item, err := range d.getAllPicked(ctx, pickLetters(p.Batch, letters)) {
		if !service.AffectsOneTask(err) {
			return nil, 0, err
		}
		if err == nil {
			page = append(page, item.Verdict)
		}
	}
	return page, next, nil
}

func (p Progress) stateAt(index int) LetterState {
	if index >= len(p.states) {
		return LetterUntouched
	}
	return p.states[index]
}

// An open progress page asks every second. So that it does not read the records of finished tasks each
// time, the states of a batch's letters are kept from one request to the next.
const (
	// maxTallies is for how many batches they are kept.
	maxTallies = 32
	// tallyLife is how long they are believed.
	tallyLife = 10 * time.Second
)

type tally struct {
	states []LetterState
	keptAt time.Time
}

// knownStates returns the states that the latest request found for a batch's list, if that was a moment ago.
func (d *Decider) knownStates(list string) []LetterState {
	kept, found := d.tallies.Get(list)
	if !found || time.Since(kept.keptAt) > tallyLife {
		return nil
	}
	return kept.states
}
