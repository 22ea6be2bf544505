package kv

import (
	"context"
	"encoding/json"
	"sync/atomic"
)

// The search for lost records reads every record and verdict, which takes seconds for each million. A checkpoint
// lets the next worker send before it has searched, by showing that the task bucket is just as the last one left it:
//
//   - While a worker runs, it counts what it writes to the bucket and removes from it. If the server's figures agree
//     with that count at its stop, nothing else has changed the bucket, and it leaves a checkpoint.
//   - The checkpoint holds those figures, and the bucket's origin. It counts only if the next worker finds both the same.
//   - The origin is a digest of an embedded server's files, or the id of any other server, which a restart changes.
//   - Both workers must be connected to the server that holds the bucket. Any other cannot show that it has restarted.
//
// So a worker sends on the word of a checkpoint only where the last one, had it not stopped, would have gone on sending.

const (
	checkpointKey = "checkpoint"
	// maxSpared keeps workers that each stop before their search has ended from putting it off for ever.
	maxSpared = 3
)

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
	Created     int64  `json:"created"`
	LastRecord  uint64 `json:"last_record"`
	Keys        uint64 `json:"keys"`
	Bytes       uint64 `json:"bytes"`
	LastVerdict uint64 `json:"last_verdict"`
}

type checkpoint struct {
	Figures figures `json:"figures"`
	Origin  string  `json:"origin"`
	Spared  int     `json:"spared"`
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
	c.figures = figures{
		Created:     bucket.Created.UnixNano(),
		LastRecord:  bucket.State.LastSeq,
		Keys:        bucket.State.Msgs,
		Bytes:       bucket.State.Bytes,
		LastVerdict: verdicts.LastSeq,
	}
	c.balance = balance{
		created: c.figures.Created,
		writes:  int64(c.figures.LastRecord) - s.Tasks.tally.writes.Load(),
		keys:    int64(c.figures.Keys) - s.Tasks.tally.keys.Load(),
	}
	return c, nil
}

// Keys is how many keys the task bucket had when the check began.
func (c Check) Keys() uint64 { return c.figures.Keys }

func (s *Store) origin(ctx context.Context, c Check) (string, error) {
	if s.settings.DigestFiles == nil {
		return c.server, nil
	}
	return s.settings.DigestFiles(ctx, s.ns.Name(TaskStream))
}

// TakeCheckpoint returns the check's Spared, which is 0 unless the store is as its checkpoint says. It removes the
// checkpoint, which serves one start only.
func (s *Store) TakeCheckpoint(ctx context.Context, c Check) (spared int, err error) {
	m, err := s.checks.last(ctx, checkpointKey)
	if m == nil {
		return 0, s.checks.failed("read", err)
	}
	if err := s.checks.remove(ctx, m.Sequence); err != nil {
		return 0, s.checks.failed("remove from", err)
	}
	var left checkpoint
	readable := json.Unmarshal(m.Data, &left) == nil
	if !readable || !c.holdsBucket || left.Figures != c.figures || left.Spared >= maxSpared {
		return 0, nil
	}
	origin, err := s.origin(ctx, c)
	if err != nil || origin != left.Origin {
		return 0, err
	}
	return left.Spared + 1, nil
}

// LeaveCheckpoint stores a checkpoint if the bucket has more than so many keys, and has had no changes but this
// process's since its last check. The caller must have stopped writing.
func (s *Store) LeaveCheckpoint(ctx context.Context, overKeys uint64) error {
	last := s.lastCheck.Load()
	whole := last != nil && last.lost == nil
	if !whole || !last.holdsBucket || s.Conn.ConnectedServerId() != last.server {
		return nil
	}
	now, err := s.BeginCheck(ctx)
	if err != nil {
		return err
	}
	if now.Keys() <= overKeys || !now.holdsBucket || now.balance != last.balance || s.Conn.ConnectedServerId() != last.server {
		return nil
	}
	origin, err := s.origin(ctx, now)
	if err != nil {
		return err
	}
	data, err := json.Marshal(checkpoint{Figures: now.figures, Origin: origin, Spared: last.Spared})
	if err != nil {
		return err
	}
	return s.checks.put(ctx, checkpointKey, nil, data)
}
