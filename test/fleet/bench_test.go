package fleet

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/writeproof/writeproof/internal/tools/bench"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func TestBenchLeavesARealInstallationAlone(t *testing.T) {
	t.Parallel()
	r, api := rig.New(t), rig.StartSandbox(t, sandbox.Behavior{})
	// The real target and agent have the bench's names, and a real intent waits with no worker.
	setup := rig.Setup{Config: []string{quick + sandbox.Profile{}.YAML("bench", api.URL)}}
	r.Start(setup).Stop()
	agent := r.NewAgent("bench", "bench")
	seq := agent.Publish(post("1"))
	before := r.Streams()
	heard, err := r.Conn.SubscribeSync("writeproof.>")
	rig.Check(t, err)
	rig.Check(t, r.Conn.Flush())

	var result bench.Result
	rig.Check(t, json.Unmarshal([]byte(r.MustRun("bench", "--intents", "300", "--faults", "10%", "--latency", "1ms", "--json")), &result))
	if result.Verified != 300 || result.WriteRequests <= 300 || result.P50 < 2 || result.P99 < result.P50 {
		t.Errorf("the bench gave %+v", result)
	}
	rig.Check(t, r.Conn.Flush())
	if n, _, _ := heard.Pending(); n > 0 || !slices.Equal(r.Streams(), before) {
		t.Errorf("the bench sent %d messages on real subjects, and left the streams %v", n, r.Streams())
	}
	r.Start(setup)
	r.Expect(agent.VerdictOn(seq), "confirmed/written")
}

func TestBenchRunsSeveralWorkersThroughEachInterface(t *testing.T) {
	t.Parallel()
	r := rig.NewFolder(t)
	for _, via := range []string{"nats", "http", "proxy"} {
		result := rig.Decode[bench.Result](t, []byte(r.MustRun("bench", "--via", via, "--workers", "2", "--concurrency", "16", "--intents", "200", "--json")))
		if result.Verified != 200 || result.WriteRequests != 200 {
			t.Errorf("via %s: %+v", via, result)
		}
	}
	r.ExpectExit(2, "leave out --nats", "bench", "--via", "http", "--nats", "127.0.0.1:1")
}
