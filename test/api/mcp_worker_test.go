package api_test

import (
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// host is a session with "worker mcp --config", which was started in a folder of its own, as hosts do.
type host struct {
	*mcpClient
	cmd *exec.Cmd
	log string
}

// newHostFixture has a configuration file, and neither a NATS server nor a worker.
func newHostFixture(t *testing.T) (f *rig.Fixture, config string) {
	f = &rig.Fixture{Rig: rig.NewFolder(t), API: rig.StartSandbox(t, sandbox.Behavior{})}
	return f, f.WriteFile("writeproof.yaml", "lease: 1s\n"+sandbox.Profile{}.YAML("blog", f.API.URL))
}

func startHost(f *rig.Fixture, config string) host {
	f.T.Helper()
	log := rig.Must(os.Create(filepath.Join(f.T.TempDir(), "log")))
	defer log.Close()
	cmd := mcpCommand(f, "--config", config)
	cmd.Stderr = log
	return host{connectMCP(f, &mcp.CommandTransport{Command: cmd}), cmd, log.Name()}
}

func TestSecondHostJoinsTheFirstAndTakesOver(t *testing.T) {
	t.Parallel()
	f, config := newHostFixture(t)
	first, second, third := startHost(f, config), startHost(f, config), startHost(f, config)
	rig.Check(t, second.cmd.Process.Signal(syscall.SIGHUP)) // it has no worker to reload, and goes on
	f.Expect(second.call("blog_create_post", hello).verdict(), "confirmed/written repeat=false")
	f.Expect(first.call("blog_create_post", hello).verdict(), "confirmed/written repeat=true")

	// The holder is killed while the target has a write in hand.
	const cut = `{"key": "cut", "body": {"title": "Cut off"}}`
	gate := holdWrite(f)
	go func() { _, _ = first.try(t.Context(), "blog_create_post", cut) }()
	gate.Await(1)
	rig.Check(t, first.cmd.Process.Kill())
	gate.Open()
	for _, h := range []host{second, third} {
		f.Until("the cut write to go to a person", func() bool {
			r := h.call("blog_create_post", cut)
			return !r.IsError && rig.State(r.verdict()) == "needs_review/outcome_unknown"
		})
	}
	f.Expect(third.call("blog_create_post", hello).verdict(), "confirmed/written repeat=true")

	// A host that leaves ends its process, whether or not that holds the folder.
	rig.Check(t, second.Close())
	rig.Check(t, third.Close())
	f.Expect(startHost(f, config).call("blog_create_post", hello).verdict(), "confirmed/written repeat=true")
	f.ExpectWrites(2)
}

func TestHostJoinsOnlyTheServerOfItsOwnFolder(t *testing.T) {
	t.Parallel()
	f, config := newHostFixture(t)
	worker := f.Start(rig.Setup{Config: []string{f.ReadFile(config)}, Args: []string{"--nats-port", "0"}})
	h := startHost(f, config)
	f.Expect(h.call("blog_create_post", hello).verdict(), "confirmed/written repeat=false")
	f.Until("the log to name the holder", func() bool { return strings.Contains(f.ReadFile(h.log), "another process holds the data folder") })
	rig.Check(t, h.Close())
	worker.Kill()

	// Another system now has the address that the folder names.
	other := startAPI(t)
	f.WriteFile("writeproof-data/nats-url", other.URL)
	f.Expect(startHost(f, config).call("blog_create_post", hello).verdict(), "confirmed/written repeat=true")
	f.ExpectWrites(1)
	other.ExpectWrites(0)
}

func TestLinkInAResultDoesNotLetTheModelDecide(t *testing.T) {
	t.Parallel()
	f, config := newHostFixture(t)
	h := startHost(f, config)
	held := h.call("blog_create_post", `{"key": "k", "body": {"title": "Hello"}, "approval": true}`)
	link := regexp.MustCompile(`http://127\.0\.0\.1:\d+/tasks/\S+`).FindString(held.sentence())
	f.Until("the link that signs in", func() bool { return strings.Contains(f.ReadFile(h.log), "sign in to the console") })
	signIn := regexp.MustCompile(`/sign-in\?token=([\w-]+)`).FindStringSubmatch(f.ReadFile(h.log))
	if !strings.HasSuffix(link, "/tasks/"+held.verdict().Task) || signIn == nil || strings.Contains(rig.JSON(held), signIn[1]) {
		t.Fatalf("the result is %s, and the log %s", rig.JSON(held), f.ReadFile(h.log))
	}
	browser := http.Client{Jar: rig.Must(cookiejar.New(nil))}
	status := func(address string) int {
		response, err := browser.Get(address)
		rig.Check(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	rig.Equal(t, "the link alone", status(link), http.StatusUnauthorized)
	console, _, _ := strings.Cut(link, "/tasks/")
	rig.Equal(t, "the sign-in link", status(console+signIn[0]), http.StatusOK)
	rig.Equal(t, "the link for the person who has signed in", status(link), http.StatusOK)
	f.ExpectWrites(0)

	f.MustRun("review", "approve", held.verdict().Task)
	f.Until("the write", func() bool { return h.call("write_status", `{"key": "k"}`).verdict().Final })
	f.ExpectWrites(1)
}
