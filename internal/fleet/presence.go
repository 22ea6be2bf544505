package fleet

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/internal/kv"
)

// A worker shows that it runs by answering pings: under its own id, and under each target that it serves.
//
// The registry could not tell who serves a target. An entry is written after a reload has taken effect, and that
// write may fail, so the intents of a target that is served could become dead letters. A subscription begins
// before the target's first intent is taken, ends with its worker, and needs no store.

// pingTimeout is how long a worker has to answer, unless the caller allows less.
const pingTimeout = time.Second

// Serve makes Served true for a target, until stop is called.
func Serve(store *kv.Store, target string) (stop func(), err error) {
	return answerPings(store.Conn, store.Namespace().ServesSubject(target))
}

// Served reports whether a running worker has the target's profile.
func Served(ctx context.Context, store *kv.Store, target string) bool {
	return ServedIn(ctx, store.Conn, store.Namespace(), target)
}

// ServedIn is Served for a namespace that may have no store.
func ServedIn(ctx context.Context, nc *nats.Conn, namespace kv.Namespace, target string) bool {
	return ping(ctx, nc, namespace.ServesSubject(target))
}

// runs reports whether the worker with an id answers.
func runs(ctx context.Context, store *kv.Store, id string) bool {
	return ping(ctx, store.Conn, store.Namespace().PingSubject(id))
}

func ping(ctx context.Context, nc *nats.Conn, subject string) bool {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	_, err := nc.RequestWithContext(ctx, subject, nil)
	return err == nil
}

func answerPings(nc *nats.Conn, subject string) (stop func(), err error) {
	sub, err := nc.Subscribe(subject, func(m *nats.Msg) {
		if kv.MayReplyTo(m.Reply) {
			_ = m.Respond(nil) // the caller asks again
		}
	})
	if err != nil {
		return nil, err
	}
	return func() { _ = sub.Unsubscribe() }, nil // it fails only if the connection is closed
}
