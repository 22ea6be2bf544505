package fleet

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/internal/kv"
)

// A call is a request that only some workers can answer, such as those with a target's profile.
// Workers and commands make calls. Agents cannot, because the subjects are not exported to them.

// ErrNoAnswerer means that no running worker answers a call.
var ErrNoAnswerer = errors.New("no running worker can do this")

// Call sends a request to one of the workers that answer a name, and returns the reply.
func Call(ctx context.Context, store *kv.Store, name string, request []byte) ([]byte, error) {
	reply, err := store.Conn.RequestWithContext(ctx, store.CallSubject(name), request)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, ErrNoAnswerer
	}
	if err != nil {
		return nil, err
	}
	return reply.Data, nil
}
