package fleet

import (
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/broker/brokertest"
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

const workersStream = "KV_writeproof_workers"
