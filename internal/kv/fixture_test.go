package kv

import (
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/broker/brokertest"
)

// testStore is a store on a server of its own.
type testStore struct {
	*brokertest.Server
	*Store
}

func newTestStore(t *testing.T) *testStore {
	server := brokertest.Start(t)
	store, err := SetUp(t.Context(), server.Client, Settings{Replicas: 1, Retention: time.Hour})
	server.Must(err)
	return &testStore{server, store}
}
