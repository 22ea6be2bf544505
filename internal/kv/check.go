package kv

import (
	"context"
	"fmt"
	"time"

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

// NoteCheck takes the outcome of a search for lost records, which is nil or an ErrLost, and the id of the server
// that was connected when it began. From the first on, no task is made while NeedsCheck is true, nor after a loss.
func (s *Store) NoteCheck(server string, lost error) {
	s.lastCheck.Store(&check{server: server, lost: lost})
}

// NeedsCheck reports whether the server that holds the only copy of the store has restarted since the last check.
// With replicas, a server that restarts gets what it lacks from the others.
func (s *Store) NeedsCheck() bool {
	last := s.lastCheck.Load()
	server := s.Conn.ConnectedServerId()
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
