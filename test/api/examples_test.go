//go:build examples

package api_test

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// program runs at the top of the module, with the tools that .ci/examples has installed.
func program(f *rig.Fixture, args ...string) *exec.Cmd {
	f.T.Helper()
	cache, err := os.UserCacheDir()
	rig.Check(f.T, err)
	tools := filepath.Join(cache, "writeproof-ci", "examples")
	if _, err := os.Stat(filepath.Join(tools, "go", "nats")); err != nil {
		f.T.Fatalf("run .ci/examples first: %v", err)
	}
	ctx, cancel := context.WithTimeout(f.T.Context(), 2*time.Minute)
	f.T.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "env", args...) // so that the program is looked for in the new PATH
	cmd.Dir = rig.Root()
	cmd.Env = rig.Environ("PATH="+tools+"/go:"+tools+"/conda/bin:"+os.Getenv("PATH"),
		"NATS_URL="+f.URL, "WRITEPROOF_URL="+f.Worker.URL, "WRITEPROOF_TOKEN=writer-token")
	return cmd
}

func TestExampleAgentsWriteOnce(t *testing.T) {
	t.Parallel()
	for name, agent := range map[string][]string{
		"typescript": {"node", "examples/typescript/dist/agent.js"},
		"python":     {"python3", "examples/python/agent.py"},
		"shell":      {"examples/shell/agent.sh"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The URL holds a token, as that of an embedded server does.
			address := rig.StartNATS(t, server.Options{Authorization: "sesame"}).Addr()
			f := startAPIOn(rig.Attach(t, "nats://sesame@"+address.String()))
			const title = `We "launched" {{Count}} é`
			for range 2 {
				if output, err := program(f, append(agent, "launch", title)...).CombinedOutput(); err != nil || !strings.Contains(string(output), "confirmed: ") {
					t.Fatalf("%v\n%s", err, output)
				}
			}
			if output, err := program(f, append(agent, "launch", "Changed")...).CombinedOutput(); err == nil || !strings.Contains(string(output), "needs a new key") {
				t.Errorf("changed content gives %v\n%s", err, output)
			}
			f.ExpectWrites(1)
			if got := f.API.Resources(sandbox.Posts)[0].Fields.Text("title"); got != title {
				t.Errorf("the title is %q", got)
			}
		})
	}
}

func TestExampleServiceActsOnceForEachConfirmedWrite(t *testing.T) {
	t.Parallel()
	f := startAPI(t)
	binary, folder := rig.Build(t, "./examples/go", "receipts"), t.TempDir()
	runUntil := func(lines ...string) {
		t.Helper()
		cmd := program(f, binary, folder)
		stdout, err := cmd.StdoutPipe()
		rig.Check(t, err)
		rig.Check(t, cmd.Start())
		printed := bufio.NewScanner(stdout)
		for _, line := range lines {
			if !printed.Scan() || printed.Text() != line {
				t.Errorf("it printed %q, want %q", printed.Text(), line)
			}
		}
		rig.Check(t, cmd.Process.Signal(os.Interrupt))
		rig.Check(t, cmd.Wait())
	}
	writer := f.NewAgent("writer", "blog")
	first := writer.Submit(post("first", "Hello"))
	runUntil("filed " + first.Task)

	writer.Submit(post("first", "Hello"))
	writer.Submit(`{"key": "held", "operation": "announce"}`)
	second := writer.Submit(post("second", "Hello"))
	// With its place lost, every verdict comes again.
	rig.Check(t, f.JS.DeleteConsumer(t.Context(), wire.VerdictStream, "receipts"))
	runUntil("already filed "+first.Task, "filed "+second.Task)
	if receipts, err := os.ReadDir(folder); err != nil || len(receipts) != 2 {
		t.Errorf("the receipts are %v, %v", receipts, err)
	}
}

func TestOfficialTypeScriptClientListsToolsAndWrites(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"stdio", "http"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			f := startAPI(t)
			server := []string{rig.Binary(t), "mcp", "--agent", "writer", "--nats", f.URL}
			if transport == "http" {
				server = []string{f.Worker.URL + "/mcp", "writer-token"}
			}
			for _, c := range []struct {
				text, want string
			}{{"Hello", "confirmed/written"}, {"Changed", "conflict/key_reused"}} {
				arguments := `{"key": "k", "body": {"markdown": "` + c.text + `"}}`
				output, err := program(f, append([]string{"node", "test/api/mcpclient/dist/client.js", "blog_note", arguments, transport}, server...)...).CombinedOutput()
				if err != nil {
					t.Fatalf("%v\n%s", err, output)
				}
				saw := rig.Decode[struct {
					Tools   []string
					Verdict wire.Verdict
				}](t, output)
				if f.Expect(saw.Verdict, c.want); !slices.Contains(saw.Tools, "blog_create_post") || !slices.Contains(saw.Tools, "write_status") {
					t.Errorf("the tools are %q", saw.Tools)
				}
			}
			f.ExpectWrites(1)
		})
	}
}
