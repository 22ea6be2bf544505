package fair

import (
	"context"
	"slices"
	"sync"
)

// Slots is a semaphore that gives each free slot to the waiting agent that holds the fewest. Among equals it
// goes to the one that has gone longest without taking or freeing one.
type Slots struct {
	mu   sync.Mutex
	free int
	// holders has the agents that hold a slot or wait for one, and waiting those that wait.
	holders map[string]*holder
	waiting []*holder
	// events counts the calls, and serves as the time.
	events uint64
}

type holder struct {
	agent     string
	held      int
	lastEvent uint64
	// waiters are in the order of their arrival. Closing a channel gives its waiter a slot.
	waiters []chan struct{}
}

// NewSlots returns n free slots.
func NewSlots(n int) *Slots { return &Slots{free: n, holders: map[string]*holder{}} }

// Acquire waits for a slot, and fails if the context ends first. Release must follow a success.
func (s *Slots) Acquire(ctx context.Context, agent string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	granted := s.join(agent)
	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}
	if !s.leave(agent, granted) {
		s.Release(agent) // the slot came at the same moment
	}
	return ctx.Err()
}

// Release frees one of an agent's slots.
func (s *Slots) Release(agent string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.holders[agent]
	h.held--
	s.free++
	s.touch(h)
	s.tidy(h)
	s.grant()
}

func (s *Slots) join(agent string) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.holders[agent]
	if h == nil {
		h = &holder{agent: agent}
		s.holders[agent] = h
		s.touch(h)
	}
	if len(h.waiters) == 0 {
		s.waiting = append(s.waiting, h)
	}
	granted := make(chan struct{})
	h.waiters = append(h.waiters, granted)
	s.grant()
	return granted
}

// leave reports false if the waiter has been given a slot.
func (s *Slots) leave(agent string, granted chan struct{}) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.holders[agent]
	i := slices.Index(h.waiters, granted)
	if i < 0 {
		return false
	}
	h.waiters = slices.Delete(h.waiters, i, i+1)
	s.tidy(h)
	return true
}

// grant gives a free slot to the next waiter, if there are both.
func (s *Slots) grant() {
	if s.free == 0 || len(s.waiting) == 0 {
		return
	}
	next := s.waiting[0]
	for _, h := range s.waiting {
		if h.held < next.held || h.held == next.held && h.lastEvent < next.lastEvent {
			next = h
		}
	}
	close(next.waiters[0])
	next.waiters = next.waiters[1:]
	next.held++
	s.free--
	s.touch(next)
	s.tidy(next)
}

func (s *Slots) touch(h *holder) {
	s.events++
	h.lastEvent = s.events
}

// tidy takes a holder off the lists that it no longer belongs in.
func (s *Slots) tidy(h *holder) {
	if len(h.waiters) > 0 {
		return
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(other *holder) bool { return other == h })
	if h.held == 0 {
		delete(s.holders, h.agent)
	}
}
