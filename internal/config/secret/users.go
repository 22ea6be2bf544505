package secret

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"
)

// End users' tokens are too many to search a text for one by one. So each user's requests get a small set of
// their own, which finds that user's tokens in every spelling. The target's set has an index of all users' tokens,
// which finds them in one pass, for a response that quotes somebody else's. That one does not look inside base64.

const (
	// tailBytes is how much of a token's end the index goes by. A shorter token is not in the index.
	tailBytes = 8
	// maxIndexed and maxIndexedBytes bound the index, which forgets its oldest tokens.
	maxIndexed      = 32768
	maxIndexedBytes = 16 << 20
	// maxPerUser is how many values the set of one user remembers.
	maxPerUser = 8
)

// ForUser returns a set that hides all that s does, and the tokens of one end user.
func (s *Set) ForUser() *Set { return &Set{parent: s} }

// AddUserToken has a set from ForUser hide a token, and tells the target's set of it.
func (s *Set) AddUserToken(token string) {
	if contains(s.values(), token) {
		return
	}
	s.Add(token)
	s.parent.holder().users.add(token)
}

// tokenIndex finds which of many tokens a text may hold.
type tokenIndex struct {
	mu     sync.RWMutex
	byTail map[uint64][]string
	// inTail marks each byte that a tail has had, so that spaces and punctuation cost no lookup.
	inTail      [256]bool
	oldestFirst []string
	bytes       int
}

func tailOf(token string) uint64 {
	return binary.BigEndian.Uint64([]byte(token[len(token)-tailBytes:]))
}

func (x *tokenIndex) has(token string) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Contains(x.byTail[tailOf(token)], token)
}

func (x *tokenIndex) add(token string) {
	if len(token) < tailBytes || x.has(token) {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byTail == nil {
		x.byTail = map[uint64][]string{}
	}
	x.byTail[tailOf(token)] = append(x.byTail[tailOf(token)], token)
	for i := len(token) - tailBytes; i < len(token); i++ {
		x.inTail[token[i]] = true
	}
	x.oldestFirst = append(x.oldestFirst, token)
	x.bytes += len(token)
	for len(x.oldestFirst) > maxIndexed || x.bytes > maxIndexedBytes {
		x.dropOldest()
	}
}

func (x *tokenIndex) dropOldest() {
	token := x.oldestFirst[0]
	x.oldestFirst[0] = ""
	x.oldestFirst = x.oldestFirst[1:]
	x.bytes -= len(token)
	// Tokens with one tail are in the order of their age too.
	tail := tailOf(token)
	x.byTail[tail] = slices.Delete(x.byTail[tail], 0, 1)
	if len(x.byTail[tail]) == 0 {
		delete(x.byTail, tail)
	}
}

// find returns the tokens that a text may hold, plain or escaped. Each has its tail there as it is.
func (x *tokenIndex) find(text string) (found []*value) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if len(x.byTail) == 0 {
		return nil
	}
	var window uint64
	var seen []uint64
	run := 0
	for i := range len(text) {
		if !x.inTail[text[i]] {
			run = 0
			continue
		}
		window = window<<8 | uint64(text[i])
		run++
		if run < tailBytes || x.byTail[window] == nil || slices.Contains(seen, window) {
			continue
		}
		seen = append(seen, window)
		tokens := x.byTail[window]
		for _, token := range tokens {
			// Where many end alike, a search for the escaped spellings of each would cost too much.
			if len(tokens) == 1 || strings.Contains(text, token) {
				found = append(found, newValue(token))
			}
		}
	}
	return found
}
