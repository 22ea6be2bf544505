package service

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
	"github.com/writeproof/writeproof/internal/task"
)

// ErrDecided means that someone else's decision is stored already, and would be applied first.
var ErrDecided = fmt.Errorf("%w: another decision is stored already", ErrRefused)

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
	Item
	Stored []task.Decision
	// after is the task as it will be once they are applied. It is nil if there is no task.
	after *task.Task
}

// Decided reports whether the stored decisions leave nothing more to decide.
func (s Standing) Decided() bool {
	return len(s.Stored) > 0 && (s.after.Status != s.task.Status || s.after.Wakes != s.task.Wakes)
}

// Allows reports whether a person could take an action now.
func (s Standing) Allows(action task.Action, by string) bool {
	if s.task == nil {
		return action == task.Discard && s.Discardable()
	}
	d := task.Decision{Task: s.task.ID, Revision: s.task.Revision, Action: action, By: by}
	return !s.Decided() && s.after.Refuses(d) == nil && (action == task.Abandon || !s.Damaged())
}

// Standing returns a task by its id.
func (d *Decider) Standing(ctx context.Context, id string) (s Standing, err error) {
	// The decisions are read first, because one leaves its stream only after the record shows it.
	stored, err := d.storedDecisions(ctx, strings.ToLower(strings.TrimSpace(id)))
	if err != nil {
		return s, err
	}
	if s.Item, err = d.Get(ctx, Ref{Task: id}); err != nil || s.task == nil {
		return s, err
	}
	s.after = new(*s.task)
	for _, decision := range stored {
		repeated := slices.ContainsFunc(s.Stored, func(earlier task.Decision) bool { return earlier.ID == decision.ID })
		if repeated || s.task.Applied(decision.ID) || s.task.Refuses(decision) != nil {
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
func (d *Decider) DecideOnce(ctx context.Context, taskID, id string, request Decision) (wire.Verdict, error) {
	reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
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
		return d.awaitDecision(ctx, s.Verdict, s.Stored[i])
	case s.Applied(id):
		return d.awaitDecision(ctx, s.Verdict, task.Decision{ID: id, Task: s.task.ID, Action: request.Action})
	case len(s.Stored) > 0 && !s.Allows(request.Action, request.By):
		return s.Verdict, ErrDecided
	}
	decision, err := d.storeDecision(ctx, s.Item, request, id)
	if err != nil || decision == nil {
		return s.Verdict, err
	}
	return d.awaitDecision(ctx, s.Verdict, *decision)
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

// Applied reports whether the task has lately dealt with the decision that has this id.
func (i Item) Applied(decisionID string) bool { return i.task != nil && i.task.Applied(decisionID) }

// MayHaveForgotten reports whether Applied can be false for a decision that was applied long ago.
func (i Item) MayHaveForgotten() bool { return i.task != nil && i.task.MayHaveForgotten() }

// DecidedAfter reports whether a person made another decision after the one that has this id.
func (i Item) DecidedAfter(decisionID string) bool {
	return i.task != nil && i.task.DecidedAfter(decisionID)
}

// WaitID names the task's present wait for a person. It stays the same while approvals are added, and
// differs between two stores that have a task with this id.
func (i Item) WaitID() string {
	if i.task == nil {
		return i.Verdict.Task
	}
	return fmt.Sprint(i.task.ID, "-", i.task.QueueRevision(), "-", i.task.ParkedAt.UnixNano())
}

// Refusal returns why a worker turned down the latest decision after reading the target, or nil.
func (i Item) Refusal() *task.Refusal {
	if i.task == nil {
		return nil
	}
	return i.task.Refusal
}

// Outdates reports whether the task has changed for a person who saw it at a revision. Another
// person's approval does not count, while more are needed.
func (i Item) Outdates(revision int) bool {
	if i.task == nil {
		return revision != i.Verdict.Revision || !i.Discardable()
	}
	return i.task.Refuses(task.Decision{Task: i.task.ID, Revision: revision, Action: task.Wake}) != nil
}
