package kv

import (
	"bytes"
	"context"
	"hash/maphash"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	jsonv1 "github.com/go-json-experiment/json/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// An intent's key is not part of its subject, so a stored intent is found by its key only by reading. An index
// covers one agent's intents, for one target or for all, and reads each at most once. It reads only when it is
// asked, and the newest first, since those are what agents ask about.

const (
	// keepIndexFor is how long an index outlives its last use. A long backlog takes several requests to read,
	// so an agent that seldom asks would never be answered if this were short.
	keepIndexFor = 30 * time.Minute
	// spareKeys is how many keys beyond twice its first size an index holds before it is built again.
	spareKeys = 4096
	// What is yet to be read is cut into at most maxSpans, of at least shortestSpan sequences each.
	maxSpans, shortestSpan = 256, 64
	// spansAtOnce are read side by side. A work queue allows no consumer for this, so each message takes a request.
	spansAtOnce = 8
)

var keySeed = maphash.MakeSeed()

func hashKey(user, key string) uint64 { return maphash.Comparable(keySeed, [2]string{user, key}) }

// hashOfIntent builds nothing of the body, which could take many times its size. It is lenient, and right for
// every valid intent. Whoever finds an intent by it parses that one strictly.
func hashOfIntent(data []byte) uint64 {
	var names struct {
		User string `json:"user"`
		Key  string `json:"key"`
	}
	_ = jsonv1.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &names)
	return hashKey(names.User, names.Key)
}

// keyIndexes holds the indexes that are in use, by their filter.
type keyIndexes struct {
	mu       sync.Mutex
	byFilter map[string]*keyIndex
	sweptAt  time.Time
}

type keyIndex struct {
	store  *Store
	filter string
	// usedAt is guarded by the mutex of keyIndexes.
	usedAt time.Time

	// lock guards the rest. Unlike the wait for a mutex, the wait for it ends with the caller's context.
	lock *semaphore.Weighted
	indexed
}

// indexed is what an index knows.
type indexed struct {
	// seqs holds, by a hash of the key, the sequences before next that are not in unread. Their messages may be gone by now.
	seqs   map[uint64][]uint64
	next   uint64
	unread []*span
	// firstEnd is what next was when the index was first asked, and firstSize how many messages it has found before that.
	firstEnd  uint64
	firstSize int
	// reconnects is the connection's count when the index was begun. After another, the stream may be a new one.
	reconnects uint64
}

// span is the sequences from one up to another, which is not part of it.
type span struct{ from, to uint64 }

func (all *keyIndexes) get(s *Store, filter string) *keyIndex {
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
		all.byFilter[filter] = &keyIndex{store: s, filter: filter, lock: semaphore.NewWeighted(1)}
	}
	all.byFilter[filter].usedAt = now
	return all.byFilter[filter]
}

// candidates yields each sequence before the given one at which an intent with the key may be stored. It reads
// more only when it has yielded all that it knows.
func (x *keyIndex) candidates(ctx context.Context, hash, before uint64) iter.Seq2[uint64, error] {
	return func(yield func(uint64, error) bool) {
		yielded := map[uint64]bool{}
		for readMore, complete := false, false; !complete; readMore = true {
			var seqs []uint64
			var err error
			seqs, complete, err = x.lookUp(ctx, hash, before, readMore)
			if err != nil {
				yield(0, x.store.Intents.failed("read", err))
				return
			}
			for _, seq := range seqs {
				if seq >= before || yielded[seq] {
					continue
				}
				yielded[seq] = true
				if !yield(seq, nil) {
					return
				}
			}
		}
	}
}

// lookUp returns the known sequences of a key in order, and whether all before the given one have been read.
func (x *keyIndex) lookUp(ctx context.Context, hash, before uint64, readMore bool) (seqs []uint64, complete bool, err error) {
	if err := x.lock.Acquire(ctx, 1); err != nil {
		return nil, false, err
	}
	defer x.lock.Release(1)
	reconnects := x.store.Conn.Stats().Reconnects
	if x.seqs == nil || len(x.seqs) > 2*x.firstSize+spareKeys || x.reconnects != reconnects {
		x.indexed = indexed{seqs: map[uint64][]uint64{}, firstEnd: before, reconnects: reconnects}
	}
	if readMore {
		if err := x.extend(ctx, before); err != nil {
			return nil, false, err
		}
		if err := x.readNewest(ctx, before); err != nil {
			return nil, false, err
		}
	}
	complete = x.next >= before && (len(x.unread) == 0 || x.unread[0].from >= before)
	return slices.Sorted(slices.Values(x.seqs[hash])), complete, nil
}

// extend adds the sequences up to the given one to those that are yet to be read.
func (x *keyIndex) extend(ctx context.Context, before uint64) error {
	if x.next+shortestSpan < before {
		first, err := x.store.Intents.next(ctx, x.filter, x.next)
		if err != nil {
			return err
		}
		x.next = before
		if first != nil {
			x.next = min(first.Sequence, before)
		}
	}
	if x.next >= before {
		return nil
	}
	length := max((before-x.next)/maxSpans+1, shortestSpan)
	for x.next < before {
		end := min(x.next+length, before)
		x.unread = append(x.unread, &span{x.next, end})
		x.next = end
	}
	return nil
}

// readNewest reads the last few unread spans that begin before a sequence. What it has read stays read after an error.
func (x *keyIndex) readNewest(ctx context.Context, before uint64) error {
	end := len(x.unread)
	for end > 0 && x.unread[end-1].from >= before {
		end--
	}
	var mu sync.Mutex
	add := func(hash, seq uint64) {
		mu.Lock()
		defer mu.Unlock()
		x.seqs[hash] = append(x.seqs[hash], seq)
		if seq < x.firstEnd {
			x.firstSize++
		}
	}
	var group errgroup.Group
	for _, unread := range x.unread[max(end-spansAtOnce, 0):end] {
		group.Go(func() error { return x.read(ctx, unread, add) })
	}
	err := group.Wait()
	x.unread = slices.DeleteFunc(x.unread, func(s *span) bool { return s.from >= s.to })
	return err
}

// read passes on each message of a span, and shortens the span as it goes.
func (x *keyIndex) read(ctx context.Context, unread *span, add func(hash, seq uint64)) error {
	for unread.from < unread.to {
		m, err := x.store.Intents.next(ctx, x.filter, unread.from)
		if err != nil {
			return err
		}
		if m == nil || m.Sequence >= unread.to {
			unread.from = unread.to
			return nil
		}
		add(hashOfIntent(m.Data), m.Sequence)
		unread.from = m.Sequence + 1
	}
	return nil
}
