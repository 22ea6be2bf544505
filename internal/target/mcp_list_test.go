package target

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/writeproof/writeproof/internal/task"
)

// startScripted gives a client of a server whose results are the given JSON, byte for byte.
func startScripted(t *testing.T, target, operation string, list, call func() string) *fixture {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			ID     json.RawMessage
			Method string
		}
		if json.NewDecoder(r.Body).Decode(&request) != nil || request.ID == nil {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		outcome := `"error": {"code": -32601, "message": "no such method"}`
		switch request.Method {
		case "initialize":
			outcome = `"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}`
		case "tools/list":
			outcome = `"result": ` + list()
		case "tools/call":
			outcome = `"result": ` + call()
		}
		answer(200, fmt.Sprintf(`{"jsonrpc": "2.0", "id": %s, %s}`, request.ID, outcome), "Content-Type", "application/json")(w, r)
	}))
	t.Cleanup(server.Close)
	f := &fixture{T: t, server: server}
	f.load(fmt.Sprintf("mcp: {url: '%s'}, %s", server.URL, target), operation)
	return f
}

const (
	actTool    = `{"name": "act", "inputSchema": {"type": "object"}}`
	doneResult = `{"content": [{"type": "text", "text": "done"}]}`
)

func always(text string) func() string { return func() string { return text } }

func TestListOfToolsEndsWhateverItsCursorDoes(t *testing.T) {
	t.Parallel()
	for name, page := range map[string]func(n int32) string{
		"the same cursor": func(int32) string { return `{"nextCursor": "1", "tools": [` + actTool + `]}` },
		"a new cursor":    func(n int32) string { return fmt.Sprintf(`{"nextCursor": "%d", "tools": [%s]}`, n, actTool) },
		"after an empty page": func(n int32) string {
			if n%2 == 1 {
				return `{"nextCursor": "1", "tools": []}`
			}
			return `{"tools": [` + actTool + `]}`
		},
	} {
		var pages atomic.Int32
		f := startScripted(t, "", act, func() string { return page(pages.Add(1)) }, always(doneResult))
		tools, err := ListTools(t.Context(), f.client.target)
		if r := f.send(""); r.Class != task.OK || err != nil || len(tools) != 1 {
			t.Errorf("%s: %+v, with %d tools and %v", name, r, len(tools), err)
		}
	}
}

func TestCallThatTheServerWouldRefuseIsNotMade(t *testing.T) {
	t.Parallel()
	const lookahead = `"properties": {"to": {"pattern": "^(?!x)"}}`
	for _, c := range []struct{ tool, body, want string }{
		{`"execution": {"taskSupport": "required"}, "inputSchema": {}`, `{}`, "only as an MCP task"},
		{`"execution": {"taskSupport": "optional"}, "inputSchema": {}`, `{}`, ""},
		{`"inputSchema": {"required": ["title"], ` + lookahead + `}`, `{"to": "a"}`, "title"},
		{`"inputSchema": {"required": ["title"], ` + lookahead + `}`, `{"to": "a", "title": "b"}`, ""},
		{`"inputSchema": {"not": {` + lookahead + `}}`, `{"to": "x"}`, ""},
	} {
		f := startScripted(t, "", act, always(`{"tools": [{"name": "act", `+c.tool+`}]}`), always(doneResult))
		err := f.bind(`"body":` + c.body).Prepare(t.Context())
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %s: %v", c.tool, c.body, err)
		}
	}
}
