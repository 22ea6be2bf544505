package kv

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Namespace keeps one installation's streams and subjects apart from another's on the same server.
type Namespace string

const (
	// Default is the installation that agents and people use. It has the documented names.
	Default Namespace = ""
	// Bench is the installation that "worker bench" sets up and removes.
	Bench Namespace = "_bench"
)

// Name translates a documented subject, stream or bucket name. In Bench, "writeproof.intents.a.b"
// becomes "writeproof_bench.intents.a.b".
func (n Namespace) Name(name string) string {
	const product = "writeproof"
	end := strings.Index(strings.ToLower(name), product) + len(product)
	return name[:end] + string(n) + name[end:]
}

// Remove deletes the namespace's streams. No worker may be running there.
func (n Namespace) Remove(ctx context.Context, nc *nats.Conn) error {
	s := newStore(nc, Settings{Namespace: n})
	for _, d := range slices.Backward(s.definitions()) { // the task bucket last, or its lack would be taken for a loss
		if err := s.JS.DeleteStream(ctx, d.config.Name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
	}
	return nil
}
