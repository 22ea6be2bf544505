package operators

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// ErrDecided means that someone else's decision is stored already, and would be applied first.
var ErrDecided = fmt.Errorf("%w: another decision is stored already", service.ErrRefused)

// Decider makes decisions for people who work from pages. They click twice, come back later and act at
// the same time. So it recognizes a repeated decision, and knows of those that no worker has applied yet.
type Decider struct {
	*Service
	// process tells this worker from others that run the same batches.
	process string
	// started wakes RunBatches.
	started chan struct{}
	stored  decisionIndex
	// tallies is by the name of a batch's list of letters.
	tallies *lru.Cache[string, tally]
}

// NewDecider returns a decider. Its batches move on only while some worker calls RunBatches.
func NewDecider(s *Service) *Decider {
	tallies, _ := lru.New[string, tally](maxTallies) // it fails only for a size below 1
	return &Decider{Service: s, process: rand.Text(), started: make(chan struct{}, 1), tallies: tallies}
}

// TaskWithDecisions is a task together with the decisions about it that are stored and can still be applied.
type TaskWithDecisions struct {
	service.Item
	Stored []task.Decision
	// after is the task as it will be once they are applied. It is nil if there is no task.
	after *task.Task
}

// Decided reports whether the stored decisions leave nothing more to decide.
func (s TaskWithDecisions) Decided() bool {
	return len(s.Stored) > 0 && (s.after.Status != s.Record.Status || s.after.Wakes != s.Record.Wakes)
}

// Allows reports whether a person could take an action now.
func (s TaskWithDecisions) Allows(action task.Action, by string) bool {
	if s.Record == nil {
		return action == task.Discard && s.Discardable()
	}
	d := task.Decision{Task: s.Record.ID, Revision: s.Record.Revision, Action: action, By: by}
	return !s.Decided() && s.after.Refuses(d) == nil && (action == task.Abandon || !s.Damaged())
}

// GetWithDecisions returns a task by its id.
func (d *Decider) GetWithDecisions(ctx context.Context, id string) (s TaskWithDecisions, err error) {
	// The decisions are read first, because one leaves its stream only after the record shows it.
	stored, err := d.storedDecisions(ctx, strings.ToLower(strings.TrimSpace(id)))
	if err != nil {
		return s, err
	}
	s.Item, err = d.Get(ctx, service.Ref{Task: id})
	if err != nil || s.Record == nil {
		return s, err
	}
	s.after = new(*s.Record)
	for _, decision := range stored {
		repeated := slices.ContainsFunc(s.Stored, func(earlier task.Decision) bool { return earlier.ID == decision.ID })
		if repeated || s.Record.Applied(decision.ID) || s.Record.Refuses(decision) != nil {
			continue
		}
		s.Stored = append(s.Stored, decision)
		if s.after.Refuses(decision) == nil {
			_ = s.after.Apply(decision, 0, time.Now()) // a cancellation that needs a lookup first may yet fail
		}
	}
	return s, nil
}

// DecideOnce is Decide under an id that the caller derives from the request, so that a repeated request
// gets the outcome of the first. Only the wait for a worker ends with ctx.
func (d *Decider) DecideOnce(ctx context.Context, taskID, id string, request service.Decision) (wire.Verdict, error) {
	reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), service.ReadTimeout)
	defer cancel()
	s, err := d.GetWithDecisions(reading, taskID)
	if err != nil {
		return wire.Verdict{}, err
	}
	if request.Action == task.Cancel && s.Verdict.Status.Active() {
		request.Revision = 0 // every retry makes a revision, and a cancellation is safe at any of them
	}
	switch i := slices.IndexFunc(s.Stored, func(stored task.Decision) bool { return stored.ID == id }); {
	case i >= 0:
		return d.tasks.AwaitDecision(ctx, s.Verdict, s.Stored[i])
	case s.Applied(id):
		return d.tasks.AwaitDecision(ctx, s.Verdict, task.Decision{ID: id, Task: s.Record.ID, Action: request.Action})
	case len(s.Stored) > 0 && !s.Allows(request.Action, request.By):
		return s.Verdict, ErrDecided
	}
	decision, err := d.tasks.StoreDecision(ctx, s.Item, request, id)
	if err != nil || decision == nil {
		return s.Verdict, err
	}
	return d.tasks.AwaitDecision(ctx, s.Verdict, *decision)
}
