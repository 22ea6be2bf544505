package rig

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Tool is a tool without an output schema. It gives a text, an error, or a value that is sent as text in JSON.
type Tool func(arguments map[string]any) any

// ToolServer is an MCP server on loopback that runs one tool at a time, and can lose an answer.
type ToolServer struct {
	URL string

	server *mcp.Server
	mu     sync.Mutex
	calls  map[string]int
	// loseNext names the tool whose next answer is lost, and lost is true once it has run.
	loseNext string
	lost     bool
}

// NewToolServer serves until the test ends. Name is what the server calls itself.
func NewToolServer(t testing.TB, name string) *ToolServer {
	s := &ToolServer{server: mcp.NewServer(&mcp.Implementation{Name: name}, nil), calls: map[string]int{}}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
	var oneRequest sync.Mutex
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		oneRequest.Lock()
		defer oneRequest.Unlock()
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, r)
		if s.takeLost() {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w) // the client may have left
	}))
	t.Cleanup(front.Close)
	s.URL = front.URL
	return s
}

// Add lists a tool. Its signature is its name and its arguments, such as "get_note id* format". A required one ends in *.
// All are strings, but for those that begin with #, which may be anything.
func (s *ToolServer) Add(signature string, hints *mcp.ToolAnnotations, run Tool) {
	words := strings.Fields(signature)
	properties, required := map[string]any{}, []string{}
	for _, word := range words[1:] {
		name := strings.Trim(word, "#*")
		properties[name] = map[string]any{"type": "string"}
		if strings.HasPrefix(word, "#") {
			properties[name] = map[string]any{}
		}
		if strings.HasSuffix(word, "*") {
			required = append(required, name)
		}
	}
	tool := &mcp.Tool{Name: words[0], Annotations: hints, InputSchema: map[string]any{"type": "object", "properties": properties, "required": required}}
	s.server.AddTool(tool, func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var arguments map[string]any
		if err := json.Unmarshal(call.Params.Arguments, &arguments); err != nil {
			return nil, err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls[tool.Name]++
		if s.loseNext == tool.Name {
			s.loseNext, s.lost = "", true
		}
		result := &mcp.CallToolResult{}
		switch answer := run(arguments).(type) {
		case error:
			result.SetError(answer)
		case string:
			result.Content = []mcp.Content{&mcp.TextContent{Text: answer}}
		default:
			result.Content = []mcp.Content{&mcp.TextContent{Text: JSON(answer)}}
		}
		return result, nil
	})
}

// LoseAnswer breaks the connection after the tool's next call has run.
func (s *ToolServer) LoseAnswer(tool string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loseNext = tool
}

func (s *ToolServer) takeLost() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	lost := s.lost
	s.lost = false
	return lost
}

// Calls counts the calls of a tool.
func (s *ToolServer) Calls(tool string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[tool]
}
