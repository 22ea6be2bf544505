package limit

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"
)

// Parsed JSON can take eighty times its bytes, so a count of requests or tasks does not bound memory. Each one
// therefore has an Account, which travels in its context. Whatever is about to parse an intent or a record for
// it calls Reserve first, which waits while too much is in memory already.

const (
	// parsedTotal bounds the estimated size of what one way in has parsed, and parsedShare one party's part of it.
	// A task holds a few copies of its intent, so the heap is a small multiple of these.
	parsedTotal, parsedShare = 128 << 20, 64 << 20
	// unparsedTotal bounds the bytes that wait to be parsed.
	unparsedTotal = 128 << 20
	// UnparsedShare is one party's part of those.
	UnparsedShare = 32 << 20
	// smallSize is the estimate up to which nothing is reserved. So an ordinary intent takes no lock, and never
	// waits behind a large one. The limits on open requests and running tasks bound those.
	smallSize = 32 << 10
)

// ErrBusy means that there was no room in time. The request may be made again.
var ErrBusy = errors.New("this worker has too many large requests in hand")

// Memory is the budget of one way in, such as HTTP. Ways in must not share one: a request that held it all
// could be waiting for the very task that needs some.
type Memory struct {
	// Unparsed is for the bytes of a request, from when they arrive until Reserve has returned.
	Unparsed *Pool
	parsed   *Pool
	patience time.Duration
}

// NewMemory returns a budget under which Reserve waits for at most patience. Zero means no limit.
func NewMemory(patience time.Duration) *Memory {
	return &Memory{Unparsed: NewPool(unparsedTotal, UnparsedShare), parsed: NewPool(parsedTotal, parsedShare), patience: patience}
}

// Account is what one request or one delivery has reserved.
type Account struct {
	memory *Memory
	party  string

	mu      sync.Mutex
	size    int64
	release func()
	frozen  bool
}

type accountKey struct{}

// Open starts an account for an agent or a target, which must be closed.
func (m *Memory) Open(ctx context.Context, party string) (context.Context, *Account) {
	a := &Account{memory: m, party: party, release: func() {}}
	return context.WithValue(ctx, accountKey{}, a), a
}

// Reserve makes room for data to be parsed, or fails with ErrBusy. It does nothing if the context has no account.
// An account is as large as the largest thing parsed, which is usually the same intent several times over.
func Reserve(ctx context.Context, data []byte) error {
	size := parsedSize(data)
	if size <= smallSize {
		return nil
	}
	a, ok := ctx.Value(accountKey{}).(*Account)
	if !ok {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.frozen || size <= a.size+a.size/2 { // a record is a little larger than its intent
		return nil
	}
	a.giveBack() // accounts that each held some and waited for more would wait for ever
	if a.memory.patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, a.memory.patience)
		defer cancel()
	}
	release, ok := a.memory.parsed.Acquire(ctx, a.party, size)
	if !ok {
		return ErrBusy
	}
	a.size, a.release = size, release
	return nil
}

// Freeze keeps the account at its size, so that Reserve waits no more. Call it before taking anything that the
// holder of another account may be waiting for.
func (a *Account) Freeze() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.frozen = true
}

// Close gives back what was reserved.
func (a *Account) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.frozen = true
	a.giveBack()
}

func (a *Account) giveBack() {
	a.release()
	a.size, a.release = 0, func() {}
}

// parsedSize estimates, without parsing, what JSON takes as maps and slices, together with copies of its bytes.
func parsedSize(data []byte) int64 {
	const perByte, perObject, perValue = 4, 400, 48
	count := func(c string) int64 { return int64(bytes.Count(data, []byte(c))) }
	return perByte*int64(len(data)) + perObject*count("{") + perValue*(count(",")+count("["))
}

// IsSmall reports whether a request of that many bytes need not be counted in Memory.Unparsed.
func IsSmall(size int64) bool { return size <= smallSize/4 }
