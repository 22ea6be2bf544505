//go:build services

package services

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// These tests run the README and the guides from their own text.

// folderWithNPX is a new user's folder, in which npx finds the MCP servers without the network.
func folderWithNPX(t *testing.T) *rig.Rig {
	r := rig.NewFolder(t)
	r.Check(os.Symlink(filepath.Dir(mcpServer(t, "")), filepath.Join(r.Dir, "node_modules")))
	r.WriteFile(".npmrc", "offline=true\nupdate-notifier=false\n")
	return r
}

// host is an MCP host that has started one server.
type host struct {
	t *testing.T
	*mcp.ClientSession
}

// startHost takes the page's next block for a host's configuration.
func startHost(t *testing.T, g *rig.Guide, name string) host {
	t.Helper()
	entry := rig.Decode[struct {
		MCPServers map[string]struct {
			Command string
			Args    []string
		}
	}](t, []byte(g.Next("json"))).MCPServers[name]
	return connectHost(t, g, entry.Command, entry.Args...)
}

func connectHost(t *testing.T, g *rig.Guide, program string, args ...string) host {
	t.Helper()
	transport := &mcp.CommandTransport{Command: g.Command(t.Context(), program, args...)}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, nil).Connect(t.Context(), transport, nil)
	rig.Check(t, err)
	t.Cleanup(func() { _ = session.Close() }) // The test's end has killed the process.
	return host{t, session}
}

func (h host) call(tool, arguments string) *mcp.CallToolResult {
	h.t.Helper()
	result, err := h.CallTool(h.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	rig.Check(h.t, err)
	return result
}

// ownRepository puts a repository in place of the pages' me/demo.
func ownRepository(repo repository) []string {
	return []string{`"me"`, `"` + giteaOwner + `"`, `"demo"`, `"` + repo.name + `"`, "/me/demo", "/" + giteaOwner + "/" + repo.name}
}

func TestGuidesThatUseGitea(t *testing.T) {
	t.Parallel()
	g := startGitea(t)
	for name, test := range map[string]func(*testing.T, repository){
		"README":       followReadme,
		"add a target": followAddATarget,
		"backup":       followBackup,
		"end users":    followUsers,
		"HTTP":         followHTTP,
		"NATS":         followIntents,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, g.newRepository(t))
		})
	}
}

func followReadme(t *testing.T, repo repository) {
	r, proxy := folderWithNPX(t).WithEnv(repo.env(repo.url)...), rig.FreeAddress(t)
	g := r.Guide("README.md", append(ownRepository(repo), "/home/me", r.Dir, "127.0.0.1:8431", proxy)...)

	// This very run is "go test", and it has built the binary. The demo has tests of its own.
	commands := regexp.MustCompile(`(?m) *#.*$`).ReplaceAllString(g.Next("sh"), "")
	rig.Equal(t, "the first commands", commands, "go run ./cmd/worker demo\ngo test ./...\ngo install ./cmd/worker\n")

	writeThroughWrap(r, startHost(t, g, "files"))

	token := regexp.MustCompile(`API key +(\S+)`).FindStringSubmatch(g.Run())[1]
	answer := g.Shell("AGENT_TOKEN=" + token + "\n" + g.Next("sh"))
	rig.Contains(t, "the proxy's answer", answer, "Writeproof-Status: confirmed")
	rig.Equal(t, "the issues", len(repo.issues(t)), 1)

	// The last way in starts in an empty folder.
	g.Worker.Stop()
	g.Shell("rm -r writeproof.yaml writeproof-data")
	g.Run()
	submit := g.Next("sh")
	for range 2 {
		rig.Contains(t, "what submit prints", g.Shell(submit), "confirmed / written")
	}
	rig.Equal(t, "the issues", len(repo.issues(t)), 2)
}

func followAddATarget(t *testing.T, repo repository) {
	r := rig.NewFolder(t).WithEnv("TRACKER_TOKEN=" + repo.password)
	g := r.Guide("docs/add-a-target.md", append(ownRepository(repo), "https://git.example.com", repo.url)...)
	rig.Contains(t, "what init prints", g.Run(), "Drafted 3 operations")
	r.WriteFile("writeproof.yaml", g.Next("yaml"))
	rig.Contains(t, "the request", g.Run(), "POST "+repo.url+repo.api("/issues"))
	findings := strings.Join(strings.Fields(g.Run()), " ")
	rig.Contains(t, "the findings", findings, "Same key, same body duplicated")
	rig.Contains(t, "the findings", findings, "Marker in an HTML comment kept")
	rig.Equal(t, "the issues that the probe has left", len(repo.issues(t)), 0)
}

func followBackup(t *testing.T, repo repository) {
	r := rig.NewFolder(t).WithEnv(repo.env(repo.url)...)
	g := r.Guide("docs/backup.md")
	r.MustRun("init", "--profile", "gitea")
	r.WriteFile("issue.json", rig.JSON(wire.Intent{Key: "k", Operation: "create_issue", Params: repo.params(), Body: object{"title": "Once"}}))
	submit := func(data string) {
		g.StartWorker("--data", data)
		r.ExpectExit(0, "confirmed / written", "submit", "issue.json", "--agent", "writer", "--target", "gitea", "--wait", "--data", data)
		rig.Equal(t, "the issues", len(repo.issues(t)), 1)
	}

	submit("writeproof-data")
	g.Run() // backup
	g.Worker.Stop()
	g.Run() // restore
	submit("new-data")
	g.Run() // repair
	submit("writeproof-data")
}

func followHTTP(t *testing.T, repo repository) {
	r := rig.NewFolder(t).WithEnv(append(repo.env(repo.url), "WRITER_TOKEN=writer-token")...)
	g := r.Guide("docs/http.md", ownRepository(repo)...)
	r.WriteFile("writeproof.yaml", shipped(t, "gitea")+g.Next("yaml"))
	g.StartWorker()
	answer := g.Shell(strings.Replace(g.Next("sh"), "http://127.0.0.1:8422", g.Worker.URL, 1))
	rig.Contains(t, "the answer", answer, `"status":"confirmed"`)
	rig.Equal(t, "the issues", len(repo.issues(t)), 1)
}

func followIntents(t *testing.T, repo repository) {
	// .ci/examples installs it.
	nats := installed(t, filepath.Join(rig.Must(os.UserCacheDir()), "writeproof-ci", "examples", "go", "nats"))
	r := rig.NewFolder(t).WithEnv(repo.env(repo.url)...)
	g := r.Guide("docs/intents.md", append(ownRepository(repo), "nats request", nats+" request")...)
	r.MustRun("init", "--profile", "gitea")
	g.StartWorker()
	rig.Contains(t, "the answer", g.Run(), `"status":"confirmed"`)
	rig.Equal(t, "the issues", len(repo.issues(t)), 1)
}

func followUsers(t *testing.T, repo repository) {
	r := rig.NewFolder(t).WithEnv(repo.env(repo.url)...)
	g := r.Guide("docs/users.md", ownRepository(repo)...)
	r.WriteFile("writeproof.yaml", g.Next("yaml"))
	g.Run()
	rig.Contains(t, "what submit prints", g.Run(), "confirmed / written")
	rig.Equal(t, "the issues", len(repo.issues(t)), 1)
	rig.Contains(t, "the export", r.MustRun("export"), `"user":"ann"`)
	g.Run()
	rig.Equal(t, "the export names the erased user", strings.Contains(r.MustRun("export"), `"ann"`), false)
}

func TestWrapGuide(t *testing.T) {
	t.Parallel()
	r, mail := folderWithNPX(t), rig.NewToolServer(t, "mail")
	mail.Add("send_mail to*", nil, func(map[string]any) any { return "Sent." })
	mail.Add("inbox", nil, func(map[string]any) any { return "No mail." })
	g := r.Guide("docs/wrap.md", "/home/me", r.Dir, "command: [mail-server]", "url: "+mail.URL)
	writeThroughWrap(r, startHost(t, g, "files"))

	r.WriteFile("mail.yaml", g.Next("yaml"))
	h := connectHost(t, g, "worker", "wrap", "--config", "mail.yaml", "--name", "mail")
	rig.Contains(t, "the read", rig.JSON(h.call("inbox", `{}`).Content), "No mail.")
	rig.Contains(t, "the write", rig.JSON(h.call("send_mail", `{"to": "ann"}`).Meta), "awaiting_approval")
	rig.Equal(t, "the mails sent without approval", mail.Calls("send_mail"), 0)
}

func writeThroughWrap(r *rig.Rig, files host) {
	r.T.Helper()
	note := filepath.Join(r.Dir, "note.txt")
	result := files.call("write_file", rig.JSON(object{"path": note, "content": "Hello"}))
	r.Expect(rig.Decode[wire.Verdict](r.T, []byte(rig.JSON(result.Meta["writeproof/verdict"]))), "confirmed/written content=match")
	rig.Equal(r.T, "the file", r.ReadFile(note), "Hello")
}

func TestKeyedToolsGuide(t *testing.T) {
	t.Parallel()
	r := folderWithNPX(t)
	g := r.Guide("docs/mcp.md", "/home/me", r.Dir)
	g.Run()
	h := startHost(t, g, "memory")
	const tea = `{"key": "tea", "body": {"entities": [{"name": "tea", "entityType": "drink", "observations": []}]}}`
	rig.Contains(t, "the result", rig.JSON(h.call("memory_create_entities", tea).Content), "confirmed (written): The write was read back, and matched. Nothing more is needed.")
	h.call("memory_delete_entities", `{"key": "no-tea", "body": {"entityNames": ["tea"]}}`)
	printed := g.Run()
	rig.Contains(t, "what waits", printed, "no-tea")
	rig.Contains(t, "the link", printed, "http://127.0.0.1:")
	rig.Contains(t, "the server's file", r.ReadFile("memory.jsonl"), `"name":"tea"`)
}

func TestFrameworksGuide(t *testing.T) {
	t.Parallel()
	r := folderWithNPX(t)
	frameworks := filepath.Join(rig.Root(), "test", "services", "frameworks")
	r.Check(os.Mkdir(filepath.Join(r.Dir, "app"), 0o700))
	r.Check(os.Symlink(installed(t, filepath.Join(frameworks, "node_modules")), filepath.Join(r.Dir, "app", "node_modules")))
	g := r.Guide("docs/frameworks.md")
	for _, framework := range []string{"agents", "ai"} {
		file := filepath.Join(r.Dir, framework+".txt")
		r.WriteFile("app/agent.mjs", g.Next("js"))
		said := g.Shell("FILE=" + file + " node --import " + filepath.Join(frameworks, "scripted-"+framework+".js") + " app/agent.mjs")
		rig.Contains(t, "what the model was told", said, "Successfully wrote to "+file)
		rig.Equal(t, "the file", r.ReadFile(file), "Buy milk.")
	}
	rig.Equal(t, "the confirmed tasks", strings.Count(g.Run(), "confirmed"), 2)
}
