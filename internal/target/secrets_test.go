package target

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

func TestEchoedSecretIsKeptOutOfEveryResult(t *testing.T) {
	t.Parallel()
	const secret = `hunter2/"<&long-enough-for-jq-to-cut-it-short`
	echo := secret + " " + url.QueryEscape(secret)
	body, _ := json.Marshal(map[string]any{"id": echo, "a": strings.Repeat("x", maxDiffBytes-10) + secret, "b": []string{echo}})
	for _, target := range []string{"headers: {Authorization: 'Bearer " + secret + "'},", "basic_auth: {user: me, password: '" + secret + "'},", "basic_auth: {user: '" + secret + "'},"} {
		for _, handle := range []http.HandlerFunc{
			answer(200, string(body), "ETag", echo), answer(409, string(body)), answer(400, strings.Repeat("x", maxProblem-10)+secret), answer(200, echo),
			func(w http.ResponseWriter, r *http.Request) { answer(401, r.Header.Get("Authorization"))(w, r) },
		} {
			f := start(t, target, post+", read: {path: '/p/{id}', url: .id}, compare: {a: .a, b: .b, c: .id.x}", handle)
			const fields = `"body":{"a":1,"b":1,"c":1}`
			a, found := f.send(fields), f.read(fields)
			preview, _ := f.bind(fields).Preview()
			all, _ := json.Marshal([]any{a, a.Detail, a.Problem, found, fmt.Sprint(found.Failure), preview})
			_, credential, _ := strings.Cut(f.requests()[0].Header.Get("Authorization"), " ")
			if strings.Contains(string(all), "hunter") || strings.Contains(string(all), credential) || a.ID != "" {
				t.Errorf("%s leaks: %s", target, all)
			}
		}
	}
}

func put(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestRotatedCredentialIsUsedAndKeepsTheProfile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "token")
	put(t, path, "first-value\n")
	f := start(t, "headers: {X-Pass: '${file:"+path+"}'},", post, answer(400, "first-value second-value"))
	before := f.bind("").Plan().Guarantees
	put(t, path, "\uFEFFsecond-value\r\n")
	if a := f.send(""); f.requests()[0].Header.Get("X-Pass") != "second-value" || strings.Contains(a.Problem.Detail, "value") || f.bind("").Plan().Guarantees != before {
		t.Errorf("sent %v, got %v", f.requests()[0].Header, a.Problem)
	}
	put(t, path, "")
	if a := f.send(""); a.Class != task.Unsent || len(f.requests()) != 1 {
		t.Errorf("with an empty file: %+v", a)
	}
}

func TestSendGoesToTheAddressThatItsDigestStandsFor(t *testing.T) {
	t.Parallel()
	path, f := filepath.Join(t.TempDir(), "url"), start(t, "", post, answer(201, ""))
	put(t, path, strings.Replace(f.server.URL, "://", "://me:pass@", 1)+"/old/?v=1")
	f.configure("${file:"+path+"}", "", post)
	old := f.bind("")
	put(t, path, f.server.URL+"/new")
	old.Send(t.Context(), strategies.Known{}, windowOf(time.Minute))
	f.send("")
	r := f.requests()
	if _, password, _ := r[0].BasicAuth(); password != "pass" || r[0].RequestURI != "/old/posts?v=1" || r[1].RequestURI != "/new/posts" {
		t.Errorf("sent to %s with %v, and to %s", r[0].RequestURI, r[0].Header, r[1].RequestURI)
	}
	if old.Plan().Guarantees == f.bind("").Plan().Guarantees {
		t.Error("another address has the same digest")
	}
}

func TestSendNamesTheTenantThatItsDigestStandsFor(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "tenant")
	put(t, path, "north")
	f := start(t, "headers: {X-Tenant: '${file:"+path+"}'},", post, answer(201, ""))
	old := f.bind("")
	put(t, path, "south")
	old.Send(t.Context(), strategies.Known{}, windowOf(time.Minute))
	f.send("")
	if r := f.requests(); r[0].Header.Get("X-Tenant") != "north" || r[1].Header.Get("X-Tenant") != "south" {
		t.Errorf("sent %v, and then %v", r[0].Header, r[1].Header)
	}
	if old.Plan().Guarantees == f.bind("").Plan().Guarantees {
		t.Error("another tenant has the same digest")
	}
}

const bearer = "Hn4bYc7vXw2pLmZr9t"

func TestExpressionCannotCutOrEncodeASecretIntoView(t *testing.T) {
	t.Parallel()
	var escaped strings.Builder
	for _, r := range bearer {
		fmt.Fprintf(&escaped, `\u%04x`, r)
	}
	file := base64.StdEncoding.EncodeToString([]byte("x" + bearer))
	for _, c := range []struct{ body, echo, part string }{
		{`{"t": "` + bearer + `"}`, "", ".t[:9]"},
		{`{"t": "` + escaped.String() + `"}`, "", ".t[:9]"},
		{`{"t": "` + bearer + `"}`, "", ".t | ascii_downcase"},
		{`{"t": "` + bearer + `"}`, "", "error(.t[:9])"},
		{`{"t": "` + file + `"}`, "", ".t | @base64d | .[:9]"},
		{`{"t": "` + bearer + `"}`, "", "$bytes | @base64d | .[:16]"},
		{`{}`, bearer, `$headers["x-echo"][:9]`},
	} {
		target := "headers: {Authorization: 'Bearer " + bearer + "'}, queries: {get: {path: /p, result: '" + c.part + "'}},"
		operation := fmt.Sprintf("write: {path: /p, id: '%[1]s'}, read: {path: /p, url: '%[1]s'}, compare: {a: '%[1]s'}, result: '[$response, (%[1]s)]'", c.part)
		f := start(t, target, operation, answer(200, c.body, "X-Echo", c.echo))
		sent := f.send(`"body": {"a": "b"}`)
		found, remote := f.bind(`"body": {"a": "b"}`).Inspect(t.Context(), strategies.Known{ID: "7"})
		all, _ := json.Marshal([]any{sent, sent.Receipt, found, fmt.Sprint(found.Failure), remote.Fields, f.client.Query(t.Context(), task.Owner{Agent: "writer"}, "get", nil, nil)})
		if text := strings.ToLower(string(all)); strings.Contains(text, "hn4byc") || strings.Contains(string(all), file[:16]) {
			t.Errorf("%s of %s leaks: %s", c.part, c.body, all)
		}
	}
}

func TestDiffOfAnUploadHasNoSecretInItsBase64(t *testing.T) {
	t.Parallel()
	f := start(t, "headers: {Authorization: 'Bearer "+bearer+"'},",
		"write: {path: /p, encoding: base64}, read: {path: /p}, compare: {file: {sent: ., remote: $bytes}}", answer(200, "from "+bearer))
	var encoded string
	if err := json.Unmarshal(f.read(`"body": "eA=="`).Items[0].Comparison.Diff[0].Found, &encoded); err != nil {
		t.Fatal(err)
	}
	if shown, _ := base64.StdEncoding.DecodeString(encoded); string(shown) != "from [redacted]" {
		t.Errorf("the diff shows %q", shown)
	}
}

func TestRedactionChangesNoComparison(t *testing.T) {
	t.Parallel()
	for sent, want := range map[string]wire.Content{"my 2027 plan": wire.Match, "my [redacted] plan": wire.Mismatch} {
		f := start(t, "basic_auth: {user: me, password: '2027'},",
			"kind: update, write: {path: /p}, read: {path: /p}, compare: {a: .a}", answer(200, `{"a": "my 2027 plan"}`, "ETag", "v2027"))
		got := f.read(`"if_match": "v2027", "body": {"a": "` + sent + `"}`).Items[0]
		if got.Comparison.Content != want || got.Resource.Version != "v2027" || want == wire.Mismatch && got.Comparison.Diff[0].Note == "" {
			t.Errorf("having sent %q: %+v", sent, got)
		}
	}
}

func TestWebhooksPathIsASecret(t *testing.T) {
	f := start(t, "", post, func(w http.ResponseWriter, r *http.Request) { answer(400, "bad request to "+r.URL.Path)(w, r) })
	t.Setenv("CHAT_WEBHOOK_URL", f.server.URL+"/hooks/"+bearer+"abcd")
	f.configure("${CHAT_WEBHOOK_URL}", "", post)
	if got := f.send("").Problem.Detail; got != "bad request to /hooks/[redacted]/posts" {
		t.Errorf("got %q", got)
	}
}
