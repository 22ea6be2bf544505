// Package flow decides when a request may go to a target: by its rate, the waits that it names, its
// circuit breaker and a person's pause. All workers share that state. No promise rests on it, because
// it only ever delays a request.
package flow

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/writeproof/writeproof/internal/consumer/flow/breaker"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// format is the version of the stored values, and of the outcomes that workers tell each other.
const format = 1

// Store is what a gate needs of *kv.Store. The simulation has its own.
type Store interface {
	LoadFlow(ctx context.Context, kind kv.FlowKind, target string) (kv.FlowValue, error)
	SaveFlow(ctx context.Context, kind kv.FlowKind, target string, data []byte, expect uint64) (uint64, error)
	ShareOutcome(target string, data []byte)
}

// state is everything but the rate that can hold a target's work. The zero value holds nothing.
type state struct {
	Format int   `json:"format"`
	Pause  pause `json:"pause,omitzero"`
	breaker.State
	// Until is the end of a wait that the target has named.
	Until time.Time `json:"until,omitzero"`
	// ReadsUntil is the same for queries and verifications, which also keep to the waits that hold no task.
	ReadsUntil time.Time `json:"reads_until,omitzero"`
	// Failing holds nothing. It is for people.
	Failing Failing `json:"failing,omitzero"`

	revision uint64
}

type pause struct {
	By   string    `json:"by"`
	Note string    `json:"note,omitempty"`
	At   time.Time `json:"at"`
}

func (s *state) paused() bool { return s.Pause.By != "" }

// resume ends a pause, and lets a trial and reads go at once.
func (s *state) resume(now time.Time) {
	s.Pause, s.State, s.ReadsUntil = pause{}, s.TryNow(now), time.Time{}
}

func (s *state) holds(now time.Time) bool { return s.paused() || s.Open() || now.Before(s.Until) }

// decodeState treats a value that it cannot read as a pause, since that is what it may have been.
func decodeState(v kv.FlowValue) (s state) {
	if v.Data != nil && (json.Unmarshal(v.Data, &s) != nil || s.Format != format) {
		s = state{Pause: pause{By: "writeproof", At: v.StoredAt, Note: "the target's flow state is damaged, or from a newer release"}}
	}
	s.Format, s.revision = format, v.Revision
	return s
}

// updateState applies edit to the stored state by compare-and-set, and returns the result. It may
// call edit several times, and writes nothing if edit changes nothing.
func updateState(ctx context.Context, store Store, target string, edit func(*state)) (state, error) {
	for {
		v, err := store.LoadFlow(ctx, kv.FlowState, target)
		if err != nil {
			return state{}, err
		}
		old := decodeState(v)
		next := old
		edit(&next)
		if next == old {
			return old, nil
		}
		data, err := json.Marshal(next)
		if err == nil {
			next.revision, err = store.SaveFlow(ctx, kv.FlowState, target, data, old.revision)
		}
		if !errors.Is(err, task.ErrConflict) {
			return next, err
		}
	}
}
