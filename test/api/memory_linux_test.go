package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// Each of these intents takes over 20 MB once it is parsed.
func TestDenseIntentsFitInMemoryOnEveryWayIn(t *testing.T) {
	t.Parallel()
	rig.SkipIfShort(t)
	const each, mostMB = 10, 500
	f := rig.NewFixture(t, rig.Case{})
	f.StartWorker(rig.Setup{Config: []string{access, sandbox.Profile{}.YAML("blog", f.API.URL)}, Env: []string{"GOMEMLIMIT=300MiB"}})
	dense := func(key string, i int) string {
		return fmt.Sprintf(`{"key": "%s-%d", "operation": "create_post", "approval": true, "body": {"rows": [%s0]}}`, key, i, strings.Repeat(`{"a":0},`, 62_500))
	}
	var requests sync.WaitGroup
	for i := range each {
		f.Publish(dense("nats", i))
	}
	for i := range each {
		question := []byte(`{"target": "blog", "wait": "1s", "intent": ` + dense("nats", i) + "}")
		requests.Go(func() { rig.Must(f.Conn.Request(wire.StatusSubject("writer"), question, rig.Patience)) })
		requests.Go(func() {
			if a := submit(f, dense("http", i), "Prefer: wait=1"); a.status/100 != 2 && a.status != http.StatusTooManyRequests {
				t.Errorf("got %d: %.200s", a.status, a.body)
			}
		})
	}
	f.Expect(submit(f, post("small", "Hello"), waitLong).verdict(http.StatusOK), "confirmed/written")
	requests.Wait()

	// A small request can load a large record.
	f.UntilCount("the backlog", 0, func() int { return f.Count(wire.IntentStream) })
	for range 3 * each {
		requests.Go(func() { get(f, "writer", "/v1/tasks?key=nats-0") })
	}
	requests.Wait()

	var kB int
	_, peak, _ := strings.Cut(f.ReadFile(fmt.Sprintf("/proc/%d/status", f.Worker.PID())), "VmHWM:")
	rig.Must(fmt.Sscan(peak, &kB))
	t.Logf("the worker had %d MB at most", kB>>10)
	if kB>>10 > mostMB {
		t.Errorf("that is over %d MB", mostMB)
	}
}
