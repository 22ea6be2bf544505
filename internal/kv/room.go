package kv

import (
	"sync"

	"github.com/writeproof/writeproof/internal/strategies"
)

// The limits on the intent stream cannot bound what tasks copy with "from", since a small intent can name
// half a megabyte. So a worker shares out the room that it last measured.

// copiesOfValue is how many times a store may come to hold a copied value: in the record, and in verdicts.
const copiesOfValue = 3

// valueRoom is the part of the store that copied values may take.
type valueRoom struct {
	mu sync.Mutex
	// measured is false until the store has first been measured. It then had free bytes, of which left have not been granted.
	measured   bool
	free, left int64
	// full is true if it had no room for intents either.
	full bool
}

// refill keeps a quarter of the store back, for the verdicts of tasks that hold their values already.
func (r *valueRoom) refill(space Space) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.measured = true
	r.free = space.Room - space.Size/4
	r.left = r.free
	r.full = space.Room <= 0
}

func (r *valueRoom) storeIsFull() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.full
}

// ReserveRoom asks for room for values of that size.
func (s *Store) ReserveRoom(bytes int) strategies.Room {
	r := &s.valueRoom
	need := int64(bytes) * copiesOfValue
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.measured && need > r.free:
		return strategies.StoreFull
	case need > r.left:
		return strategies.RoomTaken
	}
	r.left -= need
	return strategies.RoomGranted
}
