package api_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/oauth2"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// mcpClient is a session with the MCP server.
type mcpClient struct {
	*mcp.ClientSession
	t testing.TB
	// progress and changed get a signal for each notification of progress, and of changed tools.
	progress, changed chan struct{}
}

func connectMCP(f *rig.Fixture, transport mcp.Transport) *mcpClient {
	f.T.Helper()
	return connectMCPAs(f, transport, "")
}

// connectMCPAs speaks a version of the protocol, or else the latest.
func connectMCPAs(f *rig.Fixture, transport mcp.Transport, version string) *mcpClient {
	f.T.Helper()
	h := &mcpClient{t: f.T, progress: make(chan struct{}, 100), changed: make(chan struct{}, 100)}
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { h.progress <- struct{}{} },
		ToolListChangedHandler:      func(context.Context, *mcp.ToolListChangedRequest) { h.changed <- struct{}{} },
	})
	var err error
	h.ClientSession, err = client.Connect(f.T.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	rig.Check(f.T, err)
	f.T.Cleanup(func() { _ = h.Close() })
	return h
}

func mcpCommand(f *rig.Fixture, args ...string) *exec.Cmd {
	cmd := exec.Command(rig.Binary(f.T), append([]string{"mcp", "--agent", "writer"}, args...)...)
	cmd.Dir, cmd.Env = f.T.TempDir(), rig.Environ("NATS_URL="+f.URL)
	return cmd
}

func mcpOverStdio(f *rig.Fixture, args ...string) *mcpClient {
	f.T.Helper()
	return connectMCP(f, &mcp.CommandTransport{Command: mcpCommand(f, args...)})
}

func mcpOverHTTP(f *rig.Fixture, member string) *mcpClient {
	f.T.Helper()
	return connectMCP(f, httpTransport(f, member))
}

func httpTransport(f *rig.Fixture, member string) mcp.Transport {
	token := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: member + "-token"})
	return &mcp.StreamableClientTransport{Endpoint: f.Worker.URL + "/mcp", HTTPClient: oauth2.NewClient(f.T.Context(), token)}
}

type toolResult struct {
	*mcp.CallToolResult
	t testing.TB
}

func (h *mcpClient) try(ctx context.Context, tool, arguments string) (*mcp.CallToolResult, error) {
	params := &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}
	params.SetProgressToken("p")
	return h.CallTool(ctx, params)
}

func (h *mcpClient) call(tool, arguments string) toolResult {
	h.t.Helper()
	r, err := h.try(h.t.Context(), tool, arguments)
	rig.Check(h.t, err)
	return toolResult{r, h.t}
}

func (h *mcpClient) tools() map[string]*mcp.Tool {
	h.t.Helper()
	tools := map[string]*mcp.Tool{}
	for tool, err := range h.Tools(h.t.Context(), nil) {
		rig.Check(h.t, err)
		tools[tool.Name] = tool
	}
	return tools
}

func (r toolResult) sentence() string { return r.Content[0].(*mcp.TextContent).Text }

func (r toolResult) verdict() wire.Verdict {
	r.t.Helper()
	if r.StructuredContent == nil {
		r.t.Fatalf("there is no verdict: %s", r.sentence())
	}
	encoded, err := json.Marshal(r.StructuredContent)
	rig.Check(r.t, err)
	return rig.Decode[wire.Verdict](r.t, encoded)
}

const hello = `{"key": "k", "body": {"title": "Hello"}}`

func TestToolsDescribeTheOperationsAndDecideNothing(t *testing.T) {
	t.Parallel()
	f := startAPI(t)
	for _, h := range []*mcpClient{mcpOverStdio(f), mcpOverHTTP(f, "writer")} {
		tools, additive := h.tools(), []string{"blog_create_comment", "blog_create_post", "blog_note", "blog_put_post", "write_cancel", "write_status"}
		for _, name := range append([]string{"blog_announce", "blog_delete_post", "blog_update_post"}, additive...) {
			if tool := tools[name]; tool == nil || len(tools) != 9 {
				t.Fatalf("the tools are %v", tools)
			} else if a := tool.Annotations; a.ReadOnlyHint != (name == "write_status") || *a.DestructiveHint == slices.Contains(additive, name) || !a.IdempotentHint {
				t.Errorf("%s is annotated %+v", name, a)
			}
		}
		if tools["blog_note"].Description != "Leaves a note." || !strings.Contains(tools["blog_announce"].Description, "must approve") {
			t.Errorf("the descriptions are %q and %q", tools["blog_note"].Description, tools["blog_announce"].Description)
		}
		for _, c := range []struct {
			tool, arguments string
			fits            bool
		}{
			{"blog_note", `{"key": "k", "body": {"markdown": "Hi"}}`, true},
			{"blog_note", `{"key": "k", "body": {"markdown": 7}}`, false},
			{"blog_note", `{"key": "k"}`, false},
			{"blog_note", `{"key": "k", "body": {"markdown": "Hi"}, "if_match": "v1"}`, false},
			{"blog_delete_post", `{"key": "k", "params": {"id": "7"}, "if_match": "v1"}`, true},
			{"blog_delete_post", `{"key": "k"}`, false},
		} {
			compiler := jsonschema.NewCompiler()
			rig.Check(t, compiler.AddResource("test:///tool", tools[c.tool].InputSchema))
			schema, err := compiler.Compile("test:///tool")
			rig.Check(t, err)
			if err := schema.Validate(rig.Decode[any](t, []byte(c.arguments))); (err == nil) != c.fits {
				t.Errorf("%s with %s: %v", c.tool, c.arguments, err)
			}
		}
		if _, err := h.try(t.Context(), "approve", hello); err == nil || !strings.Contains(err.Error(), "blog_create_post") {
			t.Errorf("an unknown tool gives %v", err)
		}
	}
}

func TestCallThatIsCutOffAndMadeAgainWritesOnce(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"killed", "cancelled", "cancelled over HTTP"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			f := startAPI(t)
			ctx, cut := context.WithCancel(t.Context())
			defer cut()
			var h *mcpClient
			switch cmd := mcpCommand(f); how {
			case "killed":
				h, cut = connectMCP(f, &mcp.CommandTransport{Command: cmd}), func() { rig.Check(t, cmd.Process.Kill()) }
			case "cancelled":
				h = mcpOverStdio(f)
			default:
				h = mcpOverHTTP(f, "writer")
			}
			gate := holdWrite(f)
			ended := make(chan error)
			go func() {
				_, err := h.try(ctx, "blog_create_post", hello)
				ended <- err
			}()
			gate.Await(1)
			<-h.progress
			if cut(); <-ended == nil {
				t.Fatal("the call was not cut off")
			}

			again := mcpOverStdio(f, "--timeout", "300ms").call("blog_create_post", hello)
			if f.Expect(again.verdict(), "submitted"); again.IsError || !strings.Contains(again.sentence(), "Do not send it again under a new key") {
				t.Errorf("a write under way is told %q", again.sentence())
			}
			gate.Open()
			h = mcpOverHTTP(f, "writer")
			f.Expect(h.call("blog_create_post", hello).verdict(), "confirmed/written")
			changed := h.call("blog_create_post", `{"key": "k", "body": {"title": "Changed"}}`)
			if f.Expect(changed.verdict(), "conflict/key_reused"); !changed.IsError || !strings.Contains(changed.sentence(), "key_reused") {
				t.Errorf("changed content is told %q", changed.sentence())
			}
			f.Expect(h.call("write_status", `{"key": "k"}`).verdict(), "confirmed/written")
			f.ExpectWrites(1)
		})
	}
}

func TestToolCannotBeTurnedToAnotherOperation(t *testing.T) {
	t.Parallel()
	f := startAPI(t)
	h := mcpOverHTTP(f, "writer")
	f.Expect(h.call("blog_announce", `{"key": "k", "operation": "create_post"}`).verdict(), "rejected/invalid_intent")
	held := h.call("blog_announce", `{"key": "k", "operation": null}`)
	if f.Expect(held.verdict(), "awaiting_approval/approval_required"); !strings.Contains(held.sentence(), "Do not send it again under a new key") {
		t.Errorf("a held write is told %q", held.sentence())
	}
	for _, arguments := range []string{`{}`, `{"key": 7}`, `{"key": "k", "approve": true}`} {
		if r := h.call("write_status", arguments); !r.IsError {
			t.Errorf("write_status takes %s", arguments)
		}
	}
	call(f, "writer", http.MethodPost, "/mcp", "{}", "Origin: https://elsewhere.invalid").problem(http.StatusForbidden, "forbidden", "cross-origin")
	f.ExpectWrites(0)
}

func TestServerTellsOfNewToolsAndStopsMidCall(t *testing.T) {
	t.Parallel()
	f := startAPI(t)
	cmd := mcpCommand(f, "--timeout", "5m")
	h := connectMCP(f, &mcp.CommandTransport{Command: cmd})
	f.Start(rig.Setup{Config: []string{sandbox.Profile{}.YAML("wiki", f.API.URL)}})
	f.Until("news of the tools", func() bool { return len(h.changed) > 0 })

	gate := holdWrite(f)
	ended := make(chan struct{}, 1)
	go func() {
		_, _ = h.try(t.Context(), "blog_create_post", hello)
		_ = h.Wait()
		ended <- struct{}{}
	}()
	gate.Await(1)
	rig.Check(t, cmd.Process.Signal(syscall.SIGTERM))
	f.Until("the server to stop", func() bool { return len(ended) > 0 })
	gate.Open()
	// Had the server waited for the write, that would have timed out.
	f.Expect(get(f, "writer", "/v1/tasks?key=k", waitLong).verdict(http.StatusOK), "confirmed/written")
}
