package maintenance

import (
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/broker/brokertest"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
)

// testStore is a store on a server of its own.
type testStore struct {
	*brokertest.Server
	*kv.Store
}

func newTestStore(t *testing.T) *testStore {
	server := brokertest.Start(t)
	store, err := kv.SetUp(t.Context(), server.Client, kv.Settings{Replicas: 1, Retention: time.Hour})
	server.Must(err)
	return &testStore{server, store}
}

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
