//go:build release

package fleet

import (
	"bytes"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// imageUser is the Dockerfile's USER.
const imageUser = 65532

// No container engine is needed: a root folder that holds nothing but the binary, its configuration and
// its volume asks at least as much of the binary as the image does. Changing the root takes root's rights.
func TestDeployedCommandsRunInAnEmptyRoot(t *testing.T) {
	t.Parallel()
	find := func(file, pattern string) string {
		text := rig.Must(os.ReadFile(filepath.Join(rig.Root(), "deploy", file)))
		return string(regexp.MustCompile(`(?m)^` + pattern + `$`).FindSubmatch(text)[1])
	}
	words := func(instruction string) []string {
		return rig.Decode[[]string](t, []byte(find("Dockerfile", instruction+` (.*)`)))
	}
	binary := filepath.Join(t.TempDir(), "worker")
	build := exec.CommandContext(t.Context(), "sh", "-ec", strings.Replace(find("Dockerfile", `RUN (.*go build.*)`), "/out/worker", binary, 1))
	build.Dir = rig.Root()
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	for name, d := range map[string]deployment{
		"Dockerfile": {
			command: append(words("ENTRYPOINT"), words("CMD")...),
			volume:  find("Dockerfile", `VOLUME (.*)`),
			workDir: find("Dockerfile", `WORKDIR (/data.*)`),
		},
		"writeproof.service": {
			command: strings.Fields(find("writeproof.service", `ExecStart=(.*)`)),
			volume:  "/var/lib/" + find("writeproof.service", `StateDirectory=(.*)`),
			workDir: "/",
			finding: []string{"--data", "/var/lib/writeproof"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d.Rig = rig.NewFolder(t)
			api := rig.StartSandbox(t, sandbox.Behavior{})
			d.install(binary, sandbox.Profile{}.YAML("blog", api.URL))
			for range 2 {
				d.runAndSubmit(post("once"))
			}
			rig.Equal(t, "the posts", len(api.Resources(sandbox.Posts)), 1)
		})
	}
}

// deployment runs a worker with the rig's folder as its root, where it can write only to the volume.
type deployment struct {
	*rig.Rig
	command         []string
	volume, workDir string
	// finding has the flags with which other commands find the worker.
	finding []string
}

func (d deployment) install(binary, config string) {
	d.Check(os.Chmod(d.Dir, 0o755))
	for _, folder := range []string{filepath.Dir(d.command[0]), "/etc/writeproof", d.volume} {
		d.Check(os.MkdirAll(d.Dir+folder, 0o755))
	}
	d.Check(os.Link(binary, d.Dir+d.command[0]))
	d.Check(os.WriteFile(d.Dir+"/etc/writeproof/writeproof.yaml", []byte(config), 0o644))
	d.Check(os.Chown(d.Dir+d.volume, imageUser, imageUser))
}

// prepare returns a command of the binary, and all that it will print.
func (d deployment) prepare(args ...string) (*exec.Cmd, *bytes.Buffer) {
	var output bytes.Buffer
	cmd := exec.CommandContext(d.T.Context(), d.command[0], args...)
	cmd.Dir, cmd.Env = d.workDir, []string{}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = &bytes.Buffer{}, &output, &output
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: d.Dir, Credential: &syscall.Credential{Uid: imageUser, Gid: imageUser}, Pdeathsig: syscall.SIGKILL}
	return cmd, &output
}

func (d deployment) runAndSubmit(intent string) {
	// The last --listen wins, and keeps the test on loopback.
	address := rig.FreeAddress(d.T)
	worker, log := d.prepare(append(d.command[1:], "--listen", address, "--nats-port", "0")...)
	d.Check(worker.Start())
	defer func() {
		d.Check(worker.Process.Signal(syscall.SIGTERM))
		if err := worker.Wait(); err != nil || d.T.Failed() {
			d.T.Errorf("the worker ended with %v:\n%s", err, log)
		}
	}()
	d.Until("the worker to be ready", func() bool {
		response, err := http.Get("http://" + address + "/readyz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
	d.Get("http://" + address + "/healthz")

	submit, output := d.prepare(append([]string{"submit", "-", "--agent", "writer", "--target", "blog", "--wait"}, d.finding...)...)
	submit.Stdin = strings.NewReader(intent)
	if err := submit.Run(); err != nil {
		d.T.Fatalf("submit: %v\n%s", err, output)
	}
}
