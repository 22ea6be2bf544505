package api_test

import (
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

const hostsProfile = `
    queries:
      get_post:
        params: {id: {type: integer, description: "The post's id."}}
        path: /posts/{id}
        result: "{title}"
`

// text is all that a host shows a model if it ignores structured content.
func (r toolResult) text() (all string) {
	for _, part := range r.Content {
		all += part.(*mcp.TextContent).Text + "\n"
	}
	return all
}

func TestToolsWorkAsHostsCallThem(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	f.StartWorker(rig.Setup{Config: []string{access, sandbox.Profile{}.YAML("blog", f.API.URL) + hostsProfile}})
	h := mcpOverHTTP(f, "writer")
	rig.Equal(t, "listChanged on /mcp", h.InitializeResult().Capabilities.Tools.ListChanged, false)

	first := h.call("blog_create_post", `{"key": "k", "body": "{\"title\": \"Hello\"}", "params": "", "expires_at": "", "metadata": "", "after": ""}`)
	v := f.Expect(first.verdict(), "confirmed/written content=match")
	if len(first.text()) > 600 || !strings.Contains(first.text(), `"title":"Hello"`) || !strings.Contains(first.text(), `"id":"`+v.Resource.ID+`"`) || v.Digest.Sent == "" {
		t.Errorf("a success reads %s", first.text())
	}
	repeat := h.call("blog_create_post", hello)
	f.Expect(repeat.verdict(), "confirmed/written repeat=true")
	rig.Contains(t, "a repeat", repeat.sentence(), v.At.UTC().Format(time.RFC3339)+"; nothing was sent or checked now")
	f.ExpectLedger(1, 1)

	tools := h.tools()
	rig.Contains(t, "the query's arguments", rig.JSON(tools["blog_get_post"].InputSchema), `"id":{"description":"The post's id.","type":"integer"}`)
	rig.Equal(t, "read-only", tools["blog_get_post"].Annotations.ReadOnlyHint, true)
	rig.Contains(t, "the query", h.call("blog_get_post", `{"params": "{\"id\": `+v.Resource.ID+`}", "body": ""}`).text(), `"result":{"title":"Hello"}`)
	for _, arguments := range []string{`{"params": {"id": 999}}`, `{}`, `{"params": 7}`, `{"key": "k"}`} {
		rig.Equal(t, "an error for "+arguments, h.call("blog_get_post", arguments).IsError, true)
	}
}
