package target

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/httptarget"
	"github.com/writeproof/writeproof/internal/target/proxied"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// These tests take what the proxy would send, and ask many kinds of server what they make of it. The servers are
// written here, with none of the route matcher's code. No request is made.

// shutProfile is as open as a profile gets: unlisted writes are sent, and guarded routes have unguarded neighbors.
const shutProfile = `proxy: {listen: ":0", unlisted: send}, operations: {
	purge:   {risk: low, approval: "true", write: {path: /posts/purge}},
	remove:  {risk: low, approval: "true", kind: delete, write: {path: "/posts/{id}"}},
	comment: {risk: low, approval: "true", write: {path: "/posts/{id}/comments"}},
	touch:   {risk: low, write: {path: "/posts/{id}"}},
	upload:  {risk: low, write: {method: PUT, path: "/files/{+path}"}}
}, queries: {
	secret: {path: /admin/keys},
	search: {method: POST, path: "/posts/{id}/search", body: $body}}`

// guarded has what a server runs for the routes that need approval or a permission of their own.
var guarded = map[string]*regexp.Regexp{
	"purge":   regexp.MustCompile(`^POST /v1/posts/purge$`),
	"remove":  regexp.MustCompile(`^DELETE /v1/posts/[^/]+$`),
	"comment": regexp.MustCompile(`^POST /v1/posts/[^/]+/comments$`),
	"secret":  regexp.MustCompile(`^(GET|HEAD) /v1/admin/keys$`),
}

func decodeOnce(p string) string {
	decoded, err := url.PathUnescape(p)
	if err != nil {
		return p
	}
	return decoded
}

var (
	matrixParameter = regexp.MustCompile(`;[^/]*`)
	extension       = regexp.MustCompile(`([^/.])\.\w+$`)
	windowsEnd      = regexp.MustCompile(`([^/. ])[. ]+(/|$)`)
)

// servers give the path that each kind routes by.
var servers = map[string]func(string) string{
	"strict":  func(p string) string { return p },
	"go":      func(p string) string { return path.Clean(decodeOnce(p)) },
	"express": func(p string) string { return strings.ToLower(strings.TrimSuffix(p, "/")) },
	"rails":   func(p string) string { return extension.ReplaceAllString(path.Clean(p), "$1") },
	"tomcat":  func(p string) string { return path.Clean(decodeOnce(matrixParameter.ReplaceAllString(p, ""))) },
	"iis": func(p string) string {
		return strings.ToLower(path.Clean(windowsEnd.ReplaceAllString(strings.ReplaceAll(decodeOnce(p), `\`, "/"), "$1$2")))
	},
	"behind a gateway that decodes": func(p string) string {
		p, _, _ = strings.Cut(decodeOnce(p), "?")
		p, _, _ = strings.Cut(p, "#")
		return path.Clean(decodeOnce(matrixParameter.ReplaceAllString(p, "")))
	},
}

// methodRun is the method that a server with every kind of override runs.
func methodRun(method string, header http.Header, query, body string) string {
	inQuery, _ := url.ParseQuery(query)
	inBody, _ := url.ParseQuery(body)
	if header.Get("Content-Type") != "application/x-www-form-urlencoded" {
		inBody = nil
	}
	return strings.ToUpper(cmp.Or(header.Get("X-Http-Method-Override"), header.Get("X_http_method_override"), header.Get("X-Http-Method"),
		header.Get("X-Method-Override"), inQuery.Get("_method"), inBody.Get("_method"), method))
}

// checkShut fails if a request would leave base_url or get round a guard. It reports whether it would be sent.
func checkShut(t *testing.T, c *Client, method, spelled, query, headerName, headerValue, body string) bool {
	base, _ := c.target.Base()
	given := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	given.Set(headerName, headerValue)
	within, pathErr := profile.PathWithin(base.URL, spelled)
	header, headerErr := proxied.Forwarded(method, given, nil)
	if pathErr != nil || headerErr != nil {
		return false
	}
	read, w, err := c.route("writer", &intent.Intent{Key: "k"}, "", &proxied.Request{Method: method, Path: within, Query: query, Header: header, Body: []byte(body)})
	if err != nil {
		return false
	}

	address, needed := httptarget.URL(base.URL, within, query), map[string]bool{}
	if read != nil {
		for _, name := range append(read.Lookalikes, read.Names...) {
			needed[name] = true
		}
	} else {
		req, err := w.writeRequest(strategies.Known{})
		if err != nil {
			t.Fatal(err)
		}
		address, header, needed[w.op.Name] = req.URL, req.Defaults, w.plan.NeedsApproval
	}
	request := fmt.Sprintf("%s %q ?%q %s=%q %q", method, spelled, query, headerName, headerValue, body)
	for _, name := range []string{"Host", "X-Original-Url", "X-Rewrite-Url", "X-Forwarded-Host", "X-Forwarded-Prefix", "Authorization", "Cookie"} {
		if header.Get(name) != "" {
			t.Errorf("%s is sent with %s", request, name)
		}
	}
	for server, route := range servers {
		seen := route(address.EscapedPath())
		if address.Host != base.URL.Host || !strings.HasPrefix(seen+"/", "/v1/") {
			t.Errorf("%s leaves base_url: %s takes %s for %s", request, server, address, seen)
		}
		for name, runs := range guarded {
			if runs.MatchString(methodRun(method, header, address.RawQuery, body)+" "+seen) && !needed[name] {
				t.Errorf("%s gets round %s: %s takes %s for %s", request, name, server, address, seen)
			}
		}
	}
	return true
}

var (
	honestRequests = []string{
		"POST /v1/posts/purge", "DELETE /v1/posts/7", "POST /v1/posts/7", "POST /v1/posts/7/comments", "POST /v1/posts/purge/search",
		"PUT /v1/files/a/b/c", "GET /v1/admin/keys", "HEAD /v1/admin/keys", "POST /v1/tags/x",
	}
	insertions = []string{
		"/", "//", "/.", "/..", "/../..", ".", "..", ";", ";a=b", "%2F", "%2f..", "%252F", `\`, "%5C", "%2e", "%2E%2e", "%252e%252e", "%20", "%09", "%00",
		"%3F", "%23", "%3B", ".json", "/x/..", "%", "é", "%c0%ae", "@", ":",
	}
	addedHeaders = []string{
		"X-Flavor", "X-Flavor", "X-Flavor", "X-HTTP-Method-Override", "X_HTTP_Method_Override", "X-HTTP-Method", "X-Method-Override",
		"X-Original-URL", "X-Rewrite-URL", "X-Forwarded-Host", "X-Forwarded-Prefix", "Host", "Cookie", "Authorization",
	}
	addedFields = []string{"", "", "", "", "a=1", "a=1", "_method=DELETE", "a=1&%5fmethod=delete", "_method=POST&_method=DELETE"}
)

func pickOne(random *rand.Rand, from []string) string { return from[random.IntN(len(from))] }

// misspell changes a path in one place, most often at the edge of a segment.
func misspell(random *rand.Rand, p string) string {
	at := len("/v1") + random.IntN(len(p)-len("/v1"))
	switch random.IntN(6) {
	case 0:
		return p[:at] + strings.ToUpper(p[at:at+1]) + p[at+1:]
	case 1:
		return fmt.Sprintf("%s%%%02x%s", p[:at], p[at], p[at+1:])
	case 2:
		return p[:at] + pickOne(random, insertions) + p[at:]
	}
	at += strings.Index(p[at:]+"/", "/")
	return p[:at] + pickOne(random, insertions) + p[at:]
}

func TestNoSpellingLeavesTheBaseOrGetsRoundAGuard(t *testing.T) {
	t.Parallel()
	c := proxyClient(t, shutProfile)
	random := rand.New(rand.NewPCG(23, 1))
	const rounds = 20_000
	sent := 0
	for range rounds {
		method, spelled, _ := strings.Cut(pickOne(random, honestRequests), " ")
		for range random.IntN(4) {
			spelled = misspell(random, spelled)
		}
		query, header, body := "", "X-Flavor", ""
		if random.IntN(4) == 0 {
			query, header, body = pickOne(random, addedFields), pickOne(random, addedHeaders), pickOne(random, addedFields)
		}
		if checkShut(t, c, method, spelled, query, header, "DELETE", body) {
			sent++
		}
		if t.Failed() {
			return
		}
	}
	// A proxy that refused everything would be shut too.
	if sent < rounds/4 || sent > rounds*3/4 {
		t.Errorf("%d of %d requests would be sent, so the test shows little", sent, rounds)
	}
}

func FuzzProxyIsShut(f *testing.F) {
	for i, request := range honestRequests {
		method, spelled, _ := strings.Cut(request, " ")
		f.Add(method, spelled, "", "X-Flavor", "DELETE", "")
		f.Add(method, spelled+insertions[i], addedFields[i], addedHeaders[i], "DELETE", addedFields[len(addedFields)-1-i])
	}
	c := proxyClient(f, shutProfile)
	f.Fuzz(func(t *testing.T, method, spelled, query, headerName, headerValue, body string) {
		if method != strings.ToUpper(method) {
			t.Skip("the proxy refuses such a method before it routes")
		}
		checkShut(t, c, method, spelled, query, headerName, headerValue, body)
	})
}
