package bench

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/internal/broker"
)

// BenchmarkWrite is "worker bench" with a deep queue, for profiles: add -cpuprofile or -memprofile.
// Its figures include the server, the agents and the sandbox.
func BenchmarkWrite(b *testing.B) {
	ctx := b.Context()
	server, err := broker.Embed(ctx, broker.EmbedOptions{Data: b.TempDir(), Port: broker.RandomPort})
	if err != nil {
		b.Fatal(err)
	}
	defer server.Close()
	agents, err := broker.Connect(ctx, broker.ConnectOptions{URL: server.URL()})
	if err != nil {
		b.Fatal(err)
	}
	defer agents.Close()
	connect := func() (*nats.Conn, error) { return server.Connect(ctx, broker.ConnectOptions{}) }
	options := Options{Intents: b.N, Size: 1000, Agents: 2000, Workers: 1, Concurrency: 256, Replicas: 1, ServerSyncs: true, Step: func() {}}
	b.ReportAllocs()
	b.ResetTimer()
	result, err := Run(ctx, agents, connect, options)
	if err != nil || result.Verified != b.N {
		b.Fatal(result, err)
	}
}
