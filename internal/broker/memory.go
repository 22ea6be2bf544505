package broker

import (
	"os"
	"runtime/debug"
	"sync"
)

const (
	// largeStore is how many blocks hold about 100,000 tasks.
	largeStore = 50
	// sparingGCPercent halves the peak of a start after a crash, and makes that start take half as long again.
	sparingGCPercent = 30
)

// sparing is held while the garbage collector has sparingGCPercent.
var sparing sync.Mutex

// SpareMemory is for work that reads the whole store. The server keeps each block for some seconds, and the heap
// would grow to twice that. So on a large store garbage is collected more often until done is called, unless
// the user has set GOGC.
func (e *Embedded) SpareMemory() (done func()) {
	blocks, _ := blocksOf(e.data, "*") // the server reports what cannot be read
	if os.Getenv("GOGC") != "" || len(blocks) < largeStore || !sparing.TryLock() {
		return func() {}
	}
	usual := debug.SetGCPercent(sparingGCPercent)
	return func() {
		debug.SetGCPercent(usual)
		sparing.Unlock()
	}
}
