package worker_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/internal/worker"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The server, the target and the connection are still open at the check, so nothing that the worker leaves
// can end by their closing.
func TestStoppedWorkerLeavesNoGoroutine(t *testing.T) {
	embedded := must(broker.Embed(t.Context(), broker.EmbedOptions{Data: t.TempDir(), Port: broker.RandomPort}))
	defer embedded.Close()
	nc := must(broker.Connect(t.Context(), broker.ConnectOptions{URL: embedded.URL()}))
	defer nc.Close()
	api := must(sandbox.Start(sandbox.Behavior{}))
	defer api.Close()
	load := func(targets ...string) (*config.Config, error) {
		sections := []string{"targets:\n"}
		for _, name := range targets {
			sections = append(sections, strings.TrimPrefix(sandbox.Profile{Lookup: true}.YAML(name, api.URL), sections[0]))
		}
		return config.Parse("writeproof.yaml", []byte(strings.Join(sections, "")))
	}
	before := goleak.IgnoreCurrent()

	w := must(worker.Start(t.Context(), nc, must(load("blog", "wiki")), worker.Options{Log: zerolog.Nop()}))
	agent := must(client.New(nc, "writer"))
	for i, target := range []string{"blog", "wiki", "news"} {
		if target == "news" {
			if err := w.Reload(t.Context(), func() (*config.Config, error) { return load("blog", "news") }); err != nil {
				t.Fatal(err)
			}
		}
		body := fmt.Sprintf(`{"key": "k%d", "operation": "create_post", "body": {"slug": "s%d", "title": "T"}}`, i, i)
		must(agent.SubmitRaw(t.Context(), target, []byte(body)))
		if v := must(agent.WaitKey(t.Context(), fmt.Sprint("k", i))); v.Status != wire.Confirmed {
			t.Fatalf("%s: %s", target, v.Summary)
		}
	}
	w.Stop()

	// The streams and consumers that the worker has made live on in the server, each with goroutines there.
	const server = "github.com/nats-io/nats-server/v2/server"
	inServer := []goleak.Option{before, goleak.IgnoreAnyFunction(server + "/ats.Register.func1")}
	for _, function := range []string{
		"(*Server).startGoRoutine.func1", "(*stream).signalConsumersLoop", "(*stream).internalLoop", "(*fileStore).flushStreamStateLoop", "(*consumerFileStore).flushLoop",
		"(*consumer).loopAndGatherMsgs", "(*consumer).processInboundAcks", "(*consumer).processInboundNextMsgReqs",
	} {
		inServer = append(inServer, goleak.IgnoreAnyFunction(server+"."+function))
	}
	goleak.VerifyNone(t, inServer...)
}
