package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/tools/draft"
)

const smallDocument = "openapi: 3.1.0\nservers: [{url: 'http://127.0.0.1:1'}]\npaths: {/a: {post: {operationId: add.a}}, /b: {post: {parameters: [{$ref: b.yaml}]}}}"

func TestInitDraftsFromADocument(t *testing.T) {
	term := terminal{t: t}.typing(smallDocument)
	printed := term.run(exitDone, "init", "-", "--name", "api", "--openapi", "-", "--header", "Authorization: Bearer ${NOT_SET_YET}")
	term.wantText(printed.stdout, "add_a:", "Authorization: Bearer ${NOT_SET_YET}")
	term.wantText(printed.stderr, "Drafted 1 operation", "Read back: 0 of 1 operation.", "post_b: a part of it is in")

	path := filepath.Join(t.TempDir(), "api.yaml")
	term.wantText(term.run(exitDone, "init", path, "--name", "api", "--openapi", "-", "--header", "X-Api-Key: abcd").stdout, "holds the value of X-Api-Key")
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("a file with a credential has the mode %v: %v", info.Mode(), err)
	}
	term.typing("<html>").run(exitFailed, "init", path, "--force", "--name", "api", "--openapi", "-")
	term.wantText(term.run(exitDone, "check", "--config", path).stdout, "Read back: 0 of 1 operation.")
}

func TestInitDraftsFromAnMCPServer(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	for name, readOnly := range map[string]bool{"save": false, "list": true} {
		tool := &mcp.Tool{Name: name, InputSchema: map[string]any{"type": "object"}, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly}}
		server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			t.Errorf("drafting called %s", name)
			return &mcp.CallToolResult{}, nil
		})
	}
	sessions := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer from-the-environment" {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		sessions.ServeHTTP(w, r)
	}))
	defer front.Close()

	t.Setenv("NOTES_TOKEN", "from-the-environment")
	term, path := terminal{t: t}, filepath.Join(t.TempDir(), "notes.yaml")
	args := []string{"init", path, "--name", "notes", "--mcp-url", front.URL}
	term.wantText(term.run(exitFailed, args...).stderr, "401")
	args = append(args, "--header", "Authorization: Bearer ${NOTES_TOKEN}")
	term.wantText(term.run(exitDone, args...).stdout, `"--config","`+path+`"`)
	if d := decode[draft.Draft](t, term.run(exitDone, append(args, "--json")...).stdout); len(d.Operations) != 1 || !slices.Equal(d.Queries, []string{"list"}) {
		t.Errorf("drafted %+v", d)
	}
	text, err := os.ReadFile(path)
	term.must(err)
	term.wantText(string(text), "Bearer ${NOTES_TOKEN}")
	term.run(exitDone, "check", "--config", path)
}

func TestInitRefusesFlagsThatDoNotFit(t *testing.T) {
	term := terminal{t: t}
	for want, args := range map[string][]string{
		"needs --name":                   {"--openapi", "a.yaml"},
		"--name needs":                   {"--name", "a"},
		"command after --":               {"--name", "a", "--mcp", "server"},
		"--header needs":                 {"--name", "a", "--header", "A: b", "--mcp", "--", "server"},
		"'Name: value'":                  {"--name", "a", "--openapi", "a.yaml", "--header", "Bearer abc"},
		"loads nothing from the network": {"--name", "a", "--openapi", "http://127.0.0.1:1/a.yaml"},
		"http:// or https://":            {"--name", "a", "--openapi", "a.yaml", "--base-url", "example"},
	} {
		term.wantText(term.run(exitUsage, append([]string{"init", "-"}, args...)...).stderr, want)
	}
	term.wantText(term.run(exitFailed, "init", "-", "--name", "a", "--mcp", "--", "no-such-program").stderr, "not found")
}

func TestCommandOfADraftWorksFromAnyFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"node", "server.js", "stdio"} {
		terminal{t: t}.must(os.WriteFile(name, nil, 0o600))
	}
	script, _ := filepath.Abs("server.js")
	if got := withAbsolutePaths([]string{"node", "server.js", "stdio", "@scope/name"}); !slices.Equal(got, []string{"node", script, "stdio", "@scope/name"}) {
		t.Errorf("the command is %q", got)
	}
}

func TestCredentialsInACommandAreNoticed(t *testing.T) {
	got := credentialArguments([]string{"auth-server", "--api-key", "abcd", "--token=abcd", "--port", "1", "postgres://me:abcd@127.0.0.1/db"})
	if !slices.Equal(got, []string{"--api-key", "--token", "the user in a postgres URL"}) {
		t.Errorf("the credentials are %q", got)
	}
}
