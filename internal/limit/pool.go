// Package limit bounds what agents and targets hold at once, together and each alone.
package limit

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Pool is a semaphore of which each party, such as an agent, can hold only a share. A party joins the common
// queue only within its share, so its backlog never stands in front of another party.
type Pool struct {
	all   *semaphore.Weighted
	share int64

	mu      sync.Mutex
	parties map[string]*party
}

// party is kept only while it holds something or waits to, since names may come from anyone.
type party struct {
	share *semaphore.Weighted
	users int
}

// NewPool returns a pool of which nothing is held. The share is at most the total.
func NewPool(total, share int64) *Pool {
	return &Pool{all: semaphore.NewWeighted(total), share: share, parties: map[string]*party{}}
}

// Acquire waits until a party can have n more, and fails if the context ends first. More than a share counts
// as a whole share. The caller must call release once.
func (p *Pool) Acquire(ctx context.Context, name string, n int64) (release func(), ok bool) {
	return p.take(name, n, func(s *semaphore.Weighted, n int64) bool { return s.Acquire(ctx, n) == nil })
}

// TryAcquire is Acquire without the wait.
func (p *Pool) TryAcquire(name string, n int64) (release func(), ok bool) {
	return p.take(name, n, (*semaphore.Weighted).TryAcquire)
}

func (p *Pool) take(name string, n int64, acquire func(*semaphore.Weighted, int64) bool) (release func(), ok bool) {
	n = min(n, p.share)
	share := p.join(name)
	if !acquire(share, n) {
		p.leave(name)
		return nil, false
	}
	if !acquire(p.all, n) {
		share.Release(n)
		p.leave(name)
		return nil, false
	}
	return func() {
		p.all.Release(n)
		share.Release(n)
		p.leave(name)
	}, true
}

func (p *Pool) join(name string) *semaphore.Weighted {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.parties[name] == nil {
		p.parties[name] = &party{share: semaphore.NewWeighted(p.share)}
	}
	p.parties[name].users++
	return p.parties[name].share
}

func (p *Pool) leave(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.parties[name].users--
	if p.parties[name].users == 0 {
		delete(p.parties, name)
	}
}
