package operators

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// LetterState is what has become of one of a batch's letters.
type LetterState string

// The states. A letter is in one of the first six only if the batch's decision was applied to it.
const (
	LetterWritten    LetterState = "written"
	LetterBack       LetterState = "back"
	LetterInInbox    LetterState = "inbox"
	LetterUnderWay   LetterState = "waiting"
	LetterNotWritten LetterState = "ended"
	LetterDiscarded  LetterState = "discarded"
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
	known := d.tallies.take(b.List)
	indexes := func(yield func(int, error) bool) {
		for i := range b.Claimed {
			if !yield(i, nil) {
				return
			}
		}
	}
	for state, err := range prefetch(indexes, func(i int) (LetterState, error) {
		if i < len(known) && known[i].final() {
			return known[i], nil
		}
		return d.stateOf(ctx, *b, i, p.letters[i])
	}) {
		if err != nil {
			return p, err
		}
		p.states = append(p.states, state)
		p.InState[state]++
	}
	if p.InState[LetterUntouched] = b.Total - b.Claimed; !p.Settled() {
		d.tallies.keep(b.List, p.states)
	}
	return p, nil
}

func (d *Decider) stateOf(ctx context.Context, b kv.Batch, index int, l kv.Letter) (LetterState, error) {
	item, err := d.getLetter(ctx, b, l)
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
	case stillIs(item, l) && index >= b.Stored:
		return LetterQueued, nil
	case stillIs(item, l):
		// Its decision is stored, or else a worker has refused it, or has applied it this very moment.
		s, err := d.Standing(ctx, l.Task)
		if len(s.Stored) > 0 || s.Applied(batchDecisionID(b, l)) {
			return LetterQueued, nil
		} else if !service.AffectsOneTask(err) {
			return "", err
		}
		return LetterSkipped, nil
	case !item.Applied(batchDecisionID(b, l)) && item.MayHaveForgotten():
		return LetterForgotten, nil
	case !item.Applied(batchDecisionID(b, l)):
		return LetterSkipped, nil
	case b.Action == task.Discard:
		return LetterDiscarded, nil
	case status == wire.Confirmed:
		return LetterWritten, nil
	case status == wire.DeadLetter:
		return LetterBack, nil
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
	var picked []kv.Letter
	for i := max(from, 0); i < len(p.letters) && next == 0; i++ {
		switch in := i < len(p.states) && p.states[i] == state || i >= len(p.states) && state == LetterUntouched; {
		case in && len(picked) == PageSize:
			next = i
		case in:
			picked = append(picked, p.letters[i])
		}
	}
	for item, err := range prefetch(Each(picked), func(l kv.Letter) (service.Item, error) { return d.getLetter(ctx, p.Batch, l) }) {
		if !service.AffectsOneTask(err) {
			return nil, 0, err
		} else if err == nil {
			page = append(page, item.Verdict)
		}
	}
	return page, next, nil
}

// tallyLife is how long the states of a batch's letters are remembered after they were last asked for.
const tallyLife = 10 * time.Second

// tallyCache spares an open progress page from reading the records of finished tasks at each update.
type tallyCache struct {
	mu     sync.Mutex
	byList map[string]tally
}

type tally struct {
	states []LetterState
	keptAt time.Time
}

func (c *tallyCache) take(list string) []LetterState {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.byList, func(_ string, t tally) bool { return time.Since(t.keptAt) > tallyLife })
	defer delete(c.byList, list)
	return c.byList[list].states
}

func (c *tallyCache) keep(list string, states []LetterState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byList == nil {
		c.byList = map[string]tally{}
	}
	c.byList[list] = tally{states, time.Now()}
}
