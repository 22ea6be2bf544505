package operators

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/writeproof/writeproof/internal/task"
)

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
		err = errors.Join(err, readErr)
		if m == nil {
			continue
		}
		if decision, ok := personsDecision(m.Data); ok && decision.Task == taskID {
			decisions = append(decisions, decision)
		}
	}
	return decisions, err
}
