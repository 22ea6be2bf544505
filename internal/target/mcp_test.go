package target

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

func TestToolResultIsReadWithEveryDigit(t *testing.T) {
	t.Parallel()
	onEachTransport(t, "", act, func(f *fixture) {
		for body, want := range map[string]string{
			`{"id":9007199254740993}`:                `{"id":9007199254740993}`,
			`{"do":"text","text":"{\"id\": 1e400}"}`: `{"id":1e400}`,
			`{"do":"text","text":"saved"}`:           `"saved"`,
		} {
			if r := f.send(`"body":` + body); r.Class != task.OK || r.Result.Value != want {
				f.Errorf("%s: %+v", body, r)
			}
		}
	})
}

func TestAnyToolErrorIsUnknownUnlessTheProfileSaysOtherwise(t *testing.T) {
	t.Parallel()
	const classify = `classify: 'if $is_error and $body.sure and test("index") then "refused" else null end',`
	onEachTransport(t, classify, act, func(f *fixture) {
		for _, do := range []string{"fail", "protocol error"} {
			for sure, want := range map[string]task.Class{"false": task.Unknown, "true": task.Refused} {
				r := f.send(`"body":{"do":"` + do + `","sure":` + sure + "}")
				if r.Class != want || !r.ToolError || !strings.Contains(r.Problem.Detail, "the index is down") {
					f.Errorf("%s: %+v", do, r)
				}
			}
		}
	})
}

func TestToolLookupMergesNextIntoItsArguments(t *testing.T) {
	t.Parallel()
	const lookup = `, lookup: {tool: act, arguments: '{do: "page"}', matches: '.items[]', id: .id, next: 'if .next then {cursor: .next} else null end'}`
	onEachTransport(t, "", act+lookup, func(f *fixture) {
		if got := outcome(f.lookup()); got != "[9]" {
			f.Errorf("got %s", got)
		}
	})
}

func TestToolAndArgumentsAreCheckedBeforeACall(t *testing.T) {
	t.Parallel()
	f, server := startURL(t, mcp.StreamableHTTPOptions{}, "", act, nil)
	if err := f.bind(`"body":{"do":7}`).Prepare(t.Context()); err == nil || !strings.Contains(err.Error(), "arguments/do") {
		t.Errorf("with a number for a string: %v", err)
	}
	if r := f.send(`"body":{"do":7}`); r.Class != task.Refused {
		t.Errorf("sent all the same: %+v", r)
	}
	if _, err := f.try(`"body":"text"`); err == nil {
		t.Error("arguments that are no object were bound")
	}
	server.RemoveTools("act")
	for deadline := time.Now().Add(time.Minute); !errors.Is(f.bind("").Prepare(t.Context()), ErrUnknownTool); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a tool that was removed is still taken")
		}
	}
	if n := server.posts.Load(); n != 0 {
		t.Errorf("%d calls were made", n)
	}
}

func TestOneSendIsOneCallWhateverTheServerDoes(t *testing.T) {
	t.Parallel()
	answering := func(handle http.HandlerFunc) intercept {
		return func(_ *webServer, w http.ResponseWriter, r *http.Request, _ string) bool { handle(w, r); return true }
	}
	const json, events = "application/json", "text/event-stream"
	replying := func(status int, problem string) intercept {
		return func(_ *webServer, w http.ResponseWriter, r *http.Request, body string) bool {
			answer(status, `{"jsonrpc":"2.0",`+regexp.MustCompile(`"id":\d+`).FindString(body)+`,"error":`+problem+`}`, "Content-Type", json)(w, r)
			return true
		}
	}
	for name, c := range map[string]struct {
		fault intercept
		want  task.Class
	}{
		"response lost": {func(s *webServer, w http.ResponseWriter, r *http.Request, _ string) bool {
			s.sessions.Load().ServeHTTP(httptest.NewRecorder(), r)
			hangUp(w)
			return true
		}, task.Unknown},
		"session forgotten": {func(s *webServer, _ http.ResponseWriter, _ *http.Request, _ string) bool {
			s.forgetSessions()
			return false
		}, task.Throttled},
		"404 from a gateway that has passed the call on": {func(s *webServer, w http.ResponseWriter, r *http.Request, _ string) bool {
			s.sessions.Load().ServeHTTP(httptest.NewRecorder(), r)
			http.NotFound(w, r)
			return true
		}, task.Unknown},
		"missing capability":       {replying(400, `{"code":-32021,"message":"no","data":{"requiredCapabilities":{"elicitation":{}}}}`), task.Refused},
		"its code alone":           {replying(200, `{"code":-32021,"message":"the disk is full"}`), task.Unknown},
		"404 in reply to the call": {replying(404, `{"code":-32002,"message":"no"}`), task.Unknown},
		"stream ends early":        {answering(answer(200, ": nothing\n\n", "Content-Type", events)), task.Unknown},
		"stream is garbled":        {answering(answer(200, "data: {\n\n", "Content-Type", events)), task.Unknown},
		"body is cut":              {answering(answer(200, "{", "Content-Type", json, "Content-Length", "99")), task.Unknown},
		"not MCP":                  {answering(answer(200, "<html>")), task.Unknown},
		"redirect":                 {answering(answer(307, "", "Location", "/mcp")), task.Unknown},
		"400":                      {answering(answer(400, `{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"no"}}`, "Content-Type", json)), task.Unknown},
		"401":                      {answering(answer(401, "")), task.Unauthorized},
		"403":                      {answering(answer(403, "")), task.Unauthorized},
		"409":                      {answering(answer(409, "")), task.Unknown},
		"429":                      {answering(answer(429, "")), task.Throttled},
		"503":                      {answering(answer(503, "")), task.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, server := startURL(t, mcp.StreamableHTTPOptions{}, "", act, func(s *webServer, w http.ResponseWriter, r *http.Request, body string) bool {
				return s.posts.Load() == 1 && c.fault(s, w, r, body)
			})
			if r := f.send(""); r.Class != c.want || server.posts.Load() != 1 {
				t.Errorf("%+v after %d calls", r, server.posts.Load())
			}
			if r := f.send(""); r.Class != task.OK || server.posts.Load() != 2 {
				t.Errorf("the next send: %+v after %d calls", r, server.posts.Load())
			}
		})
	}
}

func TestToolThatAsksForInputIsNotCalledAgain(t *testing.T) {
	t.Parallel()
	f, server := startURL(t, mcp.StreamableHTTPOptions{Stateless: true}, "", act, nil)
	if r := f.send(`"body":{"do":"ask"}`); r.Class != task.Unknown || server.calls.Load() != 1 {
		t.Errorf("%+v after %d calls", r, server.calls.Load())
	}
}

func TestOneBadResponseLeavesOtherCallsAlone(t *testing.T) {
	t.Parallel()
	arrived, proceed := make(chan struct{}), make(chan struct{})
	f, _ := startURL(t, mcp.StreamableHTTPOptions{}, "", act, func(_ *webServer, w http.ResponseWriter, r *http.Request, body string) bool {
		if strings.Contains(body, "slow") {
			close(arrived)
			<-proceed
			return false
		}
		answer(401, "")(w, r)
		return true
	})
	slow := make(chan task.Response)
	go func() { slow <- f.send(`"body":{"do":"slow"}`) }()
	<-arrived
	f.send("")
	close(proceed)
	if r := <-slow; r.Class != task.OK {
		t.Errorf("%+v", r)
	}
}

func TestErrorOfAServersFrontEndIsNeverAbsence(t *testing.T) {
	t.Parallel()
	for _, status := range []int{401, 404, 410, 502} {
		f, _ := startURL(t, mcp.StreamableHTTPOptions{Stateless: true}, "", act+", read: {tool: act, absent: .note == null}",
			func(_ *webServer, w http.ResponseWriter, r *http.Request, _ string) bool {
				answer(status, "")(w, r)
				return true
			})
		if seen := f.read(""); seen.Failure == nil {
			t.Errorf("%d: %+v", status, seen)
		}
	}
}

func TestToolErrorIsAbsenceOnlyIfTheProfileLooksAtErrors(t *testing.T) {
	t.Parallel()
	for read, want := range map[string]string{
		`arguments: '{do: "structured error"}', absent: .note == null`:              "unknown",
		`arguments: '{do: "structured error"}', absent: $is_error and .code == 5`:   "[]",
		`arguments: '{do: "fail"}', absent: .note == null`:                          "unknown",
		`arguments: '{do: "fail"}', absent: 'type == "string" and test("is down")'`: "[]",
	} {
		f, _ := startURL(t, mcp.StreamableHTTPOptions{}, "", act+", read: {tool: act, "+read+"}", nil)
		if got := outcome(f.read("")); got != want {
			t.Errorf("%s: got %s", read, got)
		}
	}
}

func TestReadOutlivesAForgottenSession(t *testing.T) {
	t.Parallel()
	f, server := startURL(t, mcp.StreamableHTTPOptions{}, "", act+", read: {tool: act}", nil)
	f.read("")
	server.forgetSessions()
	if got := outcome(f.read("")); got != "[7]" {
		t.Errorf("got %s", got)
	}
}

func TestNoToolIsCalledAfterTheWindow(t *testing.T) {
	t.Parallel()
	onEachTransport(t, "", act, func(f *fixture) {
		w := f.bind(`"body":{"do":"exit"}`)
		if err := w.Prepare(f.Context()); err != nil {
			f.Fatal(err)
		}
		late := strategies.Window{StartBy: time.Now().Add(-time.Second), Deadline: time.Now().Add(time.Minute)}
		if r := w.Send(context.Background(), strategies.Known{}, late); r.Class != task.Unsent {
			f.Errorf("%+v", r)
		}
		if r := f.send(""); r.Class != task.OK {
			f.Errorf("the next send: %+v", r)
		}
	})
}

func TestCallThatOutlastsItsWindowIsUnknown(t *testing.T) {
	t.Parallel()
	f, _ := startCommand(t, "plain", "", act)
	r := task.Response{Class: task.Unsent}
	// On a busy machine a short window can pass before the call leaves.
	for d := 200 * time.Millisecond; r.Class == task.Unsent && d < time.Minute; d *= 2 {
		r = f.bind(`"body":{"do":"hang"}`).Send(t.Context(), strategies.Known{}, windowOf(d))
	}
	if r.Class != task.Unknown || !strings.Contains(r.Detail, "no answer within") || f.send("").Class != task.OK {
		t.Errorf("%+v", r)
	}
}

func TestCommandIsStartedAgainAndGetsOnlyItsOwnVariables(t *testing.T) {
	t.Parallel()
	f, log := startCommand(t, "plain", "", act)
	first := f.send(`"body":{"do":"env"}`)
	for _, name := range regexp.MustCompile(`"(\w+)=`).FindAllStringSubmatch(first.Result.Value, -1) {
		if !slices.Contains([]string{"PATH", "HOME", "API_TOKEN", "GORACE", serveVariable}, name[1]) {
			t.Errorf("the command got %s", name[1])
		}
	}
	if r := f.send(`"body":{"do":"print"}`); r.Class != task.OK || !strings.Contains(log(), "working") {
		t.Errorf("after other text on standard output: %+v\n%s", r, log())
	}
	if r := f.send(`"body":{"do":"exit"}`); r.Class != task.Unknown || !strings.Contains(r.Detail, "exit status 3") {
		t.Errorf("after an exit: %+v", r)
	}
	if again := f.send(`"body":{"do":"env"}`); again.Class != task.OK || again.ID == first.ID {
		t.Errorf("the next send: %+v", again)
	}
	if all := log() + first.Result.Value; !strings.Contains(all, "giving up on [redacted]") || !strings.Contains(all, "API_TOKEN=[redacted]") || strings.Contains(all, "sesame") {
		t.Errorf("the log and the result: %s", all)
	}
}

func TestCommandThatCannotStartNamesTheCause(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string]string{
		"hang":  "did not answer within 300ms. If it is slow to start, raise the target's timeout",
		"crash": "no such database", "missing": "not found",
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			f, _ := startCommand(t, mode, map[string]string{"hang": "timeout: 300ms,"}[mode], act)
			if mode == "missing" {
				f.load("mcp: {command: [no-such-mcp-server]},", act)
			}
			if r := f.send(""); r.Class != task.Unsent || !strings.Contains(r.Detail, want) {
				t.Errorf("%+v", r)
			}
			if _, err := ListTools(t.Context(), f.client.target); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("listing the tools: %v", err)
			}
		})
	}
}

func TestCommandsOfOldAndNewProtocolVersionsOrWithABannerWork(t *testing.T) {
	t.Parallel()
	for _, age := range []string{"old", "new", "banner"} {
		f, _ := startCommand(t, age, "", act)
		if r := f.send(""); r.Class != task.OK {
			t.Errorf("%s: %+v", age, r)
		}
		f.send(`"body":{"do":"exit"}`)
		if r := f.send(""); r.Class != task.OK {
			t.Errorf("%s, after an exit: %+v", age, r)
		}
	}
}

func TestMissingReadToolIsNotAbsence(t *testing.T) {
	t.Parallel()
	f, _ := startURL(t, mcp.StreamableHTTPOptions{}, "", act+", read: {tool: gone, absent: $is_error}", nil)
	if seen := f.read(""); seen.Failure == nil || !strings.Contains(seen.Failure.Detail, `no tool "gone"`) {
		t.Errorf("%+v", seen)
	}
}

func TestListOfToolsIsNeverCached(t *testing.T) {
	t.Parallel()
	f, server := startURL(t, mcp.StreamableHTTPOptions{Stateless: true}, "", act, nil)
	server.AddReceivingMiddleware(cacheableTools)
	f.send("")
	server.RemoveTools("act")
	f.send("") // its error has the list read again
	if err := f.bind("").Prepare(t.Context()); !errors.Is(err, ErrUnknownTool) {
		t.Errorf("got %v", err)
	}
}
