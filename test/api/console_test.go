package api_test

import (
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

const (
	reviewer, viewer, agentToken = "the-token-of-ann", "the-token-of-vic", "the-token-of-writer"
	colleague                    = "the-token-of-bob"
	targetSecret                 = "the-blog's-own-secret"

	consoleAccess = `access:
  - {name: Ann, role: reviewer, token: ` + reviewer + `}
  - {name: Bob, role: reviewer, token: ` + colleague + `}
  - {name: Vic, role: viewer, token: ` + viewer + `}
  - {name: writer, role: agent, token: ` + agentToken + `}
`
)

// consoleProfile is the configuration of the blog, without any access.
func consoleProfile(f *rig.Fixture) string {
	declared := sandbox.Profile{Token: "${BLOG_TOKEN}", Timeout: rig.Timeout, ReadWait: 50 * time.Millisecond, Attempts: 2, Backoff: 10 * time.Millisecond, ResourceKey: true}
	const read = "read:\n          path: /posts/{id}\n"
	return "margin: 10ms\n" + strings.ReplaceAll(declared.YAML("blog", f.API.URL), read, read+`          url: .link // "https://blog.example/" + .slug`+"\n")
}

// startConsole runs a worker with the target "blog", a reviewer, a viewer and an agent.
func startConsole(t testing.TB) *rig.Fixture {
	t.Helper()
	f := rig.NewFixture(t, rig.Case{})
	f.Worker = startWithSecret(f, consoleProfile(f), consoleAccess)
	return f
}

func startWithSecret(f *rig.Fixture, config ...string) *rig.Worker {
	f.T.Helper()
	return f.Start(rig.Setup{Config: config, Env: []string{"BLOG_TOKEN=" + targetSecret}})
}

// postIntent is an intent whose slug is its key.
func postIntent(operation, key, markdown string) wire.Intent {
	return wire.Intent{Key: key, Operation: operation, Body: map[string]string{"slug": key, "title": "A title", "markdown": markdown}}
}

func submitIntent(f *rig.Fixture, in wire.Intent, want wire.Status) wire.Verdict {
	f.T.Helper()
	v := f.Submit(rig.JSON(in))
	if v.Status != want {
		f.T.Fatalf("%q is %s, want %s: %s", in.Key, v.Status, want, v.Summary)
	}
	return v
}

type webPage struct {
	*http.Response
	body string
}

// fetch is a POST if it has a form. Headers come as name, value.
func fetch(f *rig.Fixture, address string, form url.Values, headers ...string) webPage {
	f.T.Helper()
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	if strings.HasPrefix(address, "/") {
		address = f.Worker.URL + address
	}
	r, err := http.NewRequestWithContext(f.T.Context(), method, address, strings.NewReader(form.Encode()))
	rig.Check(f.T, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	rig.Check(f.T, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	rig.Check(f.T, err)
	return webPage{response, string(body)}
}

func fetchAs(f *rig.Fixture, token, path string, form url.Values) webPage {
	f.T.Helper()
	return fetch(f, path, form, "Authorization", "Bearer "+token)
}

func expectPage(f *rig.Fixture, a webPage, status int, texts ...string) {
	f.T.Helper()
	_, content, _ := strings.Cut(a.body, "</style>")
	if a.StatusCode != status {
		f.T.Errorf("%s %s: HTTP %d, want %d:\n%.1500s", a.Request.Method, a.Request.URL.Path, a.StatusCode, status, content)
	}
	for _, text := range texts {
		if !strings.Contains(content, text) {
			f.T.Errorf("%s lacks %q:\n%.4000s", a.Request.URL.Path, text, content)
		}
	}
}

func approvalForm(v wire.Verdict) (string, url.Values) {
	return "/tasks/" + v.Task + "/decision", url.Values{"action": {"approve"}, "revision": {strconv.Itoa(v.Revision)}}
}
