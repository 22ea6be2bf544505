package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/profiles"
)

func TestWrongUsageExitsWith2BeforeAnythingIsDone(t *testing.T) {
	t.Parallel()
	term := terminal{t: t, last: []string{"--nats", "not a URL"}}
	for line, want := range map[string]string{
		"staus":                                "status",
		"review":                               "approve",
		"review aprove x":                      "aprove",
		"completion fosh":                      "fosh",
		"run --data=":                          "must not be empty",
		"status":                               "one argument",
		"tasks --colour":                       "--colour",
		"tasks --status done":                  "confirmed",
		"tasks --since 01/02/2026":             "2006-01-02",
		"submit - --agent writer":              "target",
		"submit - --agent a.b --target t":      "letters",
		"check --intent x":                     "--target",
		"review resolve x":                     "exactly one",
		"review resolve x --written --abandon": "exactly one",
		"review resolve x --written=false":     "exactly one",
		"review resolve x --recheck --id 1":    "only with --written",
		"review approve x --revision 0":        "1 or more",
		"dlq discard":                          "--all",
		"dlq discard --target= --agent writer": "letters",
		"dlq replay x --all":                   "either",
		"dlq replay --all --revision 2":        "exactly one TASK",
	} {
		term.wantText(term.run(exitUsage, strings.Fields(line)...).stderr, want, "--help")
	}
}

func TestEveryCommandShowsAnExampleAndTakesTheGlobalFlags(t *testing.T) {
	t.Parallel()
	term := terminal{t: t}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		args := append([]string{"--json", "--nats", "x"}, strings.Fields(cmd.CommandPath())[1:]...)
		term.wantText(term.run(exitDone, append(args, "--help")...).stdout, "Examples:", "--nats", "--json")
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(rootCommand(new(globals)))
	term.wantText(term.run(exitDone, "--version").stdout, "worker version")
	term.wantText(term.run(exitDone, "completion", "bash").stdout, "complete")
	term.wantText(term.run(exitDone, cobra.ShellCompRequestCmd, "tasks", "--status", "").stdout, "needs_review")
}

func TestErrorIsJSONOnRequest(t *testing.T) {
	t.Parallel()
	term := terminal{t: t}
	term.wantText(decode[map[string]string](t, term.run(exitFailed, "check", "--json", "--config", "missing.yaml").stderr)["error"], "missing.yaml")
}

func TestCheckDoesNotPassAnEmptyConfiguration(t *testing.T) {
	t.Parallel()
	term := terminal{t: t}
	term.wantText(term.run(exitFailed, "check", "--config", term.file("")).stderr, "no targets")
}

func TestInitWritesAValidStarterAndNeverOverwritesSilently(t *testing.T) {
	t.Parallel()
	term := terminal{t: t}
	path := filepath.Join(t.TempDir(), "w.yaml")
	term.run(exitDone, "init", path)
	term.run(exitDone, "init", path)
	term.wantText(term.run(exitDone, "check", "--config", path).stdout, "blog / create_post", "Guaranteed", "Goes to a person")

	ready := profiles.List()[0]
	term.wantText(term.run(exitDone, "init", "--list").stdout, ready.Name, ready.Summary)
	term.wantText(term.run(exitFailed, "init", path, "--profile", ready.Name).stderr, "--force")
	if there, _ := os.ReadFile(path); string(there) != string(starter) {
		t.Error("the file was changed")
	}
	term.must(os.Chmod(path, 0o644))
	term.run(exitDone, "init", path, "--profile", ready.Name, "--force")
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("the file has the mode %s", info.Mode())
	}
	if there, _ := os.ReadFile(path); string(there) != string(ready.Text) {
		t.Error("the file does not hold the profile")
	}
}

func TestCheckPrintsTheRequestWithoutItsSecret(t *testing.T) {
	t.Parallel()
	term := terminal{t: t}
	config := term.file(sandbox.Profile{Token: "sesame-open", Lookup: true}.YAML("blog", "http://127.0.0.1/api"))
	args := []string{"check", "--config", config, "--target", "blog", "--intent", "-"}

	out := term.typing(post("announce", "a", "Hello")).run(exitDone, args...).stdout
	term.wantText(out, "would wait for approval", "POST http://127.0.0.1/api/posts", "Authorization", `"Hello"`)
	if strings.Contains(out, "sesame-open") {
		t.Errorf("the secret is in:\n%s", out)
	}
	term.wantText(term.typing(post("create_post", "a", ""), post("nope", "b", "")).run(exitFailed, args...).stderr, "line 2", `"nope"`, "create_post")
	term.wantText(term.typing(`{"key": "a", "operation": "create_post"}`).run(exitFailed, args...).stderr, "require")
}
