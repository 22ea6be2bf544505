package kv

import (
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"slices"
	"sync"
	"time"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/task"
)

// Charge takes one task from an agent's quota, as of the time at which its intent was stored. It reports
// false if the quota was used up then. Charging the same record key again costs nothing.
func (s *Store) Charge(ctx context.Context, agent, target, recordKey string, storedAt time.Time, quota config.Quota) (bool, error) {
	hash := fnv.New64a()
	hash.Write([]byte(recordKey))
	c := charge{Key: hash.Sum64(), At: storedAt.UnixMicro()}
	result, err := s.charge(ctx, agent, c, quota, false)
	if result == tooOld {
		// The intent comes from a backlog that the agent's other targets have left far behind. Such intents
		// are counted among themselves, at the same quota.
		result, err = s.charge(ctx, joinKey(agent, target), c, quota, true)
	}
	return result == granted, err
}

// ledgerQueue holds this worker's charges that wait for one ledger, so that they share one write.
type ledgerQueue struct {
	// writing is held while the ledger is read and written.
	writing sync.Mutex
	// waiting and users are guarded by ledgerQueues.mu.
	waiting []*chargeRequest
	users   int
}

type ledgerQueues struct {
	mu    sync.Mutex
	byKey map[string]*ledgerQueue
}

type chargeRequest struct {
	charge
	result chargeResult
	err    error
}

// charge enters a request in its ledger's queue. Whoever gets the ledger next writes all that wait.
func (s *Store) charge(ctx context.Context, key string, c charge, quota config.Quota, lastResort bool) (chargeResult, error) {
	all, request := &s.ledgers, &chargeRequest{charge: c}
	all.mu.Lock()
	q := cmp.Or(all.byKey[key], &ledgerQueue{})
	all.byKey[key], q.waiting, q.users = q, append(q.waiting, request), q.users+1
	all.mu.Unlock()

	q.writing.Lock()
	defer q.writing.Unlock()
	all.mu.Lock()
	var batch []*chargeRequest
	if request.result == undecided && request.err == nil {
		batch, q.waiting = q.waiting, nil
	}
	all.mu.Unlock()
	if batch != nil {
		if err := s.writeCharges(ctx, key, batch, quota, lastResort); err != nil {
			for _, r := range batch {
				r.result, r.err = undecided, err
			}
		}
	}

	all.mu.Lock()
	defer all.mu.Unlock()
	if q.users--; q.users == 0 {
		delete(all.byKey, key)
	}
	return request.result, request.err
}

func (s *Store) writeCharges(ctx context.Context, key string, batch []*chargeRequest, quota config.Quota, lastResort bool) error {
	slices.SortFunc(batch, func(a, b *chargeRequest) int { return cmp.Compare(a.At, b.At) })
	for {
		m, err := s.quotas.last(ctx, key)
		if err != nil {
			return s.quotas.failed("read", err)
		}
		m = cmp.Or(m, &Message{})
		l := decodeLedger(m.Data, m.Time, quota)
		for _, r := range batch {
			r.result = l.add(r.charge, quota, s.settings.Retention, lastResort)
		}
		if !l.changed {
			return nil
		}
		if _, err = s.quotas.compareAndSet(ctx, key, nil, l.encode(), m.Sequence); !errors.Is(err, task.ErrConflict) {
			return err
		}
	}
}
