// Package quota limits how many tasks an agent may make in a given time. All workers share one stored ledger
// for each agent, and change it by compare-and-set.
package quota

import (
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"slices"
	"sync"
	"time"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// Charger makes one worker's charges. It is safe for concurrent use.
type Charger struct {
	store     *kv.Store
	retention time.Duration

	mu     sync.Mutex
	queues map[kv.LedgerName]*queue
}

// NewCharger returns a Charger for which a key makes a new task after the retention.
func NewCharger(store *kv.Store, retention time.Duration) *Charger {
	return &Charger{store: store, retention: retention, queues: map[kv.LedgerName]*queue{}}
}

// Charge takes one task from an agent's quota, as of the time at which its intent was stored. It reports
// false if the quota was used up then. Charging the same record key again costs nothing.
func (c *Charger) Charge(ctx context.Context, agent, target, recordKey string, storedAt time.Time, quota config.Quota) (bool, error) {
	hash := fnv.New64a()
	hash.Write([]byte(recordKey))
	one := charge{Key: hash.Sum64(), At: storedAt.UnixMicro()}
	result, err := c.charge(ctx, kv.LedgerName{Agent: agent}, one, quota)
	if result == tooOld {
		// The intent comes from a backlog that the agent's other targets have left far behind. Such intents
		// are counted among themselves, at the same quota.
		result, err = c.charge(ctx, kv.LedgerName{Agent: agent, Target: target}, one, quota)
	}
	return result == granted, err
}

// queue holds this worker's charges that wait for one ledger, so that they share one write.
type queue struct {
	// writing is held while the ledger is read and written, and guards the outcomes of the requests.
	writing sync.Mutex
	// waiting and users are guarded by the Charger's mutex.
	waiting []*request
	users   int
}

type request struct {
	charge
	result chargeResult
	err    error
}

// charge enters a request in its ledger's queue. Whoever gets the ledger next writes all that wait.
func (c *Charger) charge(ctx context.Context, name kv.LedgerName, one charge, quota config.Quota) (chargeResult, error) {
	own := &request{charge: one}
	q := c.enter(name, own)
	defer c.leave(name, q)
	q.writing.Lock()
	defer q.writing.Unlock()
	if own.result != undecided || own.err != nil {
		return own.result, own.err // it went with an earlier request's write
	}
	batch := c.takeWaiting(q)
	if err := c.write(ctx, name, batch, quota); err != nil {
		for _, r := range batch {
			r.result = undecided
			r.err = err
		}
	}
	return own.result, own.err
}

func (c *Charger) enter(name kv.LedgerName, r *request) *queue {
	c.mu.Lock()
	defer c.mu.Unlock()
	q := cmp.Or(c.queues[name], &queue{})
	c.queues[name] = q
	q.waiting = append(q.waiting, r)
	q.users++
	return q
}

func (c *Charger) takeWaiting(q *queue) []*request {
	c.mu.Lock()
	defer c.mu.Unlock()
	batch := q.waiting
	q.waiting = nil
	return batch
}

func (c *Charger) leave(name kv.LedgerName, q *queue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	q.users--
	if q.users == 0 {
		delete(c.queues, name)
	}
}

// write decides on each request, and stores the ledger if that has changed it.
func (c *Charger) write(ctx context.Context, name kv.LedgerName, batch []*request, quota config.Quota) error {
	slices.SortFunc(batch, func(a, b *request) int { return cmp.Compare(a.At, b.At) })
	lastResort := name.Target != ""
	for {
		stored, err := c.store.LoadLedger(ctx, name)
		if err != nil {
			return err
		}
		l := ledgerOf(stored, batch[0].At, quota)
		for _, r := range batch {
			r.result = l.add(r.charge, quota, c.retention, lastResort)
		}
		if !l.changed {
			return nil
		}
		err = c.store.SaveLedger(ctx, name, l.encode(), stored.Revision)
		if !errors.Is(err, task.ErrConflict) {
			return err
		}
	}
}

// ledgerOf reads a stored value for charges of which the first is at a time.
func ledgerOf(stored kv.StoredLedger, firstCharge int64, quota config.Quota) *ledger {
	switch {
	case stored.Revision == 0 || stored.Deleted:
		return &ledger{}
	case stored.StoredAt.IsZero():
		// NATS cannot read it, nor say when it was stored. It is written anew, or it would never refill.
		l := usedUp(firstCharge, quota)
		l.changed = true
		return l
	}
	return decodeLedger(stored.Data, stored.StoredAt, quota)
}
