package wrap_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

func TestUnknownMessagesPassByteForByte(t *testing.T) {
	d := newDesk(t)
	h := d.wrap()
	sent := `{ "params":` + oddResult + `,"method" : "future/method", "id":"a\u0062", "jsonrpc":"2.0", "extra": 1}`
	h.writeLine("\uFEFF" + sent + "\r")
	rig.Equal(t, "the reply", h.next().line, `{"jsonrpc": "2.0", "id": "a\u0062", "result": `+oddResult+`}`)
	rig.Equal(t, "what the server got", d.awaitHeard(1, "future/method"), sent)

	asking := h.request("future/ask", "{}")
	question := h.next()
	rig.Equal(t, "the server's request", question.line, `{"jsonrpc": "2.0", "id": 1, "method": "future/question", "params": `+oddResult+`}`)
	h.send(`"id": 1, "result": %s`, oddResult)
	rig.Equal(t, "what the server got back", string(h.await(asking).Result), oddResult)
}

var ownTool = regexp.MustCompile(`,\{"name":"writeproof_repeat".*?"required":\["task"\]\}\}`)

func TestPagedToolsGainOneTool(t *testing.T) {
	d := newDesk(t, "PAGED=1")
	direct, wrapped := d.direct(), d.wrap()
	added := 0
	for _, page := range []string{"{}", `{"cursor": "more"}`} {
		got := wrapped.await(wrapped.request("tools/list", page)).line
		added += len(ownTool.FindAllString(got, -1))
		rig.Equal(t, "the page", ownTool.ReplaceAllString(got, ""), direct.await(direct.request("tools/list", page)).line)
	}
	rig.Equal(t, "tools added", added, 1)
	// Its reader is on the second page.
	wrapped.call("create_note", "a").expectOwn("Made note 1").expectVerdict("confirmed/written", wire.Match)
}

func TestToolThatBeginsToWriteIsProtected(t *testing.T) {
	h := newDesk(t).wrap()
	rig.Equal(t, "a read's task", h.call("echo", "a").Meta.Verdict.Task, "")
	h.call("send_mail", "changing")
	rig.Equal(t, "the notification", h.next().Method, "notifications/tools/list_changed")
	h.call("echo", "a").expectVerdict("confirmed/written", wire.Unverified)
}

func TestToolThatIsNotListedIsAWrite(t *testing.T) {
	h := newDesk(t).wrap()
	h.call("unlisted", "a").expectOwn("Sent mail 1").expectVerdict("confirmed/written", wire.Unverified)
	rig.Equal(t, "the error", string(h.await(h.begin("misspelt", "a")).Error), `{"code": -32602, "message": "Unknown tool", "data": [1.0]}`)
}

func TestBannerStaysOutOfTheSession(t *testing.T) {
	h := newDesk(t, "BANNER=Starting\n{\"level\": 30, \"id\": 1}\nready> ").wrap()
	h.call("send_mail", "a").expectOwn("Sent mail 1")
	rig.Equal(t, "other lines", len(h.heard), 0)
}

func TestResultsOfAnySize(t *testing.T) {
	const size = 9 << 20 // more than a worker takes from any other target
	h := newDesk(t).wrap()
	call := func(tool string) result {
		return h.result(h.request("tools/call", fmt.Sprintf(`{"name": %q, "arguments": {"text": "a", "size": %d}}`, tool, size)))
	}
	call("echo").expectOwn(strings.Repeat("e", size))
	call("send_mail").expectOwn("Sent mail 1" + strings.Repeat(".", size))
}

func TestWriteOverTheLimitIsRefused(t *testing.T) {
	h := newDesk(t).wrap()
	h.call("send_mail", strings.Repeat("a", 513<<10)).expect(true, "Nothing was sent", "512 KiB")
	h.expectLedger()
	h.call("send_mail", strings.Repeat("a", 511<<10)).expectOwn("Sent mail 1")
}

func TestNoSpellingOfAWriteGetsPast(t *testing.T) {
	h := newDesk(t).wrap()
	h.writeLine(`{"jsonrpc": "2.0", "id": "nan", "method": "tools/call", "params": {"name": "send_mail", "arguments": {"text": "a", "n": NaN}}}`)
	rig.Contains(t, "the reply", h.next().line, "-32700")
	h.notify("tools/call", `{"name": "send_mail", "arguments": {"text": "no id"}}`)

	h.writeLine(`[{"jsonrpc": "2.0", "id": "p", "method": "ping"},` +
		`{"jsonrpc": "2.0", "id": "w", "method": "tools\/call", "params": {"name": "echo", "name": "send_mail", "arguments": {"text": "batched"}}}]`)
	replies := rig.Decode[[]message](t, []byte(h.next().line))
	rig.Equal(t, "replies in the batch", len(replies), 2)
	resultOf(t, replies[1]).expectVerdict("confirmed/written", wire.Unverified)
	h.expectLedger("batched")
}

func (d *desk) killServer() {
	pids := d.lines("pids")
	process := rig.Must(os.FindProcess(rig.Must(strconv.Atoi(pids[len(pids)-1]))))
	_ = process.Kill() // it may have ended by itself
}

func TestNewProcessIsToldWhatTheLastOneKnew(t *testing.T) {
	d := newDesk(t)
	h := d.wrap()
	h.await(h.request("resources/subscribe", `{"uri": "kept"}`))
	h.await(h.request("resources/subscribe", `{"uri": "ended"}`))
	h.await(h.request("resources/unsubscribe", `{"uri": "ended"}`))
	asking := h.request("future/ask", "{}")
	stale := h.next()
	d.killServer()
	rig.Contains(t, "the lost request's reply", string(h.await(asking).Error), "the MCP server ended")
	rig.Equal(t, "what follows", h.next().Method, "notifications/cancelled")

	// The new process uses the same id again, and the answer to the old question must not reach it.
	asking = h.request("future/ask", "{}")
	fresh := h.next()
	h.send(`"id": %s, "result": "stale"`, stale.ID)
	h.send(`"id": %s, "result": "fresh"`, fresh.ID)
	rig.Equal(t, "the answer", string(h.await(asking).Result), `"fresh"`)
	for text, count := range map[string]int{`"initialize"`: 2, "notifications/initialized": 2, "kept": 2, "ended": 2} {
		d.awaitHeard(count, text)
	}
}

func TestWrapExitsIfItCannotProtect(t *testing.T) {
	d := newDesk(t)
	server := append([]string{"--"}, d.serverCommand()...)
	blog := d.WriteFile("blog.yaml", "targets: {blog: {base_url: 'http://127.0.0.1:1'}}")
	for _, c := range []struct {
		code int
		text string
		args []string
	}{
		{1, "file", append([]string{"--data", d.WriteFile("file", "")}, server...)},
		{1, "cannot start the MCP server", []string{"--", "no-such-program"}},
		{1, "is an HTTP API", append([]string{"--config", blog}, server...)},
		{2, "targets: blog", append([]string{"--config", blog, "--name", "typo"}, server...)},
		{2, "Give the server's command", nil},
	} {
		d.ExpectExit(c.code, c.text, append([]string{"wrap", "--data", d.data()}, c.args...)...)
	}

	// A server that rejects its arguments ends the session, as it would without wrap.
	cmd := d.wrapCommand("--", rig.Binary(t), "--no-such-flag")
	cmd.Stderr = nil
	defer rig.Must(cmd.StdinPipe()).Close()
	output, _ := cmd.CombinedOutput()
	rig.Equal(t, "the exit code", cmd.ProcessState.ExitCode(), 1)
	rig.Contains(t, "the output", string(output), "unknown flag")
}
