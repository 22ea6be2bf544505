package doors_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// startNATS runs a server on loopback until the test ends.
func startNATS(t *testing.T, options server.Options) *server.Server {
	t.Helper()
	options.Host, options.JetStream, options.NoLog, options.NoSigs = "127.0.0.1", true, true, true
	s, err := server.NewServer(&options)
	check(t, err)
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	if !s.ReadyForConnections(rig.Patience) {
		t.Fatal("the NATS server did not start")
	}
	return s
}

func TestFullStoreRefusesNewIntentsAndStillAnswersRepeats(t *testing.T) {
	s := newScene(t)
	first := s.submit(post("first", "Hello"), waitLong).verdict(http.StatusOK)
	s.Reconfigure(wire.IntentStream, func(c *jetstream.StreamConfig) { c.MaxBytes = 1 })
	s.submit(post("k", "Hello")).problem(http.StatusServiceUnavailable, "not_stored", "full")
	h := s.mcpOverStdio()
	if r := h.call("blog_create_post", hello); !r.IsError || !strings.Contains(r.sentence(), "full") || !strings.Contains(r.sentence(), "same key") {
		t.Errorf("MCP says %q", r.sentence())
	}
	if again := s.submit(post("first", "Hello"), waitLong).verdict(http.StatusOK); again.Task != first.Task || !again.Repeat {
		t.Errorf("a repeat gets %+v", again)
	}
	s.Reconfigure(wire.IntentStream, func(c *jetstream.StreamConfig) { c.MaxBytes = -1 })
	want(t, h.call("blog_create_post", hello).verdict(), wire.Confirmed, wire.Written)
	s.wantWrites(2)
}

func TestDoorsSayThatNATSIsAwayAndWorkOnceItIsBack(t *testing.T) {
	t.Parallel()
	_, port, _ := strings.Cut(rig.FreeAddress(t), ":")
	options := server.Options{Port: decode[int](t, []byte(port)), StoreDir: t.TempDir()}
	nats := startNATS(t, options)
	s := sceneOn(t, rig.Attach(t, nats.ClientURL()))
	hosts := []*host{s.mcpOverStdio(), s.mcpOverHTTP("writer")}
	tools := len(hosts[0].tools())
	stream := s.follow("writer", "")
	nats.Shutdown()
	nats.WaitForShutdown()

	s.Until("the worker to miss NATS", func() bool { return strings.Contains(s.worker.Log(), "lost the connection") })
	s.submit(post("k", "Hello")).problem(http.StatusServiceUnavailable, "not_stored", "out of reach")
	s.get("writer", "/v1/tasks?key=k").problem(http.StatusServiceUnavailable, "unavailable", "")
	s.get("writer", "/v1/verdicts").problem(http.StatusServiceUnavailable, "unavailable", "out of reach")
	for _, h := range hosts {
		for _, r := range []result{h.call("blog_create_post", hello), h.call("write_status", `{"key": "k"}`)} {
			if !r.IsError || !strings.Contains(r.sentence(), "Do not send it again under a new key") || len(h.tools()) != tools {
				t.Errorf("MCP says %q, and has %d tools", r.sentence(), len(h.tools()))
			}
		}
	}

	startNATS(t, options)
	s.Until("the door to open", func() bool { return s.submit(post("k", "Hello"), waitLong).status == http.StatusOK })
	s.Until("MCP to work", func() bool { return !hosts[0].call("blog_create_post", hello).IsError })
	s.wantWrites(1)
	// A stream goes on after the outage, or else ends so that it can be resumed.
	if data, got := stream.field("data"); !got {
		check(t, stream.lines.Err())
		s.follow("writer", "", "Last-Event-ID: "+stream.lastID).want("k")
	} else if decode[wire.Verdict](t, []byte(data)).Key != "k" {
		t.Errorf("the stream goes on with %s", data)
	}
}

func TestMCPStoresAnIntentWhileNoWorkerRuns(t *testing.T) {
	s := newScene(t)
	h := s.mcpOverStdio("--timeout", "200ms")
	h.tools()
	s.worker.Stop()
	if v := h.call("blog_create_post", hello).verdict(); v.Status != wire.Pending || len(s.Stored(wire.IntentStream, ">")) != 1 {
		t.Errorf("got %+v", v)
	}
	if _, err := s.mcpOverStdio().try(t.Context(), "blog_create_post", hello); err == nil || !strings.Contains(err.Error(), "no worker is running") {
		t.Errorf("a server that has never heard from a worker says %v", err)
	}
}
