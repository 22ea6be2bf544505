package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// Setup says how to run a worker.
type Setup struct {
	// Config holds the text of each configuration file.
	Config []string
	// Env holds NAME=value pairs.
	Env []string
	// NATS is the URL that the worker connects to. Default: the rig's, or an embedded server if the rig has none.
	NATS string
	// Args are more arguments for "worker run".
	Args []string
}

// Worker is one "worker run" process. It is killed when the test ends, and a panic or a data race
// in it fails the test.
type Worker struct {
	// URL is where it listens.
	URL string

	rig    *Rig
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// starting bounds how many workers start at once, since a start takes the cores from tests whose
// requests have a timeout to meet. Only a rig's first worker queues here. A later one is part of a
// test that is under way, whose own timeouts would run out in the queue.
var starting = make(chan struct{}, 2*runtime.GOMAXPROCS(0))

// Start runs a worker and waits until it takes intents.
func (r *Rig) Start(setup Setup) *Worker {
	r.T.Helper()
	if !r.underWay.Swap(true) {
		starting <- struct{}{}
		defer func() { <-starting }()
	}
	w := r.Launch(setup)
	w.AwaitReady()
	return w
}

// Launch runs a worker in the rig's folder and does not wait for it.
func (r *Rig) Launch(setup Setup) *Worker {
	r.T.Helper()
	dir, address := r.T.TempDir(), FreeAddress(r.T)
	args := []string{"run", "--listen", address}
	if url := cmp.Or(setup.NATS, r.URL); url != "" {
		args = append(args, "--nats", url)
	} else if len(setup.Config) > 0 {
		// The configuration is in a new folder at each start, and a store beside it would be new too.
		args = append(args, "--data", "writeproof-data")
	}
	for i, text := range setup.Config {
		path := filepath.Join(dir, fmt.Sprintf("config-%d.yaml", i+1))
		r.Check(os.WriteFile(path, []byte(text), 0o600))
		args = append(args, "--config", path)
	}
	log, err := os.Create(filepath.Join(dir, "worker.log"))
	r.Check(err)
	defer log.Close()

	w := &Worker{URL: "http://" + address, rig: r, log: log.Name(), exited: make(chan struct{})}
	w.cmd = exec.Command(r.binary(), append(args, setup.Args...)...)
	w.cmd.Dir, w.cmd.Env, w.cmd.Stdout, w.cmd.Stderr = r.Dir, Environ(slices.Concat(r.env, setup.Env)...), log, log
	w.cmd.SysProcAttr = diesWithTests()
	r.Check(w.cmd.Start())
	go func() {
		defer close(w.exited)
		_ = w.cmd.Wait() // Wait reports the exit code.
	}()
	r.T.Cleanup(func() {
		w.Kill()
		if log := w.Log(); crashed(log) {
			r.T.Errorf("the worker crashed:\n%s", log)
		} else if r.T.Failed() {
			lines := strings.SplitAfter(log, "\n")
			r.T.Logf("the end of the worker's log:\n%s", strings.Join(lines[max(0, len(lines)-15):], ""))
		}
	})
	return w
}

// AwaitReady waits until the worker is ready.
func (w *Worker) AwaitReady() {
	w.rig.T.Helper()
	w.rig.Until("the worker to be ready", func() bool {
		if !w.Running() {
			w.rig.T.Fatalf("the worker exited with %d before it was ready", w.Wait())
		}
		return w.Ready()
	})
}

// Ready reports whether /readyz answers 200.
func (w *Worker) Ready() bool {
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(w.URL + "/readyz")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// Running reports whether the process has not exited yet.
func (w *Worker) Running() bool {
	select {
	case <-w.exited:
		return false
	default:
		return true
	}
}

// Kill ends the process without warning, and waits until it is gone. Any goroutine may call it.
func (w *Worker) Kill() {
	_ = w.cmd.Process.Kill() // It fails only if the process is gone already.
	<-w.exited
}

// Signal sends the process a signal.
func (w *Worker) Signal(signal os.Signal) {
	w.rig.T.Helper()
	w.rig.Check(w.cmd.Process.Signal(signal))
}

// Stop sends SIGTERM and waits for exit code 0.
func (w *Worker) Stop() {
	w.rig.T.Helper()
	w.Signal(syscall.SIGTERM)
	if code := w.Wait(); code != 0 {
		w.rig.T.Fatalf("the worker exited with %d after SIGTERM", code)
	}
}

// Wait waits for the process to exit, and returns its code.
func (w *Worker) Wait() int {
	w.rig.T.Helper()
	select {
	case <-w.exited:
	case <-time.After(Patience):
		w.rig.T.Fatal("gave up waiting for the worker to exit")
	}
	return w.cmd.ProcessState.ExitCode()
}

// Log is all that the process has printed.
func (w *Worker) Log() string {
	w.rig.T.Helper()
	log, err := os.ReadFile(w.log)
	w.rig.Check(err)
	return string(log)
}

// LogLine is some of what a line of the log says.
type LogLine struct{ Message, NATS, Data, Listen string }

// AwaitLog waits for the first line of the log whose message starts with a text. Every line up to it must be JSON.
// A field that the line lacks has its value from the latest earlier line.
func (w *Worker) AwaitLog(start string) (line LogLine) {
	w.rig.T.Helper()
	w.rig.Until("the log to say "+start, func() bool {
		running := w.Running()
		for text := range strings.Lines(w.Log()) {
			if !strings.HasSuffix(text, "\n") {
				break // It is still being written.
			}
			if w.rig.Check(json.Unmarshal([]byte(text), &line)); strings.HasPrefix(line.Message, start) {
				return true
			}
		}
		if !running {
			w.rig.T.Fatalf("the log ended without %q", start)
		}
		return false
	})
	return line
}

// EmbeddedURL waits for the worker's embedded server, and returns its URL, token included.
func (w *Worker) EmbeddedURL() string {
	w.rig.T.Helper()
	data := w.AwaitLog("embedded a NATS server").Data
	return strings.TrimSpace(w.rig.ReadFile(filepath.Join(data, "nats-url")))
}

// Ports come from below the range that the system hands out, so that no other socket of the tests
// takes one between FreeAddress and the process that it is meant for.
const firstPort, portCount = 12000, 18000

var portOffset, portsUsed = rand.Int64N(portCount), atomic.Int64{}

// FreeAddress is a loopback host:port that nothing listens on.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+(portOffset+portsUsed.Add(1))%portCount)
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
	t.Fatal("found no free port")
	return ""
}

// CPUTime is how much processor time a worker that has exited has used.
func (w *Worker) CPUTime() time.Duration {
	return w.cmd.ProcessState.UserTime() + w.cmd.ProcessState.SystemTime()
}

// PID is the worker's process id.
func (w *Worker) PID() int { return w.cmd.Process.Pid }
