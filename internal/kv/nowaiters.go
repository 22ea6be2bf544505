package kv

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Every task that ends asks for its dependents, and nearly always has none. A request for each costs a
// busy worker a seventh of its rate. So the tasks that end at about the same time first share one question:
// does any list have an entry at all?

// assumeEntriesFor is how long that question is left out once the answer has been yes.
const assumeEntriesFor = time.Second

// sharedEmptiness is the latest answer to that question.
type sharedEmptiness struct {
	// begun counts the requests that have begun.
	begun atomic.Uint64

	mu sync.Mutex
	// answered is the number of the latest request that has ended, at that time.
	answered uint64
	at       time.Time
	empty    bool
}

// noListHasEntries is true only if a request that began after this call found every list empty.
func (s *Store) noListHasEntries(ctx context.Context) bool {
	e := &s.emptiness
	arrived := e.begun.Load()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.answered > arrived || !e.empty && time.Since(e.at) < assumeEntriesFor {
		return e.empty
	}
	e.answered = e.begun.Add(1)
	last, err := s.waiters.last(ctx, "*.*")
	e.empty = last == nil && err == nil // after an error, the caller's own request reports it
	e.at = time.Now()
	return e.empty
}
