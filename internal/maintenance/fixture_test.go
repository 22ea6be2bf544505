package maintenance

import (
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/kv/kvtest"
)

// testStore takes the helper methods of this package's tests.
type testStore struct{ *kvtest.Fixture }

func newTestStore(t *testing.T) *testStore { return &testStore{kvtest.Start(t)} }

// The streams that package kv does not name.
const (
	timerStream   = "WRITEPROOF_TIMERS"
	waiterStream  = "WRITEPROOF_WAITERS"
	removalStream = "KV_writeproof_removals"
)

// otherWorker opens the same store again, with nothing in memory.
func (f *testStore) otherWorker(storage config.Storage) *kv.Store {
	store, err := kv.SetUp(f.Context(), f.Conn, kv.Settings{Replicas: 1, Retention: time.Hour, Storage: storage})
	f.Must(err)
	return store
}

// shortenRetention returns once all that is stored has outlived the retention.
func (f *testStore) shortenRetention() {
	const shortest = 100 * time.Millisecond
	f.Must(f.SetRetention(f.Context(), shortest))
	time.Sleep(shortest)
}

func (f *testStore) lossCheck() LossCheck { return LossCheck{Store: f.Store} }
