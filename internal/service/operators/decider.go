package operators

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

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
	tallies tallyCache
}

// NewDecider returns a decider. Its batches move on only while some worker calls RunBatches.
func NewDecider(s *Service) *Decider {
	return &Decider{Service: s, process: rand.Text(), started: make(chan struct{}, 1)}
}

// Standing is a task together with the decisions about it that are stored and can still be applied.
type Standing struct {
	service.Item
	Stored []task.Decision
	// after is the task as it will be once they are applied. It is nil if there is no task.
	after *task.Task
}

// Decided reports whether the stored decisions leave nothing more to decide.
func (s Standing) Decided() bool {
	return len(s.Stored) > 0 && (s.after.Status != s.Record.Status || s.after.Wakes != s.Record.Wakes)
}

// Allows reports whether a person could take an action now.
func (s Standing) Allows(action task.Action, by string) bool {
	if s.Record == nil {
		return action == task.Discard && s.Discardable()
	}
	d := task.Decision{Task: s.Record.ID, Revision: s.Record.Revision, Action: action, By: by}
	return !s.Decided() && s.after.Refuses(d) == nil && (action == task.Abandon || !s.Damaged())
}

// Standing returns a task by its id.
func (d *Decider) Standing(ctx context.Context, id string) (s Standing, err error) {
	// The decisions are read first, because one leaves its stream only after the record shows it.
	stored, err := d.storedDecisions(ctx, strings.ToLower(strings.TrimSpace(id)))
	if err != nil {
		return s, err
	}
	if s.Item, err = d.Get(ctx, service.Ref{Task: id}); err != nil || s.Record == nil {
		return s, err
	}
	s.after = new(*s.Record)
	for _, decision := range stored {
		repeated := slices.ContainsFunc(s.Stored, func(earlier task.Decision) bool { return earlier.ID == decision.ID })
		if repeated || s.Record.Applied(decision.ID) || s.Record.Refuses(decision) != nil {
			continue
		}
		if s.Stored = append(s.Stored, decision); s.after.Refuses(decision) == nil {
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
	s, err := d.Standing(reading, taskID)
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

// decisionIndex finds the stored decisions of a task. Their stream can be read only one message at a
// time, and holds thousands during a replay, so each message is indexed once.
type decisionIndex struct {
	mu sync.Mutex
	// next is the first sequence that has not been read.
	next   uint64
	byTask map[string][]uint64
}

// sequences brings the index up to date, and returns the sequences under which a task had decisions.
func (x *decisionIndex) sequences(ctx context.Context, s *Service, taskID string) ([]uint64, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	state, err := s.store.Decisions.State(ctx)
	if err != nil {
		return nil, err
	}
	replaced := state.LastSeq+1 < x.next
	if x.byTask == nil || replaced || uint64(len(x.byTask)) > 2*state.Msgs+1000 {
		x.next, x.byTask = 0, map[string][]uint64{}
	}
	for state.Msgs > 0 && x.next <= state.LastSeq {
		m, err := s.store.NextDecision(ctx, x.next)
		if err != nil {
			return nil, err
		} else if m == nil {
			break
		}
		if d, ok := personsDecision(m.Data); ok {
			x.byTask[d.Task] = append(x.byTask[d.Task], m.Seq)
		}
		x.next = m.Seq + 1
	}
	return slices.Clone(x.byTask[taskID]), nil
}

func personsDecision(data []byte) (d task.Decision, ok bool) {
	err := json.Unmarshal(data, &d)
	return d, err == nil && d.Action.ByPerson()
}

func (d *Decider) storedDecisions(ctx context.Context, taskID string) (decisions []task.Decision, err error) {
	seqs, err := d.stored.sequences(ctx, d.Service, taskID)
	for _, seq := range seqs {
		m, readErr := d.store.DecisionQueue().At(ctx, seq)
		if err = errors.Join(err, readErr); m == nil {
			continue
		}
		if decision, ok := personsDecision(m.Data); ok && decision.Task == taskID {
			decisions = append(decisions, decision)
		}
	}
	return decisions, err
}
