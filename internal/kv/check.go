package kv

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
)

// CheckPoll is how often NeedsCheck is worth asking.
const CheckPoll = 50 * time.Millisecond

// Check is one check for lost records.
type Check struct {
	// Spared counts the starts in a row, this one included, that have taken a checkpoint's word. A search makes it 0.
	Spared int

	// server is the id of the server that was connected when the check began. A restart gives it another.
	server string
	// holdsBucket is true if that server had the task bucket, or led its replicas.
	holdsBucket bool
	figures     figures
	balance     balance
	// lost is nil if the store was whole.
	lost error
}

// NoteCheck takes the outcome of a check, which is nil or an ErrLost. From the first on, no task is made while
// NeedsCheck is true, nor after a loss.
func (s *Store) NoteCheck(c Check, lost error) {
	c.lost = lost
	s.lastCheck.Store(&c)
}

// LastCheck returns what NoteCheck last took. It must have been called.
func (s *Store) LastCheck() Check { return *s.lastCheck.Load() }

// NoteSearch adds to the last check the outcome of a search that ran beside the work.
func (s *Store) NoteSearch(lost error) {
	for noted := false; !noted; {
		last := s.lastCheck.Load()
		next := *last
		next.Spared = 0
		next.lost = cmp.Or(last.lost, lost)
		noted = s.lastCheck.CompareAndSwap(last, &next)
	}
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
