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
	if os.Getenv("GOGC") != "" || e.countBlocks() < largeStore || !sparing.TryLock() {
		return func() {}
	}
	usual := debug.SetGCPercent(sparingGCPercent)
	return func() {
		debug.SetGCPercent(usual)
		sparing.Unlock()
	}
}

// countBlocks leaves out what it cannot list, which the server reports in its own way.
func (e *Embedded) countBlocks() (n int) {
	folders, _ := streamFolders(e.data, "*")
	for _, folder := range folders {
		blocks, _ := blocksIn(folder)
		n += len(blocks)
	}
	return n
}
