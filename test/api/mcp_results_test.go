package api_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/test/rig"
)

// startEchoServer starts an MCP server whose tool "echo" takes its arguments for its result, and counts its calls.
func startEchoServer(t *testing.T) (url string, calls *atomic.Int32) {
	calls = new(atomic.Int32)
	server := mcp.NewServer(&mcp.Implementation{Name: "echo"}, nil)
	server.AddTool(&mcp.Tool{Name: "echo", InputSchema: json.RawMessage(`{"type": "object"}`)}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		calls.Add(1)
		var result mcp.CallToolResult
		err := json.Unmarshal(r.Params.Arguments, &result)
		return &result, err
	})
	front := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(front.Close)
	return front.URL, calls
}

func TestModelGetsWhatTheTargetSaid(t *testing.T) {
	t.Parallel()
	url, calls := startEchoServer(t)
	f := rig.NewFixture(t, rig.Case{})
	f.StartWorker(rig.Setup{Config: []string{access, fmt.Sprintf(`targets:
  app:
    mcp: {url: %q}
    timeout: 10m
    queries: {look: {tool: echo, arguments: $body}}
    operations: {save: {risk: low, write: {tool: echo}}}`, url)}})
	h, other := mcpOverStdio(f, "--timeout", "5m"), mcpOverHTTP(f, "writer")

	own := `{"type":"text","text":"` + strings.Repeat("row ", 10_000) + `"},{"type":"image","mimeType":"image/png","data":"iVBORw=="},` +
		`{"type":"resource","resource":{"uri":"repo://a","text":"line"}},{"type":"resource_link","uri":"repo://b","name":"b"}]`
	save := `{"key": "k", "body": {"content": [` + own + `}}`
	for what, r := range map[string]toolResult{
		"the write": h.call("app_save", save), "its repeat in another process": other.call("app_save", save),
		"its status": h.call("write_status", `{"key": "k"}`), "a query": h.call("app_look", `{"body": {"content": [`+own+`}}`),
	} {
		if got := rig.JSON(r.Content); !strings.HasSuffix(got, own) || r.IsError || strings.Contains(r.sentence(), "Nothing more") {
			t.Errorf("%s gives %.400s … %s", what, got, got[max(0, len(got)-300):])
		}
	}
	reused := h.call("app_save", `{"key": "k", "body": {}}`)
	rig.Equal(t, "the blocks of another write under the key", len(reused.Content), 2)
	kept := rig.Must(rig.Must(client.New(f.Conn, "editor")).Response(t.Context(), "k"))
	rig.Equal(t, "another agent gets the response", kept.Response != nil, false)

	// Settling these sends takes the target's timeout, so a result shows that the call did not wait for that.
	for key, body := range map[string]string{
		"flagged": `{"isError": true, "content": [{"type": "text", "text": "no such project"}]}`,
		"shaped":  `{"content": [{"type": "text", "text": "{\"success\": false, \"why\": \"no such project\"}"}]}`,
	} {
		r := h.call("app_save", `{"key": "`+key+`", "body": `+body+`}`)
		if f.Expect(r.verdict(), "submitted sends=1 repeat=false"); !r.IsError || !strings.Contains(r.text(), "no such project") {
			t.Errorf("a write that is %s gives %s", key, r.text())
		}
		rig.Equal(t, "a query that is "+key+" is an error", other.call("app_look", `{"body": `+body+`}`).IsError, true)
	}
	rig.Equal(t, "the calls", calls.Load(), 6)
}

func TestStoppedCallIsNotWrittenLater(t *testing.T) {
	t.Parallel()
	f := startAPI(t)
	f.MustRun("targets", "pause", "blog")
	f.Until("the worker to hear of the pause", func() bool { return strings.Contains(f.Get(f.Worker.URL+"/metrics"), `paused{target="blog"} 1`) })
	agent := rig.Must(client.New(f.Conn, "writer"))
	awaitState := func(key, state string) {
		t.Helper()
		f.Until(key+" to be "+state, func() bool {
			v, _ := agent.Status(t.Context(), key)
			return rig.State(v) == state
		})
	}
	arguments := func(key string) string { return fmt.Sprintf(`{"key": %q, "body": {"title": %[1]q}}`, key) }

	// Two hosts of the older protocol, whose calls have the same id, and a host that dies.
	older := func() *mcpClient { return connectMCPAs(f, httpTransport(f, "writer"), "2025-11-25") }
	dying := mcpCommand(f)
	hosts := map[string]*mcpClient{
		"stdio": mcpOverStdio(f), "http": mcpOverHTTP(f, "writer"), "older": older(),
		"beside": older(), "ended": connectMCP(f, &mcp.CommandTransport{Command: dying}),
	}
	stop := map[string]context.CancelFunc{}
	for key, h := range hosts {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stop[key] = cancel
		go func() { _, _ = h.try(ctx, "blog_create_post", arguments(key)) }()
		awaitState(key, "pending")
	}
	rig.Check(t, dying.Process.Signal(syscall.SIGTERM))
	_ = hosts["ended"].Wait()
	for _, key := range []string{"stdio", "http", "older"} {
		stop[key]()
		awaitState(key, "rejected/cancelled")
	}
	f.MustRun("targets", "resume", "blog")
	awaitState("beside", "confirmed/written")
	awaitState("ended", "confirmed/written")
	f.ExpectWrites(2)
}
