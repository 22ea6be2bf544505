// Package bench measures real workers against the sandbox, and checks their verdicts against what the
// sandbox stored.
package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/internal/worker"
)

// name is the agent's and the target's.
const name = "bench"

// Interface is a way for agents to ask for writes.
type Interface string

// The interfaces.
const (
	NATS  Interface = "nats"
	HTTP  Interface = "http"
	Proxy Interface = "proxy"
)

// Options says what to measure.
type Options struct {
	Intents int
	// Size is the length of each post's text, in bytes.
	Size int
	// Agents is how many intents wait for their verdicts at once.
	Agents int
	// Workers is how many workers run. Concurrency and Replicas are their settings.
	Workers, Concurrency, Replicas int
	// Via is the interface that agents use. All but NATS need a server that is not Shared.
	Via Interface
	// Shared is true if the NATS server may have a real installation, which the run then keeps apart from.
	Shared bool
	// ServerSyncs is true if the server is embedded, and syncs every message.
	ServerSyncs bool
	// Latency is what the target takes for each request.
	Latency time.Duration
	// Faults is the share of write requests that go wrong, from 0 to 1.
	Faults float64
	// Repeats is the share of intents that are submitted a second time, from 0 to 1.
	Repeats float64
	// Step is called for each verdict, by one goroutine at a time.
	Step func()
	Log  zerolog.Logger
}

// Run measures on the server behind the agents' connection. Each worker gets a connection of its own from
// connect. On a shared server it removes the streams that it makes, and any that an earlier run has left.
func Run(ctx context.Context, agents *nats.Conn, connect func() (*nats.Conn, error), o Options) (_ Result, err error) {
	namespace := kv.Default
	if o.Shared {
		namespace = kv.Bench
		if fleet.ServedIn(ctx, agents, namespace, name) {
			return Result{}, errors.New("another bench is running on this NATS server: wait for it to end")
		}
		if err := namespace.Remove(ctx, agents); err != nil {
			return Result{}, fmt.Errorf("remove the bench's streams, for which it needs the workers' login: %w", err)
		}
		defer func() { err = errors.Join(err, namespace.Remove(context.WithoutCancel(ctx), agents)) }()
	}

	api, err := sandbox.Start(sandbox.Behavior{Latency: o.Latency, Keys: sandbox.Keys{HonoredFor: 24 * time.Hour}})
	if err != nil {
		return Result{}, err
	}
	defer api.Close()
	api.Hook(o.fault)
	token := rand.Text()
	cfg, err := o.config(api.URL, token)
	if err != nil {
		return Result{}, err
	}
	workers := make([]*worker.Worker, o.Workers)
	for i := range workers {
		nc, err := connect()
		if err != nil {
			return Result{}, err
		}
		defer nc.Close()
		if workers[i], err = worker.Start(ctx, nc, cfg, worker.Options{Namespace: namespace, ServerSyncs: o.ServerSyncs, Log: o.Log}); err != nil {
			return Result{}, err
		}
		defer workers[i].Stop()
	}

	l := newLoad(o)
	switch o.Via {
	case HTTP:
		err = l.overHTTP(ctx, workers, token)
	case Proxy:
		err = l.overProxy(ctx, workers, token)
	default:
		err = l.overNATS(ctx, agents, namespace)
	}
	if err != nil {
		return Result{}, err
	}
	return l.judge(api), nil
}

// roomFactor is how much larger than all intents the store must be for none to be refused. A server
// sets that aside, so it is not left at the default.
const roomFactor = 8

func (o Options) config(url, token string) (*config.Config, error) {
	target := sandbox.Profile{HonoredFor: 24 * time.Hour, Concurrency: o.Concurrency, Backoff: 50 * time.Millisecond, Timeout: o.Latency + 30*time.Second}
	target.Proxy = o.Via == Proxy
	size := roomFactor * (int64(o.Intents)<<10 + int64(min(o.Agents, o.Intents))*int64(o.Size+4<<10))
	settings := fmt.Sprintf("replicas: %d\nstorage: {max_size: %dMiB}\naccess: [{name: %s, role: agent, token: %q}]\n", o.Replicas, 64+size>>20, name, token)
	return config.Parse("the bench's configuration", []byte(settings+target.YAML(name, url)))
}

var faults = []sandbox.Fault{sandbox.LoseRequest(), sandbox.LoseAnswer(), sandbox.Status(500), sandbox.StatusAfterCommit(502)}

func (o Options) fault(r sandbox.Request) sandbox.Fault {
	if r.Kind.Writes() && mathrand.Float64() < o.Faults {
		return faults[mathrand.IntN(len(faults))]
	}
	return nil
}
