package kv

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
)

// CheckPoll is how often NeedsCheck is worth asking.
const CheckPoll = 50 * time.Millisecond

// check is the outcome of a search for lost records.
type check struct {
	// server is the id of the server that was connected when the search began. A restart gives it another.
	server string
	// lost is nil if the store was whole.
	lost error
}

// CheckRecords fails with ErrLost if any verdict has lost its record.
func (s *Store) CheckRecords(ctx context.Context) error {
	server := s.Conn.ConnectedServerId()
	err := s.LostRecords(ctx, func(v wire.Verdict) error {
		return fmt.Errorf("task %s has a verdict at revision %d, and its record is missing or older. %w", v.Task, v.Revision, ErrLost)
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = errors.Join(s.SetUpAgain(ctx), err) // that fails with ErrLost if it is the task bucket
	}
	if err == nil || errors.Is(err, ErrLost) {
		s.lastCheck.Store(&check{server: server, lost: err})
	}
	return err
}

// NeedsCheck reports whether the server that holds the only copy of the store has restarted since CheckRecords.
// With replicas, a server that restarts gets what it lacks from the others.
func (s *Store) NeedsCheck() bool {
	last, server := s.lastCheck.Load(), s.Conn.ConnectedServerId()
	return last != nil && s.settings.Replicas == 1 && server != "" && server != last.server
}

// awaitCheck returns once a key without a record can be taken for a new one. A lost task would be written again.
func (s *Store) awaitCheck(ctx context.Context) error {
	if s.lastCheck.Load() == nil {
		return nil
	}
	for !s.Conn.IsClosed() && (s.Conn.IsReconnecting() || s.NeedsCheck()) {
		if err := clock.Sleep(ctx, CheckPoll); err != nil {
			return fmt.Errorf("wait for NATS, and for the check for lost records: %w", err)
		}
	}
	return s.lastCheck.Load().lost
}
