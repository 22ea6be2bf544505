package kv

import (
	"context"
	"hash/maphash"
	"maps"
	"sync"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

const (
	// keepIndexFor is how long an index outlives its last use.
	keepIndexFor = time.Minute
	// spareKeys is how many keys beyond twice its first size an index holds before it is built again.
	spareKeys = 4096
)

var keySeed = maphash.MakeSeed()

func hashKey(user, key string) uint64 { return maphash.Comparable(keySeed, [2]string{user, key}) }

// keyIndexes finds stored intents by their key, which is not part of their subject. An index covers one
// agent's intents for one target or for all. It is built only when it is asked, and reads each message once.
type keyIndexes struct {
	mu       sync.Mutex
	byFilter map[string]*keyIndex
	sweptAt  time.Time
}

type keyIndex struct {
	// usedAt is guarded by the mutex of keyIndexes.
	usedAt time.Time

	mu sync.Mutex
	// seqs holds, by a hash of the key, the sequences before next. Their messages may be gone by now.
	seqs  map[uint64][]uint64
	next  uint64
	limit int
	// reconnects is the connection's count when the index was built. After another, the stream may be a new one.
	reconnects uint64
}

func (all *keyIndexes) get(filter string) *keyIndex {
	all.mu.Lock()
	defer all.mu.Unlock()
	now := time.Now()
	if now.Sub(all.sweptAt) > keepIndexFor {
		maps.DeleteFunc(all.byFilter, func(_ string, x *keyIndex) bool { return now.Sub(x.usedAt) > keepIndexFor })
		all.sweptAt = now
	}
	if all.byFilter == nil {
		all.byFilter = map[string]*keyIndex{}
	}
	if all.byFilter[filter] == nil {
		all.byFilter[filter] = &keyIndex{}
	}
	all.byFilter[filter].usedAt = now
	return all.byFilter[filter]
}

// find returns the sequences at which an intent with the key may be stored. It has all that are before a sequence.
func (x *keyIndex) find(ctx context.Context, s *Store, filter, user, key string, before uint64) ([]uint64, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	reconnects := s.Conn.Stats().Reconnects
	afresh := x.seqs == nil || len(x.seqs) > x.limit || x.reconnects != reconnects
	if afresh {
		x.seqs = map[uint64][]uint64{}
		x.next = 0
		x.reconnects = reconnects
	}
	for x.next < before {
		m, err := s.Intents.next(ctx, filter, x.next)
		if err != nil {
			return nil, s.Intents.failed("read", err)
		}
		if m == nil {
			x.next = before
			break
		}
		in, _ := intent.Parse(m.Data)
		hash := hashKey(in.User, in.Key)
		x.seqs[hash] = append(x.seqs[hash], m.Sequence)
		x.next = m.Sequence + 1
	}
	if afresh {
		x.limit = 2*len(x.seqs) + spareKeys
	}
	return x.seqs[hashKey(user, key)], nil
}

// QueuedBefore reports whether an owner's key is that of an intent which is stored before a sequence, and
// has not been answered as invalid. The target may be "*".
func (s *Store) QueuedBefore(ctx context.Context, owner task.Owner, target, key string, before uint64) (bool, error) {
	agent := owner.Agent
	filter := joinKey(agent, target)
	seqs, err := s.keyIndexes.get(filter).find(ctx, s, filter, owner.User, key, before)
	for _, seq := range seqs {
		if seq >= before {
			break
		}
		w, err := s.IntentQueue().At(ctx, seq)
		if err != nil {
			return false, err
		}
		if w == nil || !wire.ValidName(w.Target) {
			continue
		}
		if in, err := intent.Parse(w.Data); err != nil || in.Key != key || in.User != owner.User {
			continue
		}
		if answer, err := s.Latest(ctx, agent, w.Target, task.MessageID(agent, seq, w.StoredAt)); err != nil || answer == nil {
			return err == nil, err
		}
	}
	return false, err
}
