package secret

import (
	"slices"
	"sync"
)

// minShared is the length from which one target's secret is hidden in the responses of all. A shorter
// one, such as the password "admin", may be an ordinary word elsewhere.
const minShared = 16

// Pool holds the secrets of a worker's targets for as long as it runs. A reload makes new sets, but a
// token that has been replaced may still be valid, and still be in a log that the target gives back.
// The zero value is ready for use.
type Pool struct {
	mu sync.RWMutex
	// sets has, by target, the set that holds its values.
	sets map[string]*Set
}

// Join makes a set one with all that the target has had, before the set is put to use.
func (p *Pool) Join(target string, s *Set) {
	holder := p.setOf(target)
	values := s.values()
	holder.mu.Lock()
	defer holder.mu.Unlock()
	for _, v := range values {
		if !contains(holder.pinned, v.text) {
			holder.pinned = append(holder.pinned, v)
		}
	}
	holder.longestFirst = longestFirst(holder.pinned, holder.rotated)
	s.joined.Store(holder)
}

func (p *Pool) setOf(target string) *Set {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sets == nil {
		p.sets = map[string]*Set{}
	}
	if p.sets[target] == nil {
		p.sets[target] = &Set{pool: p}
	}
	return p.sets[target]
}

// withShared adds the long secrets of the other targets to a set's own values. Two targets may be one service.
func (p *Pool) withShared(own *Set, values []*value) []*value {
	p.mu.RLock()
	defer p.mu.RUnlock()
	var shared []*value
	for _, other := range p.sets {
		if other != own {
			shared = append(shared, atLeast(minShared, other.values())...)
		}
	}
	if len(shared) == 0 {
		return values
	}
	return longestFirst(values, shared)
}

// atLeast gives those of the values, which are longest first, that have this many bytes.
func atLeast(size int, values []*value) []*value {
	if i := slices.IndexFunc(values, func(v *value) bool { return len(v.text) < size }); i >= 0 {
		return values[:i]
	}
	return values
}
