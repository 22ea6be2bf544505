//go:build services

// Package services tests the shipped profiles, and MCP targets, against real servers that the tests
// start on loopback. Install the servers with .ci/install-services and .ci/examples, then run
//
//	go test -tags services ./test/services/...
//
// Functions such as startGitea give a server that is gone when the test ends.
package services

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/writeproof/writeproof/test/rig"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == relayArgument {
		relay(os.Args[2])
		return
	}
	if len(os.Args) > 3 && os.Args[1] == faultyArgument {
		faultyRelay(os.Args[2], os.Args[3:])
		return
	}
	rig.MainAtMost(m, parallel)
}

// parallel is low because real servers have to answer within a profile's timeout. With all the tests
// at once on two cores, a program can take over ten times as long as it does alone.
const parallel = 12

// startLimit is long because several servers start at once, on what may be two cores.
const startLimit = 2 * time.Minute

// service is a running server, as one account sees it.
type service struct {
	// profile names the shipped profile, and its target.
	profile string
	// url is the server's root, and urlVariable is where the profile takes it from.
	url, urlVariable string
	// settings holds the profile's other variables, as NAME=value.
	settings []string
	// Without a user, the password is a bearer token.
	user, password string
}

// env gives the profile's variables, for a worker that reaches the server at url.
func (s service) env(url string) []string {
	return append([]string{s.urlVariable + "=" + url}, s.settings...)
}

// direct keeps no connections, so that a server's closing one cannot fail a request.
var direct = &http.Transport{DisableKeepAlives: true}

// call makes a request straight to the server and gives its status. It decodes a 2xx answer into
// answer. Either of body and answer may be nil.
func (s service) call(t testing.TB, method, path string, body, answer any) int {
	t.Helper()
	var sent io.Reader
	if body != nil {
		sent = bytes.NewReader([]byte(rig.JSON(body)))
	}
	request, err := http.NewRequestWithContext(t.Context(), method, s.url+path, sent)
	rig.Check(t, err)
	if request.SetBasicAuth(s.user, s.password); s.user == "" {
		request.Header.Set("Authorization", "Bearer "+s.password)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Transport: direct, Timeout: rig.Patience}).Do(request)
	rig.Check(t, err)
	defer response.Body.Close()
	if answer != nil && response.StatusCode/100 == 2 {
		rig.Check(t, json.NewDecoder(response.Body).Decode(answer))
	}
	return response.StatusCode
}

// must is call for a request that has to succeed.
func (s service) must(t testing.TB, method, path string, body, answer any) {
	t.Helper()
	if status := s.call(t, method, path, body, answer); status/100 != 2 {
		t.Fatalf("%s %s: status %d", method, path, status)
	}
}

// installed gives the path of something that .ci/install-services puts in place. A relative path
// is under its folder for conda-forge's programs.
func installed(t testing.TB, path string) string {
	t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(cmp.Or(os.Getenv("WRITEPROOF_SERVICES"), "/opt/writeproof-services"), path)
	}
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v. Run .ci/install-services as root, and .ci/examples.", err)
	}
	return path
}

// home is a server's folder, and how its programs are run there.
type home struct {
	t   testing.TB
	dir string
	env []string
	// account is nil for the user who runs the tests.
	account *syscall.Credential
}

// newHome does not use t.TempDir, which is closed to other users and too long for a socket's path.
func newHome(t testing.TB) *home {
	t.Helper()
	dir, err := os.MkdirTemp("", "writeproof-service-")
	rig.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) }) // A child that is still dying may add a file.
	return &home{t: t, dir: dir, env: []string{"HOME=" + dir, "TMPDIR=" + dir, "PATH=/usr/bin:/bin", "LANG=C.UTF-8"}}
}

func (h *home) path(name string) string { return filepath.Join(h.dir, name) }

func (h *home) write(name, format string, args ...any) string {
	h.t.Helper()
	path := h.path(name)
	rig.Check(h.t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Check(h.t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	if h.account != nil {
		rig.Check(h.t, os.Chown(path, int(h.account.Uid), int(h.account.Gid)))
	}
	return path
}

func (h *home) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = h.dir, h.env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL, Credential: h.account}
	return cmd
}

// run runs a program to its end, and gives its standard output.
func (h *home) run(program string, args ...string) []byte {
	h.t.Helper()
	var stderr bytes.Buffer
	cmd := h.command(program, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		h.t.Fatalf("%s: %v\n%s%s", cmd, err, output, &stderr)
	}
	return output
}

// serve starts a server and waits until it is ready. Its process group ends with the test, or by kill.
func (h *home) serve(ready func() bool, program string, args ...string) (kill func()) {
	h.t.Helper()
	log, err := os.Create(h.path(filepath.Base(program) + ".out"))
	rig.Check(h.t, err)
	defer log.Close()
	cmd := h.command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	rig.Check(h.t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // It is meant to be killed.
	}()
	kill = sync.OnceFunc(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // It fails only if the group is gone already.
		<-exited
	})
	h.t.Cleanup(kill)
	for limit := time.After(startLimit); !ready(); {
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-exited:
		case <-limit:
		}
		output, _ := os.ReadFile(log.Name())
		h.t.Fatalf("%s did not start:\n%s", cmd, output)
	}
	return kill
}

// answers is the condition that a URL gives 200.
func answers(url string) func() bool {
	return func() bool {
		response, err := (&http.Client{Transport: direct, Timeout: rig.Patience}).Get(url)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	}
}

// object is JSON that a test sends.
type object = map[string]any
