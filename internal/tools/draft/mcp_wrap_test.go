package draft_test

import (
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/tools/draft"
)

func TestServersOwnNameMayComeBeforeTheVerb(t *testing.T) {
	for _, c := range []struct {
		server, tool string
		want         bool
	}{
		{"Slack MCP Server", "slack_list_channels", true},
		{"memory-bank", "memory_bank_read", true},
		{"search-server", "search_issues", true},
		{"Slack MCP Server", "slack_post_message", false},
		{"Slack MCP Server", "slack_get_or_create_channel", false},
		{"other", "slack_list_channels", false},
		{"mark", "mark_read", false},
	} {
		if got := draft.IsQuery(c.server, &mcp.Tool{Name: c.tool}); got != c.want {
			t.Errorf("%s of %s is a query: %t", c.tool, c.server, got)
		}
	}
}

func TestDraftForWrapLoadsWithAnyTools(t *testing.T) {
	for _, names := range [][]string{nil, {"get_note"}, {"delete_all", "a: ${HOME} #", "null", "1"}} {
		var server draft.Server
		want := 0
		for _, name := range names {
			server.Tools = append(server.Tools, &mcp.Tool{Name: name})
			if name != "get_note" {
				want++
			}
		}
		text, err := draft.ForWrap(server, draft.MCPOptions{Target: "1e3", Command: []string{"server", "", "${UNSET}", "true"}})
		if err != nil {
			t.Fatal(err)
		}
		cfg, err := config.Parse("draft", text)
		if err != nil || len(cfg.Targets["1e3"].Operations) != want {
			t.Fatalf("want %d operations: %v\n%s", want, err, text)
		}
		for _, o := range cfg.Targets["1e3"].Operations {
			if o.Approval != nil || o.Write.Tool != o.Name {
				t.Errorf("%s asks for approval, or calls another tool:\n%s", o.Name, text)
			}
		}
	}
}
