// Package kvtest gives a test a store of its own, on an embedded NATS server.
package kvtest

import (
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/broker/brokertest"
	"github.com/writeproof/writeproof/internal/kv"
)

// Fixture is a store and the server that it is on.
type Fixture struct {
	*brokertest.Server
	*kv.Store
}

// Start sets up an empty store with a retention of one hour, and lets the test run beside others.
func Start(t *testing.T) *Fixture {
	server := brokertest.Start(t)
	store, err := kv.SetUp(t.Context(), server.Client, kv.Settings{Replicas: 1, Retention: time.Hour})
	server.Must(err)
	return &Fixture{server, store}
}
