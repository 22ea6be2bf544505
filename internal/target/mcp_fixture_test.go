package target

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rs/zerolog"
)

// serveVariable makes the test binary an MCP server on stdio. Its value picks a fault at start.
const serveVariable = "TEST_MCP_SERVER"

// toolServer has one tool, "act", which does what its argument "do" says.
type toolServer struct {
	*mcp.Server
	calls atomic.Int32
}

func newToolServer() *toolServer {
	s := &toolServer{Server: mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, nil)}
	schema := json.RawMessage(`{"type": "object", "properties": {"do": {"type": "string"}}}`)
	s.AddTool(&mcp.Tool{Name: "act", InputSchema: schema}, s.act)
	return s
}

func (s *toolServer) act(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	s.calls.Add(1)
	var in struct {
		Do, Text, Cursor string
		Milliseconds     int
	}
	if err := json.Unmarshal(r.Params.Arguments, &in); err != nil {
		return nil, err
	}
	text := func(text string) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
	}
	switch in.Do {
	case "text":
		return text(in.Text), nil
	case "blocks":
		result := text("Saving…")
		result.Content, result.StructuredContent = append(result.Content, &mcp.TextContent{Text: in.Text}), map[string]any{"tried": 1}
		return result, nil
	case "page":
		return text(map[string]string{"": `{"items": [], "next": "b"}`, "b": `{"items": [{"id": 9}]}`}[in.Cursor]), nil
	case "fail":
		result := text("the index is down")
		result.IsError = true
		return result, nil
	case "structured error":
		return &mcp.CallToolResult{IsError: true, StructuredContent: map[string]any{"code": 5}}, nil
	case "protocol error":
		return nil, errors.New("the index is down")
	case "ask":
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{}}, nil
	case "hang":
		select {
		case <-ctx.Done():
		case <-time.After(time.Minute):
		}
	case "count":
		return count(in.Text, time.Duration(in.Milliseconds)*time.Millisecond)
	case "exit":
		fmt.Fprintln(os.Stderr, "giving up on", os.Getenv("API_TOKEN"))
		os.Exit(3)
	case "print":
		fmt.Println("working…")
	case "env":
		return &mcp.CallToolResult{StructuredContent: map[string]any{"id": os.Getpid(), "env": os.Environ()}}, nil
	}
	return &mcp.CallToolResult{StructuredContent: r.Params.Arguments, Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, nil
}

// count adds a byte to a file, in the way of a server that keeps its state in one: it reads all, takes its
// time whatever the caller does, and writes all. Two at once lose one of the bytes.
func count(file string, pause time.Duration) (*mcp.CallToolResult, error) {
	before, _ := os.ReadFile(file)
	if err := os.WriteFile(file+".begun", nil, 0o600); err != nil {
		return nil, err
	}
	time.Sleep(pause)
	return &mcp.CallToolResult{StructuredContent: map[string]any{"id": os.Getpid()}}, os.WriteFile(file, append(before, '.'), 0o600)
}

func serveOnStdio(mode string) {
	server := newToolServer()
	switch mode {
	case "old", "new":
		server.AddReceivingMiddleware(onlyProtocol(mode), cacheableTools)
	case "hang":
		time.Sleep(time.Minute)
	case "banner":
		fmt.Print("Server running on stdio\n{\"level\": \"info\"}\nWaiting… ")
	case "crash":
		fmt.Fprintln(os.Stderr, "no such database")
		os.Exit(2)
	}
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

// onlyProtocol makes a server that exits on a first request it does not know, or one that has no "initialize".
func onlyProtocol(age string) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
			if age == "old" && method == "server/discover" {
				os.Exit(1)
			} else if age == "new" && method == "initialize" {
				return nil, errors.New("unsupported protocol version")
			}
			return next(ctx, method, r)
		}
	}
}

// cacheableTools lets clients keep the list of tools for an hour.
func cacheableTools(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, r)
		if list, ok := result.(*mcp.ListToolsResult); ok {
			list.TTLMs = 3_600_000
		}
		return result, err
	}
}

const act = "result: ., write: {tool: act, id: .id}"

// startCommand gives a client of the test binary, and a function that returns its log.
func startCommand(t *testing.T, mode, target, operation string, options ...Option) (*fixture, func() string) {
	t.Helper()
	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	f, log := &fixture{T: t}, &lockedBuffer{}
	f.load(fmt.Sprintf("mcp: {command: [%q], env: {%s: %s, API_TOKEN: open-sesame, GORACE: atexit_sleep_ms=0}}, %s", binary, serveVariable, mode, target),
		operation, append(options, WithLog(zerolog.New(log)))...)
	return f, log.String
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// webServer is a toolServer over streamable HTTP.
type webServer struct {
	*toolServer
	options  mcp.StreamableHTTPOptions
	sessions atomic.Pointer[mcp.StreamableHTTPHandler]
	// posts counts the requests that carry a tool call.
	posts atomic.Int32
}

// forgetSessions does what a restart does.
func (s *webServer) forgetSessions() {
	s.sessions.Store(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.Server }, &s.options))
}

// intercept sees each request that carries a tool call, and reports whether it has dealt with it.
type intercept func(s *webServer, w http.ResponseWriter, r *http.Request, body string) bool

func startURL(t *testing.T, options mcp.StreamableHTTPOptions, target, operation string, before intercept) (*fixture, *webServer) {
	t.Helper()
	s := &webServer{toolServer: newToolServer(), options: options}
	s.forgetSessions()
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte(`"tools/call"`)) {
			if s.posts.Add(1); before != nil && before(s, w, r, string(body)) {
				return
			}
		}
		s.sessions.Load().ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		for session := range s.Sessions() {
			session.Close()
		}
		front.Close()
	})
	f := &fixture{T: t, server: front}
	f.load(fmt.Sprintf("mcp: {url: '%s/mcp'}, %s", front.URL, target), operation)
	return f, s
}

// onEachTransport runs a test on stdio, and on each kind of HTTP server.
func onEachTransport(t *testing.T, target, operation string, test func(*fixture)) {
	t.Run("stdio", func(t *testing.T) {
		t.Parallel()
		f, _ := startCommand(t, "plain", target, operation)
		test(f)
	})
	for name, options := range map[string]mcp.StreamableHTTPOptions{"events": {}, "json": {JSONResponse: true}, "stateless": {Stateless: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, _ := startURL(t, options, target, operation, nil)
			test(f)
		})
	}
}
