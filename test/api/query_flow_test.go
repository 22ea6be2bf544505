package api_test

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func startQueries(t *testing.T) (f *rig.Fixture, params string) {
	f = rig.NewFixture(t, rig.Case{})
	f.StartWorker(rig.Setup{Config: []string{access, sandbox.Profile{Concurrency: 4, Timeout: rig.Patience}.YAML("blog", f.API.URL) + getPost}})
	return f, fmt.Sprintf(`{"params": {"id": %q}}`, f.API.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"title": "One"})).ID)
}

func TestQueryObeysAPauseAndANamedWait(t *testing.T) {
	t.Parallel()
	f, params := startQueries(t)
	ask := func() reply { return call(f, "writer", http.MethodPost, getPostPath, params) }
	tools := mcpOverHTTP(f, "writer")
	expectHeld := func(status int, cause string) {
		t.Helper()
		f.Until("the worker to hear of the hold", func() bool { return ask().status == status })
		reads := f.API.Count(sandbox.Read)
		ask().problem(status, "query_failed", cause)
		overNATS := rig.Must(f.Conn.Request(wire.QuerySubject("other", "blog"), []byte(`{"query": "get_post", "params": {"id": 1}}`), rig.Patience))
		rig.Equal(t, "the status over NATS", rig.Decode[wire.QueryReply](t, overNATS.Data).Problem.Status, status)
		rig.Contains(t, "the tool's result", rig.JSON(tools.call("blog_get_post", params)), cause)
		rig.Equal(t, "the reads", f.API.Count(sandbox.Read), reads)
	}
	resume := func() {
		f.MustRun("targets", "resume", "blog")
		f.Until("a query to work", func() bool { return ask().status == http.StatusOK })
	}
	f.MustRun("targets", "pause", "blog")
	expectHeld(http.StatusServiceUnavailable, "paused")
	resume()

	// A wait that is named to a query holds queries, and no write.
	wait := sandbox.Respond(sandbox.Answer{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"900"}}})
	f.API.Script(sandbox.Read, wait)
	rig.Equal(t, "the wait that is passed on", ask().header.Get("Retry-After"), "900")
	expectHeld(http.StatusTooManyRequests, "asked for a wait")
	f.ExpectSubmit(post("first", "Hello"), "confirmed/written")
	resume()

	f.API.Script(sandbox.Create, wait)
	f.Publish(post("second", "Hello"))
	expectHeld(http.StatusTooManyRequests, "asked for a wait")
	if seconds := rig.Must(strconv.Atoi(ask().header.Get("Retry-After"))); seconds < 600 {
		t.Errorf("the query is told to wait %d s of 900", seconds)
	}
}

func TestOneAgentsQueriesLeaveRoomForAnothersAndForWrites(t *testing.T) {
	t.Parallel()
	f, params := startQueries(t)
	slow, gate := f.API.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"title": "Slow"})).ID, f.NewGate()
	f.API.Hook(func(r sandbox.Request) sandbox.Fault {
		if r.Kind == sandbox.Read && r.ID == slow {
			return gate.Hold
		}
		return nil
	})
	var asking sync.WaitGroup
	defer asking.Wait()
	defer gate.Open()
	for range 12 {
		asking.Go(func() { call(f, "other", http.MethodPost, getPostPath, fmt.Sprintf(`{"params": {"id": %q}}`, slow)) })
	}
	gate.Await(2)
	rig.Equal(t, "another agent's query", call(f, "writer", http.MethodPost, getPostPath, params).status, http.StatusOK)
	f.ExpectSubmit(post("k", "Hello"), "confirmed/written")
	rig.Equal(t, "the reads: half of the slots, the other query and the read-back", f.API.Count(sandbox.Read), 4)
}
