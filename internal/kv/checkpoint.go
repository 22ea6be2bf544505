package kv

import (
	"cmp"
	"context"
	"encoding/json"
	"sync/atomic"
	"time"
)

// The search for lost records reads every record and verdict, which takes seconds for each million. A checkpoint
// lets the next start do without it, by showing that the task bucket has lost nothing since the last search:
//
//   - While a worker runs, it counts what it writes to the bucket and removes from it. If the server's figures agree
//     with those at its stop, nothing else has touched the bucket, and it leaves a checkpoint.
//   - The checkpoint holds the server's figures, and names the server. It counts only if the next worker finds
//     the same figures on that server, or on an embedded one of the same lineage.
//   - Both workers must be connected to the server that holds the bucket. Any other cannot show that it has restarted.
//
// So after a crash, an operator's change or another worker's writes there is no checkpoint, or one that does not fit.

const checkpointKey = "checkpoint"

// tally counts this process's changes to a stream. It leaves out any whose outcome is not known.
type tally struct{ writes, keys atomic.Int64 }

// wrote counts a compare-and-set that expected this sequence.
func (t *tally) wrote(expected uint64) {
	t.writes.Add(1)
	if expected == 0 {
		t.keys.Add(1)
	}
}

// balance is the part of the task bucket's figures that this process's tally does not explain. It stays the
// same for as long as nothing else changes the bucket.
type balance struct{ created, writes, keys int64 }

// figures is what the server says about the two streams. A message that is dropped shows in Keys or,
// if that uncovers an older revision, in Bytes.
type figures struct {
	Origin      string `json:"origin"`
	Created     int64  `json:"created"`
	LastRecord  uint64 `json:"last_record"`
	Keys        uint64 `json:"keys"`
	Bytes       uint64 `json:"bytes"`
	LastVerdict uint64 `json:"last_verdict"`
}

type checkpoint struct {
	Figures    figures   `json:"figures"`
	SearchedAt time.Time `json:"searched_at"`
}

// BeginCheck takes the store's figures, which must be from before the search for lost records.
func (s *Store) BeginCheck(ctx context.Context) (Check, error) {
	c := Check{server: s.Conn.ConnectedServerId()}
	verdicts, err := s.Verdicts.State(ctx)
	if err != nil {
		return c, err
	}
	bucket, err := s.Tasks.Describe(ctx)
	if err != nil {
		return c, err
	}
	c.holdsBucket = bucket.Cluster == nil || bucket.Cluster.Leader == s.Conn.ConnectedServerName()
	state := bucket.State
	c.figures = figures{
		Origin: cmp.Or(s.settings.Lineage, c.server), Created: bucket.Created.UnixNano(),
		LastRecord: state.LastSeq, Keys: state.Msgs, Bytes: state.Bytes, LastVerdict: verdicts.LastSeq,
	}
	c.balance = balance{
		created: c.figures.Created,
		writes:  int64(state.LastSeq) - s.Tasks.tally.writes.Load(),
		keys:    int64(state.Msgs) - s.Tasks.tally.keys.Load(),
	}
	return c, nil
}

// Keys is how many keys the task bucket had when the check began.
func (c Check) Keys() uint64 { return c.figures.Keys }

// TakeCheckpoint removes the checkpoint, so that it serves one start only. If the store is as that says,
// it returns the check with FromCheckpoint and SearchedAt set.
func (s *Store) TakeCheckpoint(ctx context.Context, c Check) (Check, error) {
	m, err := s.checks.last(ctx, checkpointKey)
	if m == nil {
		return c, s.checks.failed("read", err)
	}
	if err := s.checks.remove(ctx, m.Sequence); err != nil {
		return c, s.checks.failed("remove from", err)
	}
	var left checkpoint
	readable := json.Unmarshal(m.Data, &left) == nil
	if readable && c.holdsBucket && left.Figures == c.figures {
		c.FromCheckpoint = true
		c.SearchedAt = left.SearchedAt
	}
	return c, nil
}

// LeaveCheckpoint stores a checkpoint, if the bucket has had no changes but this process's since its last check.
// The caller must have stopped writing.
func (s *Store) LeaveCheckpoint(ctx context.Context) error {
	last := s.lastCheck.Load()
	if last == nil || last.lost != nil || !last.holdsBucket || s.Conn.ConnectedServerId() != last.server {
		return nil //nolint:nilerr // the check has reported the loss, and such a store gets no checkpoint
	}
	now, err := s.BeginCheck(ctx)
	if err != nil || !now.holdsBucket || now.balance != last.balance || s.Conn.ConnectedServerId() != last.server {
		return err
	}
	data, err := json.Marshal(checkpoint{Figures: now.figures, SearchedAt: last.SearchedAt})
	if err != nil {
		return err
	}
	return s.checks.put(ctx, checkpointKey, nil, data)
}
