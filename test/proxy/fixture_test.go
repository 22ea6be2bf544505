// Package proxy checks the HTTP proxy of the real binary, and believes the target's ledger over the worker's word.
package proxy

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	// workersKey is the credential that the profiles give the targets.
	workersKey = "sk-4f9a/Qx7Lm2Zp8Rt5Wv"
	replayed   = "Idempotent-Replayed"
	again      = "Writeproof-Allow-Duplicate"
	key        = "Idempotency-Key"
)

// posts are the operations of the sandbox.
const posts = `
	create: &create {write: {path: /posts, id: .id}, read: &read {path: "/posts/{id}", wait: 200ms}, compare: &fields {title: .title, n: .n}},
	update: {kind: update, write: {method: PATCH, path: "/posts/{id}"}, read: *read, compare: *fields},
	remove: {kind: delete, write: {path: "/posts/{id}"}, read: *read},`

// proxyCase is a target, with a proxy and an agent of its own.
type proxyCase struct {
	name string
	// target, proxy and operations are keys in YAML's flow style. Without operations, the target has those of the sandbox.
	target, proxy, operations string
	// policy is the agent's entry in "agents", in which TARGET is the target's name.
	policy string
	// serve answers for the target, under /v1. Without it, a sandbox does.
	serve    http.HandlerFunc
	behavior sandbox.Behavior
	run      func(*fixture)
}

type fixture struct {
	*rig.Rig
	*rig.Agent
	worker *rig.Worker
	api    *sandbox.API
	server *httptest.Server
	url    string
	token  string
	client *http.Client

	mu   sync.Mutex
	seen []*http.Request
}

func newFixture(r *rig.Rig, c proxyCase, name string) (f *fixture, target string) {
	f = &fixture{Rig: r, Agent: r.NewAgent(name, name), api: sandbox.New(c.behavior), token: "token-of-" + name + "-0123456789"}
	serve := c.serve
	if serve == nil {
		serve = f.api.ServeHTTP
	}
	f.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		f.seen = append(f.seen, r.Clone(context.Background()))
		f.mu.Unlock()
		http.StripPrefix("/v1", serve).ServeHTTP(w, r)
	}))
	r.T.Cleanup(f.server.Close)
	listen := rig.FreeAddress(r.T)
	f.url = "http://" + listen
	f.client = &http.Client{
		Transport:     &http.Transport{DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	r.T.Cleanup(f.client.CloseIdleConnections)

	keys := c.target
	for _, fallback := range []string{
		fmt.Sprintf(`base_url: "%s/v1"`, f.server.URL), `headers: {Authorization: "Bearer ` + workersKey + `"}`, "timeout: " + rig.Timeout.String(),
	} {
		if name, _, _ := strings.Cut(fallback, " "); !strings.Contains(c.target, name) {
			keys = fallback + ", " + keys
		}
	}
	target = fmt.Sprintf(`{proxy: {listen: "%s", %s}, operations: {%s}, %s}`, listen, c.proxy, cmp.Or(c.operations, posts), keys)
	return f, strings.NewReplacer("\n", " ", "\t", "", "ORIGIN", f.server.URL).Replace(target)
}

// config is the configuration file for a fixture and its target.
func (f *fixture) config(target, policy string) string {
	return fmt.Sprintf("%saccess: [{name: %s, role: agent, token: %s}]\nagents: {%[2]s: %[4]s}\ntargets: {%[2]s: %[5]s}\n",
		rig.Settings, f.Name, f.token, strings.ReplaceAll(cmp.Or(policy, "{}"), "TARGET", f.Target), target)
}

const viewerToken = "token-of-the-viewer"

// runCases runs cases as parallel subtests through one worker.
func runCases(t *testing.T, cases ...proxyCase) {
	t.Parallel()
	r := rig.New(t)
	config := []string{"access: [{name: viewer, role: viewer, token: " + viewerToken + "}]"}
	var worker *rig.Worker
	for i, c := range cases {
		f, target := newFixture(r, c, fmt.Sprint("case", i+1))
		config = append(config, f.config(target, c.policy))
		t.Run(c.name, func(t *testing.T) {
			t.Parallel() // this waits for runCases to return, and so for the worker
			f.Rig, f.worker = r.For(t), worker
			f.Agent = f.NewAgent(f.Name, f.Target)
			c.run(f)
		})
	}
	worker = r.Start(rig.Setup{Config: config})
}

// requests gives what has reached the target.
func (f *fixture) requests() []*http.Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.seen)
}

func (f *fixture) expectWrites(want int) {
	f.T.Helper()
	writes := slices.DeleteFunc(f.requests(), func(r *http.Request) bool { return r.Method == http.MethodGet })
	rig.Equal(f.T, "writes that reached the target", len(writes), want)
}

// send makes a request such as "GET /v1/posts". The headers come as names and values, and an empty value removes one.
func (f *fixture) send(ctx context.Context, line, body string, headers ...string) (*http.Response, error) {
	method, address, _ := strings.Cut(line, " ")
	// With a reader of no known type, the client never sends a request again by itself.
	req := rig.Must(http.NewRequestWithContext(ctx, method, f.url, struct{ io.Reader }{strings.NewReader(body)}))
	req.URL.Opaque, req.URL.RawQuery, _ = strings.Cut(address, "?") // so that it is sent as it is spelled
	req.Header.Set("Authorization", "Bearer "+f.token)
	req.ContentLength = int64(len(body))
	if body == "" {
		req.Body = nil
	} else {
		req.Header.Set("Content-Type", "application/json")
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
		if pair[1] == "" {
			req.Header.Del(pair[0])
		}
	}
	return f.client.Do(req)
}

func (f *fixture) call(line, body string, headers ...string) answer {
	f.T.Helper()
	ctx, cancel := context.WithTimeout(f.T.Context(), time.Minute)
	defer cancel()
	response, err := f.send(ctx, line, body, headers...)
	f.Check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	f.Check(err)
	return answer{response, f.T, line, string(text)}
}

// begin makes a call whose caller waits until it is made to leave.
func (f *fixture) begin(line, body string) (leave func()) {
	ctx, cancel := context.WithCancel(f.T.Context())
	left := make(chan struct{})
	go func() {
		defer close(left)
		if response, err := f.send(ctx, line, body); err == nil {
			response.Body.Close()
		}
	}()
	return func() {
		cancel()
		<-left
	}
}

// awaitCount waits until the worker has counted one request of a kind with a status.
func (f *fixture) awaitCount(kind string, status int) {
	f.T.Helper()
	series := fmt.Sprintf("writeproof_proxy_requests_total{code=\"%d\",kind=%q,target=%q} 1\n", status, kind, f.Target)
	f.Until(series, func() bool { return strings.Contains(f.Get(f.worker.URL+"/metrics"), series) })
}

func (f *fixture) awaitStatus(status wire.Status) wire.Verdict {
	f.T.Helper()
	return f.Await("a verdict "+string(status), func(v wire.Verdict) bool { return v.Status == status })
}

type answer struct {
	*http.Response
	t          testing.TB
	line, body string
}

// is holds the answer to a status, and to headers as names and values.
func (a answer) is(status int, headers ...string) answer {
	a.t.Helper()
	holds := a.StatusCode == status
	for pair := range slices.Chunk(headers, 2) {
		holds = holds && a.Header.Get(pair[0]) == pair[1]
	}
	if !holds {
		a.t.Fatalf("%s gives %d, want %d with %q\n%v\n%.600s", a.line, a.StatusCode, status, headers, a.Header, a.body)
	}
	if whole := fmt.Sprint(a.Header, a.Trailer, a.body); strings.Contains(whole, workersKey[8:]) {
		a.t.Errorf("%s gives away the workers' key: %.600s", a.line, whole)
	}
	return a
}

func (a answer) says(texts ...string) answer {
	a.t.Helper()
	for _, text := range texts {
		if !strings.Contains(a.body, text) {
			a.t.Errorf("the answer to %s lacks %.100q: %.600s", a.line, text, a.body)
		}
	}
	return a
}

// problem holds the answer to be one of the proxy's own errors, in the shape that SDKs raise on.
func (a answer) problem(status int, kind string, headers ...string) answer {
	a.t.Helper()
	a.is(status, append(headers, "Content-Type", "application/problem+json; charset=utf-8")...)
	p := rig.Decode[struct {
		wire.Problem
		Message string
		Error   struct{ Type, Message string }
	}](a.t, []byte(a.body))
	if p.Type != "urn:writeproof:problem:"+kind || p.Error.Type != kind || p.Status != status || p.Title == "" ||
		!strings.Contains(p.Message, p.Detail) || p.Error.Message != p.Message {
		a.t.Errorf("%s gives %s, want a problem %s", a.line, a.body, kind)
	}
	return a
}

func (a answer) task() string {
	a.t.Helper()
	for _, name := range []string{"Task", "Status", "Reason", "Content"} {
		if a.Header.Get("Writeproof-"+name) == "" {
			a.t.Fatalf("the answer to %s lacks Writeproof-%s: %v", a.line, name, a.Header)
		}
	}
	return a.Header.Get("Writeproof-Task")
}

// reply is a target that gives one answer to all.
func reply(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		own := strings.NewReplacer("ORIGIN", "http://"+r.Host)
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Add(pair[0], own.Replace(pair[1]))
		}
		w.WriteHeader(status)
		_, _ = own.WriteString(w, body)
	}
}
