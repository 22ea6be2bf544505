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

// followers run the README and the guides from their own text. Each has to take every block of its page.
var followers = map[string]func(t *testing.T, page string, repo repository){
	"README.md":            followReadme,
	"docs/add-a-target.md": followAddATarget,
	"docs/backup.md":       followBackup,
	"docs/deploy.md":       followDeploy,
	"docs/frameworks.md":   followFrameworks,
	"docs/mcp.md":          followKeyedTools,
	"docs/proxy.md":        followProxy,
	"docs/users.md":        followUsers,
	"docs/wrap.md":         followWrap,
	// These are reference pages that begin with an example.
	"docs/http.md":    followHTTP,
	"docs/intents.md": followIntents,
}

func TestGuides(t *testing.T) {
	t.Parallel()
	for _, page := range listedGuides(t) {
		if followers[page] == nil {
			t.Errorf("the README lists %s as a guide, and no test follows it", page)
		}
	}
	g := startGitea(t)
	for page, follow := range followers {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			checkCommandsInProse(t, page)
			follow(t, page, g.newRepository(t))
		})
	}
}

// listedGuides are the pages that the README's section "Guides" links to.
func listedGuides(t *testing.T) []string {
	t.Helper()
	_, rest, _ := strings.Cut(projectFile("README.md"), "\n## Guides\n")
	section, _, _ := strings.Cut(rest, "\n## ")
	var pages []string
	for _, link := range regexp.MustCompile(`\]\(([^)#]+)`).FindAllStringSubmatch(section, -1) {
		pages = append(pages, link[1])
	}
	if len(pages) == 0 {
		t.Fatal("the README lists no guides")
	}
	return pages
}

func projectFile(name string) string {
	return string(rig.Must(os.ReadFile(filepath.Join(rig.Root(), name))))
}

// commandInProse matches the likes of `worker review list --json`, as the command and the rest.
var commandInProse = regexp.MustCompile("`worker((?: [a-z]+)+)([^`]*)`")

// checkCommandsInProse has the binary parse each command that a sentence of the page names.
func checkCommandsInProse(t *testing.T, page string) {
	t.Helper()
	r := rig.NewFolder(t)
	for _, match := range commandInProse.FindAllStringSubmatch(projectFile(page), -1) {
		command, rest := match[1], match[2]
		// An unknown flag is an error even beside --help. An unknown subcommand gets its parent's usage.
		r.ExpectExit(0, "Usage:\n  worker"+command+" ", strings.Fields(command+" --help"+rest)...)
	}
}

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

// ownGitea puts an address and a token in place of those that the pages export.
func ownGitea(url string, repo repository) []string {
	token := "GITEA_TOKEN=" + repo.password
	return append(ownRepository(repo), "https://gitea.example.com", url, "GITEA_TOKEN=…", token, "GITEA_TOKEN=...", token)
}

// ownRepository puts a repository in place of the pages' me/demo.
func ownRepository(repo repository) []string {
	return []string{`"me"`, `"` + giteaOwner + `"`, `"demo"`, `"` + repo.name + `"`, "/me/demo", "/" + giteaOwner + "/" + repo.name}
}

// followProxy loses Gitea's answers.
func followProxy(t *testing.T, page string, repo repository) {
	r, network := rig.NewFolder(t), startProxy(t, repo.url, once(lostAnswer))
	network.spareReads()
	r.Check(os.Symlink(filepath.Join(sdkFolder(t), "node_modules"), filepath.Join(r.Dir, "node_modules")))
	g := r.Guide(page, append(ownGitea(network.url, repo), "127.0.0.1:8431", rig.FreeAddress(t))...)
	exportAgentToken(g, g.Run())
	for i, example := range []struct{ language, interpreter string }{{"ts", "node --input-type=module"}, {"python", "python3"}, {"sh", "sh -e"}} {
		r.WriteFile("example", g.Next(example.language))
		rig.Contains(t, "what the example in "+example.language+" prints", g.Shell(example.interpreter+" < example"), "confirmed")
		rig.Equal(t, "the issues after the example in "+example.language, len(repo.issues(t)), i+1)
	}
}

// exportAgentToken takes the token from what "worker init --proxy" has printed.
func exportAgentToken(g *rig.Guide, printed string) {
	g.Export("AGENT_TOKEN=" + regexp.MustCompile(`API key +(\S+)`).FindStringSubmatch(printed)[1])
}

func followAddATarget(t *testing.T, page string, repo repository) {
	r := rig.NewFolder(t)
	g := r.Guide(page, append(ownRepository(repo), "https://git.example.com", repo.url, "TRACKER_TOKEN=…", "TRACKER_TOKEN="+repo.password)...)
	rig.Contains(t, "what init prints", g.Run(), "Drafted 3 operations")
	r.WriteFile("writeproof.yaml", g.Next("yaml"))
	rig.Contains(t, "the request", g.Run(), "POST "+repo.url+repo.api("/issues"))
	g.ExpectShown(g.Run())
	rig.Equal(t, "the issues that the probe has left", len(repo.issues(t)), 0)
}

func followBackup(t *testing.T, page string, repo repository) {
	r := rig.NewFolder(t).WithEnv(repo.env(repo.url)...)
	g := r.Guide(page)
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

func followHTTP(t *testing.T, page string, repo repository) {
	r := rig.NewFolder(t).WithEnv(append(repo.env(repo.url), "WRITER_TOKEN=writer-token")...)
	g := r.Guide(page, ownRepository(repo)...)
	r.WriteFile("writeproof.yaml", shipped(t, "gitea")+g.Next("yaml"))
	g.StartWorker()
	answer := g.Shell(strings.Replace(g.Next("sh"), "http://127.0.0.1:8422", g.Worker.URL, 1))
	rig.Contains(t, "the answer", answer, `"status":"confirmed"`)
	rig.Equal(t, "the issues", len(repo.issues(t)), 1)
}

func followIntents(t *testing.T, page string, repo repository) {
	// .ci/examples installs it.
	nats := installed(t, filepath.Join(rig.Must(os.UserCacheDir()), "writeproof-ci", "examples", "go", "nats"))
	r := rig.NewFolder(t).WithEnv(repo.env(repo.url)...)
	g := r.Guide(page, append(ownRepository(repo), "nats request", nats+" request")...)
	r.MustRun("init", "--profile", "gitea")
	g.StartWorker()
	rig.Contains(t, "the answer", g.Run(), `"status":"confirmed"`)
	rig.Equal(t, "the issues", len(repo.issues(t)), 1)
}

func followUsers(t *testing.T, page string, repo repository) {
	r := rig.NewFolder(t).WithEnv(repo.env(repo.url)...)
	g := r.Guide(page, ownRepository(repo)...)
	r.WriteFile("writeproof.yaml", g.Next("yaml"))
	g.Run()
	rig.Contains(t, "what submit prints", g.Run(), "confirmed / written")
	rig.Equal(t, "the issues", len(repo.issues(t)), 1)
	rig.Contains(t, "the export", r.MustRun("export"), `"user":"ann"`)
	g.Run()
	rig.Equal(t, "the export names the erased user", strings.Contains(r.MustRun("export"), `"ann"`), false)
}

func followWrap(t *testing.T, page string, _ repository) {
	r, mail := folderWithNPX(t), rig.NewToolServer(t, "mail")
	mail.Add("send_mail to*", nil, func(map[string]any) any { return "Sent." })
	mail.Add("inbox", nil, func(map[string]any) any { return "No mail." })
	g := r.Guide(page, "/home/me", r.Dir, "command: [mail-server]", "url: "+mail.URL)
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

func followKeyedTools(t *testing.T, page string, _ repository) {
	r := folderWithNPX(t)
	g := r.Guide(page, "/home/me", r.Dir)
	g.Run()
	h := startHost(t, g, "memory")
	const tea = `{"key": "tea", "body": {"entities": [{"name": "tea", "entityType": "drink", "observations": []}]}}`
	g.ExpectShown(rig.JSON(h.call("memory_create_entities", tea).Content))
	h.call("memory_delete_entities", `{"key": "no-tea", "body": {"entityNames": ["tea"]}}`)
	printed := g.Run()
	rig.Contains(t, "what waits", printed, "no-tea")
	rig.Contains(t, "the link", printed, "http://127.0.0.1:")
	rig.Contains(t, "the server's file", r.ReadFile("memory.jsonl"), `"name":"tea"`)
}

func followFrameworks(t *testing.T, page string, _ repository) {
	r := folderWithNPX(t)
	frameworks := filepath.Join(rig.Root(), "test", "services", "frameworks")
	r.Check(os.Mkdir(filepath.Join(r.Dir, "app"), 0o700))
	r.Check(os.Symlink(installed(t, filepath.Join(frameworks, "node_modules")), filepath.Join(r.Dir, "app", "node_modules")))
	g := r.Guide(page)
	for _, framework := range []string{"agents", "ai"} {
		file := filepath.Join(r.Dir, framework+".txt")
		r.WriteFile("app/agent.mjs", g.Next("js"))
		said := g.Shell("FILE=" + file + " node --import " + filepath.Join(frameworks, "scripted-"+framework+".js") + " app/agent.mjs")
		rig.Contains(t, "what the model was told", said, "Successfully wrote to "+file)
		rig.Equal(t, "the file", r.ReadFile(file), "Buy milk.")
	}
	rig.Equal(t, "the confirmed tasks", strings.Count(g.Run(), "confirmed"), 2)
}
