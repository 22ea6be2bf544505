package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/kv"
)

// Breaker is the state of a target's circuit breaker.
type Breaker string

// An open breaker holds the target's work, but for a trial now and then.
const (
	BreakerClosed Breaker = "closed"
	BreakerOpen   Breaker = "open"
)

// Status is how a target's work stands, across all workers.
type Status struct {
	Target string `json:"target"`
	// Served is true if a running worker has the target's profile.
	Served bool `json:"served"`
	// Backlog counts the intents and decisions that are stored and not yet answered.
	Backlog uint64 `json:"backlog"`

	Paused   bool      `json:"paused"`
	PausedBy string    `json:"paused_by,omitempty"`
	PausedAt time.Time `json:"paused_at,omitzero"`
	Note     string    `json:"note,omitempty"`

	Breaker   Breaker   `json:"breaker"`
	OpenSince time.Time `json:"open_since,omitzero"`
	// Cause is the latest failure that keeps the breaker open.
	Cause     string     `json:"cause,omitempty"`
	CauseCode wire.Cause `json:"-"`
	NextTrial time.Time  `json:"next_trial,omitzero"`

	// ThrottledUntil is the end of a wait that the target has named, while that lies ahead.
	ThrottledUntil time.Time `json:"throttled_until,omitzero"`

	// Failing is set from a failed request until the target works again, whatever the breaker does.
	Failing Failing `json:"failing,omitzero"`
}

// ErrUnknownTarget means that no worker has ever had a profile for the target.
var ErrUnknownTarget = errors.New("no worker has had a profile for the target")

// Limits on a pause's texts, as on a decision's.
const (
	maxByBytes   = 255
	maxNoteBytes = 2000
)

// servedTimeout is how long a worker has to say that it serves a target.
const servedTimeout = time.Second

// Board is where people see, pause and resume targets. It needs no running worker.
type Board struct{ store *kv.Store }

// NewBoard returns the board of a store.
func NewBoard(store *kv.Store) *Board { return &Board{store} }

// Open fails with kv.ErrNotSetUp if no worker has ever run on the server.
func Open(ctx context.Context, nc *nats.Conn) (*Board, error) {
	store, err := kv.Open(ctx, nc)
	return NewBoard(store), err
}

// Targets lists, by name, every target that a worker has or has had a profile for.
func (b *Board) Targets(ctx context.Context) ([]Status, error) {
	backlogs, err := b.store.Backlogs(ctx)
	if err != nil {
		return nil, err
	}
	list := make([]Status, len(backlogs))
	var group errgroup.Group
	group.SetLimit(16)
	for i, target := range slices.Sorted(maps.Keys(backlogs)) {
		group.Go(func() error {
			v, err := b.store.LoadFlow(ctx, kv.FlowState, target)
			ask, cancel := context.WithTimeout(ctx, servedTimeout)
			defer cancel()
			list[i] = statusOf(decodeState(v), now())
			list[i].Target, list[i].Backlog, list[i].Served = target, backlogs[target], fleet.Served(ask, b.store, target)
			return err
		})
	}
	return list, group.Wait()
}

func statusOf(s state, now time.Time) Status {
	status := Status{
		Paused: s.paused(), PausedBy: s.Pause.By, PausedAt: s.Pause.At, Note: s.Pause.Note,
		Breaker: BreakerClosed, OpenSince: s.Outage.Since, Cause: s.Outage.Cause, CauseCode: s.Outage.CauseCode, NextTrial: s.Outage.NextTrial,
		Failing: s.Failing,
	}
	if s.Open() {
		status.Breaker = BreakerOpen
	}
	if now.Before(s.Until) {
		status.ThrottledUntil = s.Until
	}
	return status
}

// Pause holds a target's writes on all workers until Resume. An earlier pause stays as it is.
func (b *Board) Pause(ctx context.Context, target, by, note string) error {
	switch {
	case by == "" || len(by) > maxByBytes:
		return fmt.Errorf("a pause says who made it, in 1 to %d bytes", maxByBytes)
	case len(note) > maxNoteBytes:
		return fmt.Errorf("the note has %d bytes, and the limit is %d", len(note), maxNoteBytes)
	}
	return b.update(ctx, target, func(s *state) {
		if !s.paused() {
			s.Pause = pause{By: by, Note: note, At: now()}
		}
	})
}

// Resume ends a pause. If the breaker is open it stays so, and its next trial comes at once.
func (b *Board) Resume(ctx context.Context, target string) error {
	return b.update(ctx, target, func(s *state) { s.resume(now()) })
}

// update refuses a name that it does not know, or a mistyped pause would seem to have worked.
func (b *Board) update(ctx context.Context, target string, edit func(*state)) error {
	backlogs, err := b.store.Backlogs(ctx)
	if err != nil {
		return err
	}
	if _, known := backlogs[target]; !known {
		names := strings.Join(slices.Sorted(maps.Keys(backlogs)), ", ")
		return fmt.Errorf("%w %.80q. The targets are: %.1000s", ErrUnknownTarget, target, cmp.Or(names, "none"))
	}
	_, err = updateState(ctx, b.store, target, edit)
	return err
}
