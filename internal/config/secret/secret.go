// Package secret keeps credentials out of what the worker stores and prints.
package secret

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Mask stands in for a secret.
const Mask = "[redacted]"

// MinGuessed is the shortest part of a text that is taken for a secret by itself.
const MinGuessed = 8

const (
	// minSecret is the shortest text that is searched for. A shorter one is found everywhere by chance.
	minSecret = 4
	// maxRotated is how many values that came after loading are remembered.
	maxRotated = 512
)

// Set remembers a target's credentials, earlier ones too, to keep them out of what the worker
// stores and prints. It is safe for concurrent use.
type Set struct {
	// joined is the set that holds the values once this one is in a Pool.
	joined atomic.Pointer[Set]
	// pool is not nil in such a set.
	pool *Pool
	// parent is the target's set, in the set of one end user.
	parent *Set
	// users has the tokens of the target's end users.
	users tokenIndex

	mu sync.RWMutex
	// pinned values are never forgotten. The rotated ones are in the order of insertion.
	pinned, rotated []*value
	// longestFirst hides a secret that contains another as a whole. It is replaced, never changed.
	longestFirst []*value
}

func (s *Set) holder() *Set { return cmp.Or(s.joined.Load(), s) }

func (s *Set) values() []*value {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.longestFirst
}

// hidden gives the values that every text is searched for, longest first.
func (s *Set) hidden() []*value {
	if s.parent != nil {
		return longestFirst(s.parent.hidden(), s.values())
	}
	s = s.holder()
	if s.pool != nil {
		return s.pool.withShared(s, s.values())
	}
	return s.values()
}

// Redact replaces each secret in text: plain, escaped for a URL, JSON or HTML, or inside base64. Call
// it before cutting a text: half a secret is not recognized.
func (s *Set) Redact(text string) string {
	return s.redact(text, func(string) string { return Mask })
}

func (s *Set) redact(text string, mask func(found string) string) string {
	values := s.hidden()
	if tokens := cmp.Or(s.parent, s).holder().users.find(text); len(tokens) > 0 {
		values = longestFirst(values, tokens)
	}
	for _, v := range values {
		text = v.replace(text, mask)
	}
	return redactBase64(text, values)
}

// Pin keeps the values so far for good.
func (s *Set) Pin() {
	s = s.holder()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pinned, s.rotated = append(s.pinned, s.rotated...), nil
}

// Add has Redact hide these values from now on.
func (s *Set) Add(texts ...string) {
	s = s.holder()
	for _, text := range texts {
		if len(text) < minSecret || contains(s.values(), text) {
			continue
		}
		s.insert(newValue(text))
		if !strings.Contains(text, "\n") {
			continue
		}
		// A log is redacted line by line, so each line of a key or a certificate is a secret too.
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); len(line) >= MinGuessed {
				s.Add(line)
			}
		}
	}
}

// AddAll has Redact hide the values of another set too.
func (s *Set) AddAll(other *Set) {
	for _, v := range other.holder().values() {
		s.Add(v.text)
	}
}

func contains(values []*value, text string) bool {
	return slices.ContainsFunc(values, func(v *value) bool { return v.text == text })
}

func (s *Set) insert(v *value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rotated = append(s.rotated, v)
	if len(s.rotated) > maxRotated || s.parent != nil && len(s.rotated) > maxPerUser {
		s.rotated = slices.Delete(s.rotated, 0, 1)
	}
	s.longestFirst = longestFirst(s.pinned, s.rotated)
}

func longestFirst(a, b []*value) []*value {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(a, b *value) int { return cmp.Compare(len(b.text), len(a.text)) })
	return all
}
