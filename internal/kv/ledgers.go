package kv

import (
	"context"
	"time"
)

// LedgerName names the record of what an agent has used of its quota. Target is empty for the agent's main one.
type LedgerName struct{ Agent, Target string }

func (n LedgerName) key() string {
	if n.Target == "" {
		return n.Agent
	}
	return joinKey(n.Agent, n.Target)
}

// StoredLedger is a ledger's value. Revision is zero if there is none. One that NATS cannot read has only a Revision.
type StoredLedger struct {
	Data     []byte
	Revision uint64
	StoredAt time.Time
	// Deleted is true if an operator has deleted the value, to give the agent its whole quota again.
	Deleted bool
}

// LoadLedger reads a ledger.
func (s *Store) LoadLedger(ctx context.Context, name LedgerName) (StoredLedger, error) {
	m, err := s.quotas.last(ctx, name.key())
	if m == nil {
		return StoredLedger{}, s.quotas.failed("read", err)
	}
	return StoredLedger{Data: m.Data, Revision: m.Sequence, StoredAt: m.Time, Deleted: isTombstone(m)}, nil
}

// SaveLedger replaces the ledger with the expected revision, or fails with task.ErrConflict.
func (s *Store) SaveLedger(ctx context.Context, name LedgerName, data []byte, expect uint64) error {
	_, err := s.quotas.compareAndSet(ctx, name.key(), nil, data, expect)
	return err
}
