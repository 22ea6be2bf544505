package wrap_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// patience bounds each wait for a reply.
const patience = time.Minute

// desk is one user's machine: a store, and the server's files.
type desk struct {
	*rig.Rig
	folder
	// env is added to the environment of wrap, and so of the server.
	env []string
	// capabilities are those of each host.
	capabilities string
}

func newDesk(t testing.TB, env ...string) *desk {
	if parallel, ok := t.(*testing.T); ok {
		parallel.Parallel()
	}
	r := rig.NewFolder(t)
	return &desk{Rig: r, folder: folder(r.Dir), env: env, capabilities: "{}"}
}

func (d *desk) data() string { return filepath.Join(d.Dir, "data") }

func (d *desk) serverCommand() []string {
	return []string{rig.Must(os.Executable()), serverArgument, d.Dir}
}

func (d *desk) wrapCommand(args ...string) *exec.Cmd {
	cmd := d.Command(context.Background(), append([]string{"wrap", "--data", d.data()}, args...)...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = append(cmd.Env, d.env...), d.T.Output(), time.Second
	return cmd
}

// wrap opens a session with the server behind wrap.
func (d *desk) wrap(flags ...string) *host {
	return d.open(d.wrapCommand(slices.Concat(flags, []string{"--"}, d.serverCommand())...))
}

func (d *desk) direct() *host {
	command := d.serverCommand()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = rig.Environ(d.env...)
	return d.open(cmd)
}

func (d *desk) expectLedger(want ...string) {
	d.T.Helper()
	if got := d.lines("ledger"); !slices.Equal(got, want) {
		d.T.Fatalf("the server has written %.200q, want %.200q", got, want)
	}
}

func (d *desk) awaitLedger(count int) {
	d.T.Helper()
	d.Until(fmt.Sprint(count, " writes"), func() bool { return len(d.lines("ledger")) >= count })
	rig.Equal(d.T, "writes", len(d.lines("ledger")), count)
}

// awaitHeard waits until the server has got that many lines with the text, and gives the last.
func (d *desk) awaitHeard(count int, text string) (line string) {
	d.T.Helper()
	d.UntilCount(text, count, func() (found int) {
		for _, heard := range d.lines("heard") {
			if strings.Contains(heard, text) {
				found, line = found+1, heard
			}
		}
		return found
	})
	return line
}

// awaitTask waits until a task is in a state such as "confirmed/recovered".
func (d *desk) awaitTask(id, want string) {
	d.T.Helper()
	d.Until("the task to be "+want, func() bool {
		var v wire.Verdict
		_ = json.Unmarshal([]byte(d.Run("status", id, "--json", "--data", d.data()).Stdout), &v) // it is asked again
		return rig.State(v) == want
	})
}

// host has one session.
type host struct {
	peer
	*desk
	cmd *exec.Cmd
	// heard has the lines that are no reply to a request of the host's.
	heard chan message
	gone  chan struct{}
	stop  func()
}

func (d *desk) open(cmd *exec.Cmd) *host {
	input, output := rig.Must(cmd.StdinPipe()), rig.Must(cmd.StdoutPipe())
	d.Check(cmd.Start())
	h := &host{peer: peer{out: input}, desk: d, cmd: cmd, heard: make(chan message, 1000), gone: make(chan struct{})}
	go func() {
		defer close(h.gone)
		h.listen(output, func(m message) { h.heard <- m })
	}()
	h.stop = sync.OnceFunc(func() {
		defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
		input.Close()
		<-h.gone
		_ = cmd.Wait() // the tests that care look at ProcessState
	})
	d.T.Cleanup(h.stop)
	h.await(h.request("initialize", `{"protocolVersion": "2025-11-25", "clientInfo": {"name": "test", "version": "1"}, "capabilities": `+d.capabilities+`}`))
	h.notify("notifications/initialized", "{}")
	return h
}

func (h *host) kill() {
	_ = h.cmd.Process.Kill() // it may have ended
	h.stop()
}

func (h *host) await(r request) message {
	h.T.Helper()
	return h.receive(r.reply)
}

// next waits for a line that is no reply to a request of the host's.
func (h *host) next() message {
	h.T.Helper()
	return h.receive(h.heard)
}

func (h *host) receive(from <-chan message) message {
	h.T.Helper()
	select {
	case m := <-from:
		return m
	case <-h.gone:
		h.T.Fatal("the session has ended")
	case <-time.After(patience):
		h.T.Fatal("nothing came from wrap")
	}
	return message{}
}

func (h *host) begin(tool, text string) request {
	return h.request("tools/call", fmt.Sprintf(`{"name": %q, "arguments": {"text": %s}}`, tool, rig.JSON(text)))
}

func (h *host) cancel(r request) { h.notify("notifications/cancelled", `{"requestId": `+r.id+`}`) }

func (h *host) call(tool, text string) result {
	h.T.Helper()
	return h.result(h.begin(tool, text))
}

var refusedID = regexp.MustCompile(`writeproof_repeat with (\{.*\})`)

// repeat does what a refusal says.
func (h *host) repeat(refusal result) result {
	h.T.Helper()
	named := refusedID.FindStringSubmatch(refusal.text)
	if named == nil {
		h.T.Fatalf("want a refusal: %s", refusal.line)
	}
	return h.result(h.request("tools/call", `{"name": "writeproof_repeat", "arguments": `+named[1]+`}`))
}

type result struct {
	Content           []struct{ Text string }
	StructuredContent *note
	IsError           bool
	Meta              struct {
		Verdict wire.Verdict `json:"writeproof/verdict"`
	} `json:"_meta"`

	t          testing.TB
	line, text string
}

func (h *host) result(r request) result {
	h.T.Helper()
	return resultOf(h.T, h.await(r))
}

func resultOf(t testing.TB, reply message) result {
	got := result{t: t, line: reply.line}
	_ = json.Unmarshal(reply.Result, &got) // a protocol error has none
	for _, block := range got.Content {
		got.text += block.Text + "\n"
	}
	return got
}

// expectOwn wants a success with just the server's own text.
func (r result) expectOwn(text string) result {
	r.t.Helper()
	if r.IsError || r.text != text+"\n" {
		r.t.Fatalf("want just %.100q: %.3000s", text, r.line)
	}
	return r
}

// expect wants each part in the result's texts.
func (r result) expect(isError bool, parts ...string) result {
	r.t.Helper()
	if r.IsError != isError || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(r.text, part) }) {
		r.t.Fatalf("want isError %t and %q: %.3000s", isError, parts, r.line)
	}
	return r
}

func (r result) expectVerdict(state string, content wire.Content) result {
	r.t.Helper()
	if v := r.Meta.Verdict; rig.State(v) != state || v.Content != content {
		r.t.Fatalf("want the verdict %s with content %s: %.3000s", state, content, r.line)
	}
	return r
}
