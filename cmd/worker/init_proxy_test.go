package main

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/writeproof/writeproof/internal/config"
)

func TestInitWritesAProxyAndPrintsBothSettings(t *testing.T) {
	term := terminal{t: t}.typing(smallDocument)
	for _, name := range []string{"GITEA_TOKEN", "STRIPE_KEY", "GITHUB_TOKEN"} {
		t.Setenv(name, "a-value-for-tests")
	}
	t.Setenv("GITEA_URL", "https://service.invalid")
	tokens := map[string]bool{}
	for path, source := range map[string][]string{
		"/api":    nil,
		"/api/v1": {"--profile", "gitea", "--settles-in", "1m"},
		"/v1":     {"--profile", "stripe"},
		"":        {"--profile", "github"},
		"/shop":   {"--name", "api", "--openapi", "-", "--base-url", "https://service.invalid/shop/"},
	} {
		file := filepath.Join(t.TempDir(), "writeproof.yaml")
		printed := term.run(exitDone, append([]string{"init", file, "--proxy", ":8431"}, source...)...).stdout
		cfg, err := config.Load(file)
		term.must(err)
		token, err := cfg.Access[0].Token()
		term.must(err)
		term.wantText(printed, " http://127.0.0.1:8431"+path+"\n", " "+token+"\n", "refuses a write that the file does not describe")
		if tokens[token] || len(token) < 16 || cfg.Access[0].Role != config.RoleAgent {
			t.Errorf("%v gives the token %q to the role %s", source, token, cfg.Access[0].Role)
		}
		tokens[token] = true
		for name, target := range cfg.Targets {
			if target.Proxy.Listen != ":8431" || (name == "stripe") != (len(target.Proxy.Headers) > 0) {
				t.Errorf("%v gives the proxy %+v", source, target.Proxy)
			}
		}
	}
	term.wantText(term.run(exitUsage, "init", "-", "--proxy", "8431").stderr, "a host and a port")
	term.wantText(term.run(exitUsage, "init", "-", "--proxy", ":8431", "--profile", "mcp-memory").stderr, "worker wrap")
}

func TestCheckSaysWhichRequestReachesWhichOperation(t *testing.T) {
	term := terminal{t: t}
	file := term.file(`
agents: {writer: {allow: [blog._read]}}
targets:
  blog:
    base_url: https://service.invalid/api
    proxy: {listen: "127.0.0.1:8431"}
    operations:
      add_draft: {risk: low, require: $body.draft, write: {path: "/posts{?notify}"}}
      add_marked: {risk: low, proxy: true, write: {path: /notes, body: "$body + {mark: $token}"}}
      add_wrapped: {risk: low, write: {path: /pages, body: "{page: $body}"}}
    queries:
      search: {method: POST, path: /search}
`)
	printed := term.run(exitDone, "check", "--config", file)
	term.wantText(regexp.MustCompile(` +`).ReplaceAllString(printed.stdout, " "),
		"POST /posts add_draft, if its require holds\n", "POST /notes add_marked\n", "POST /search passes through",
		"Any other write is refused", "No request reaches add_wrapped.", "may use:\n blog._read\n")
	if printed.stderr != "" {
		t.Errorf("it warns: %s", printed.stderr)
	}
	term.wantText(term.run(exitDone, "check", "--config", file, "--json").stdout, `"proxy":"POST /notes"`)
}
