package kv

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// An invalid intent is kept with the dead letters, for a person to read. No policy or quota stands in its
// way and nobody has to decide on it, so these limits are all that keeps one agent's from filling the store.
const (
	maxInvalidLetters = 100
	maxInvalidBytes   = 16 << 10
)

// invalidLetters lists the kept invalid intents by agent, in the order in which they were stored as intents.
type invalidLetters struct {
	mu      sync.Mutex
	byAgent map[string][]invalidLetter
	// stale is true if a letter has been forgotten and could not be removed, so that all must be read again.
	stale atomic.Bool
}

type invalidLetter struct {
	seq, intentSeq uint64
	storedAt       time.Time
}

// add takes a message of the dead letter stream, which it may know already.
func (l *invalidLetters) add(m *Message) {
	if m.Header.Get(wire.ReasonHeader) != string(wire.InvalidIntent) {
		return
	}
	agent, id := address(m.Subject) // the last token of a letter's subject is its id
	letter := invalidLetter{seq: m.Sequence, intentSeq: task.IntentSeqOf(id), storedAt: m.Time}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byAgent == nil {
		l.byAgent = map[string][]invalidLetter{}
	}
	i, known := slices.BinarySearchFunc(l.byAgent[agent], letter, func(a, b invalidLetter) int {
		return cmp.Or(cmp.Compare(a.intentSeq, b.intentSeq), cmp.Compare(a.seq, b.seq))
	})
	if !known {
		l.byAgent[agent] = slices.Insert(l.byAgent[agent], i, letter)
	}
}

// takeExcess forgets an agent's letters that are too many or were stored before a time, and returns their sequences.
func (l *invalidLetters) takeExcess(agent string, before time.Time) (seqs []uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var kept []invalidLetter
	for i, letter := range l.byAgent[agent] {
		if len(l.byAgent[agent])-i > maxInvalidLetters || letter.storedAt.Before(before) {
			seqs = append(seqs, letter.seq)
		} else {
			kept = append(kept, letter)
		}
	}
	if kept == nil {
		delete(l.byAgent, agent)
	} else {
		l.byAgent[agent] = kept
	}
	return seqs
}

func (l *invalidLetters) agents() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.byAgent))
}

// removeExcessInvalid removes an agent's invalid intents that are too many, or were stored before a time.
func (s *Store) removeExcessInvalid(ctx context.Context, agent string, before time.Time) (err error) {
	for _, seq := range s.invalid.takeExcess(agent, before) {
		err = cmp.Or(err, s.DeadLetters.remove(ctx, seq))
	}
	if err != nil {
		s.invalid.stale.Store(true)
	}
	return s.DeadLetters.failed("remove from", err)
}

// TrimInvalid applies the limits to the invalid intents that any worker has stored. It reads the dead letters
// from a sequence on, and advances that. A worker applies the limit in number to its own at once.
func (s *Store) TrimInvalid(ctx context.Context, from *uint64) error {
	state, err := s.DeadLetters.State(ctx)
	if err != nil {
		return err
	}
	stale := s.invalid.stale.Swap(false)
	if stale || state.LastSeq+1 < *from {
		*from = 0
	}
	if state.Msgs > 0 && state.LastSeq >= *from {
		for m, err := range s.DeadLetters.read(ctx, "", Range{From: *from, HeadersOnly: true}) {
			if err != nil {
				return err
			}
			s.invalid.add(m)
		}
	}
	*from = state.LastSeq + 1

	agents := s.invalid.agents()
	if len(agents) == 0 {
		return nil
	}
	retention, err := s.Retention(ctx)
	if err != nil {
		return err
	}
	for _, agent := range agents {
		err = errors.Join(err, s.removeExcessInvalid(ctx, agent, time.Now().Add(-retention)))
	}
	return err
}
