package fleet

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// startAsTyped runs "worker run" as a new user would, with no configuration from the rig, and
// returns what the worker says once it is ready.
func startAsTyped(r *rig.Rig, args ...string) (*rig.Worker, rig.LogLine) {
	r.T.Helper()
	w := r.Launch(rig.Setup{Args: append([]string{"--listen", "127.0.0.1:0"}, args...)})
	return w, w.AwaitLog("ready")
}

func TestInitAndRunWorkInAnEmptyFolderAndKeepTheirTasks(t *testing.T) {
	t.Parallel()
	r := rig.NewFolder(t)
	r.ExpectExit(1, "worker init", "run", "--nats-port", "0")
	r.ExpectExit(0, "writeproof.yaml", "init")
	w, first := startAsTyped(r, "--nats-port", "0")
	r.Get("http://" + first.Listen + "/readyz")

	// An intent that waits for approval makes no request to the starter's address.
	r.WriteFile("intent.json", `{"key": "k", "operation": "create_post", "body": {"slug": "s"}, "approval": true}`)
	r.ExpectExit(4, "awaiting_approval", "submit", "intent.json", "--agent", "writer", "--target", "blog", "--wait")
	r.ExpectExit(1, "in use", "run", "--nats-port", "0", "--listen", "127.0.0.1:0")
	r.ExpectExit(1, "--listen", "run", "--nats", w.EmbeddedURL(), "--listen", first.Listen)
	w.Stop()

	r.ExpectExit(1, "no worker is running on the data folder", "tasks")
	startAsTyped(r, "--nats-port", "0")
	r.ExpectExit(0, "awaiting_approval", "status", "k", "--agent", "writer")
}

func TestOneConfigurationHasOneStoreWhereverItIsRun(t *testing.T) {
	t.Parallel()
	api := rig.StartSandbox(t, sandbox.Behavior{})
	home, elsewhere := rig.NewFolder(t), rig.NewFolder(t)
	config, intent := home.WriteFile("blog.yaml", sandbox.Profile{}.YAML("blog", api.URL)), home.WriteFile("intent.json", post("k"))
	for i, r := range []*rig.Rig{rig.NewFolder(t), elsewhere} {
		w, _ := startAsTyped(r, "--config", config, "--nats-port", "0")
		rig.Equal(t, "the log tells of a new store", strings.Contains(w.Log(), "new store"), i == 0)
		home.MustRun("submit", intent, "--agent", "writer", "--target", "blog", "--wait", "--config", config)
		home.ExpectExit(0, "1 task", "backup", "running.backup", "--force", "--data", "blog-data")
		w.Stop()
	}
	rig.Equal(t, "writes", len(api.Writes()), 1)
	elsewhere.ExpectExit(0, "1 task", "backup", "stopped.backup", "--config", config)

	// The store is where an earlier release would have left it.
	home.Check(os.Rename(filepath.Join(home.Dir, "blog-data"), filepath.Join(elsewhere.Dir, "writeproof-data")))
	for _, command := range []string{"run --nats-port 0 --listen 127.0.0.1:0", "mcp --agent writer", "repair", "tasks"} {
		elsewhere.ExpectExit(1, "--data writeproof-data", append(strings.Fields(command), "--config", config)...)
	}
}

func TestEmbeddedWorkerLetsInOnlyItsOwner(t *testing.T) {
	t.Parallel()
	r, stranger := rig.NewFolder(t), rig.NewFolder(t)
	r.MustRun("init")
	w, ready := startAsTyped(r, "--nats-port", "0", "--log-level", "debug")
	stranger.ExpectExit(1, "refused the login", "tasks", "--nats", ready.NATS)
	stranger.WithEnv("NATS_URL=" + w.EmbeddedURL()).MustRun("tasks")
	for _, name := range []string{"writeproof.yaml", "writeproof-data", "writeproof-data/nats-url", "writeproof-data/nats-token"} {
		rig.Equal(t, "what others may do with "+name, rig.Must(os.Stat(filepath.Join(r.Dir, name))).Mode().Perm()&0o077, 0)
	}
	if token := rig.Must(url.Parse(w.EmbeddedURL())).User.Username(); strings.Contains(w.Log(), token) {
		t.Errorf("the token %q is in the log", token)
	}

	link := strings.TrimSpace(r.MustRun("console"))
	for _, want := range []int{http.StatusOK, http.StatusUnauthorized} {
		browser := http.Client{Jar: rig.Must(cookiejar.New(nil))}
		response, err := browser.Get(link)
		r.Check(err)
		r.Check(response.Body.Close())
		rig.Equal(t, "the status of the link", response.StatusCode, want)
	}
}

func TestShortTokenStopsAWorkerBeforeItListensOffLoopback(t *testing.T) {
	t.Parallel()
	r := rig.NewFolder(t)
	r.WriteFile("writeproof.yaml", "access: [{name: writer, role: agent, token: short}]")
	// With no usable NATS URL, it would not get as far as listening in any case.
	r.ExpectExit(1, "at least 16 bytes", "run", "--listen", ":0", "--nats", "not a URL")
}

func TestLoginComesFromVariablesOrFlagsAndIsNeverPrinted(t *testing.T) {
	t.Parallel()
	host, guest := rig.NewFolder(t), rig.NewFolder(t)
	host.ExpectExit(0, "", "init")
	host.WriteFile("own.conf", `authorization {user: ann, password: hunter2}`)
	login := []string{"NATS_USER=ann", "NATS_PASSWORD=hunter2"}
	_, first := startAsTyped(host.WithEnv(login...), "--nats-config", "own.conf", "--nats-port", "0")
	url := first.NATS

	guest.ExpectExit(1, "refused the login", "tasks", "--nats", url)
	guest.WithEnv("NATS_PASSWORD=stale").ExpectExit(0, "No tasks", "tasks", "--nats", url, "--user", "ann", "--password", "hunter2")
	withPassword := strings.Replace(url, "//", "//ann:hunter2@", 1)
	help := guest.WithEnv(append(login, "NATS_URL="+withPassword)...).ExpectExit(0, "NATS_PASSWORD", "run", "--help")
	w, second := startAsTyped(guest, "--nats", withPassword, "--config", filepath.Join(host.Dir, "writeproof.yaml"))
	if second.NATS != url || strings.Contains(help, "hunter2") {
		t.Errorf("the log names %s, and the help says:\n%s", second.NATS, help)
	}
	rig.Contains(t, "the log", w.Log(), "sync_interval")
	w.Stop()
	if left, _ := os.ReadDir(guest.Dir); len(left) > 0 {
		t.Errorf("a worker with a server of another's left %v behind", left)
	}
}

func TestSecondSignalDoesNotWaitForASendInFlight(t *testing.T) {
	t.Parallel()
	api := rig.StartSandbox(t, sandbox.Behavior{})
	api.Script(sandbox.Create, sandbox.Hang())
	r := rig.NewFolder(t)
	r.WriteFile("writeproof.yaml", sandbox.Profile{Timeout: 10 * rig.Patience}.YAML("blog", api.URL))
	r.WriteFile("intent.json", `{"key": "k", "operation": "create_post", "body": {"title": "t"}}`)
	w, _ := startAsTyped(r, "--nats-port", "0")
	r.ExpectExit(0, "Published 1 intent", "submit", "intent.json", "--agent", "writer", "--target", "blog")
	r.Until("the write", func() bool { return len(api.Writes()) == 1 })
	w.Signal(syscall.SIGTERM)
	w.AwaitLog("finishing")
	w.Signal(syscall.SIGTERM)
	rig.Equal(t, "the exit code", w.Wait(), 1)
}
