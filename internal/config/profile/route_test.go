package profile_test

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/profile"
)

const routedProfile = `
targets:
  t:
    base_url: http://127.0.0.1:1/api/v1
    proxy: {listen: "127.0.0.1:0"}
    operations:
      touch:    {risk: low, write: {path: "/posts/{id}"}}
      purge:    {risk: low, write: {path: /posts/purge}}
      zebra:    {risk: low, write: {path: /posts}}
      aardvark: {risk: low, write: {path: /posts}}
      comment:  {risk: low, write: {path: "/posts/{post}/comments"}}
      cancel:   {risk: low, write: {path: "/jobs/{name}:cancel"}}
      order:    {risk: low, write: {path: /orders.json}}
      say:      {risk: low, write: {path: /chat.postMessage}}
      file:     {risk: low, write: {method: PUT, path: "/files/{+path}"}}
      root:     {risk: low, write: {method: PUT, path: ""}}
      ping:     {risk: low, write: {method: GET, path: /ping}}
      drop:     {risk: low, write: {path: "/db/{name}"}}
    queries:
      search: {method: POST, path: "/db/{name}/search", body: $body}
      secret: {path: /secret}
`

func routedTarget(t testing.TB) (*profile.Target, *url.URL) {
	t.Helper()
	cfg, err := config.Parse("c.yaml", []byte(routedProfile))
	if err != nil {
		t.Fatal(err)
	}
	base, _ := cfg.Targets["t"].Base()
	return cfg.Targets["t"], base.URL
}

func TestRoutes(t *testing.T) {
	target, base := routedTarget(t)
	// A name that starts with ~ is a lookalike.
	for request, want := range map[string]string{
		"POST /posts":                  "zebra aardvark",
		"POST /%70osts":                "zebra aardvark",
		"POST /posts/7":                "touch(id=7)",
		"POST /posts/caf%c3%a9%20x":    "touch(id=café x)",
		"POST /posts/purge":            "purge",
		"POST /posts/7/comments":       "comment(post=7)",
		"POST /jobs/a:b:cancel":        "cancel(name=a:b)",
		"PUT /files/a/b.txt":           "file(path=a/b.txt)",
		"PUT /files/a%2Fb.txt":         "file(path=a/b.txt)",
		"PUT ":                         "root",
		"PUT /":                        "root",
		"POST /db/x/search":            "search(name=x)",
		"HEAD /secret":                 "secret",
		"GET /ping":                    "ping",
		"POST /chat.update":            "",
		"POST /tags":                   "",
		"DELETE /posts":                "",
		"HEAD /ping":                   "ping",
		"GET /SECRET/":                 "~secret",
		"POST /posts/":                 "~zebra ~aardvark",
		"POST //posts":                 "~zebra ~aardvark",
		"POST /Posts":                  "~zebra ~aardvark",
		"POST /posts.json":             "~zebra ~aardvark",
		"POST /posts;v=1":              "~zebra ~aardvark",
		"POST /posts%20":               "~zebra ~aardvark",
		"POST /%2570osts":              "~zebra ~aardvark",
		"POST /posts%3Fx":              "~zebra ~aardvark",
		"POST /%EF%BD%90osts":          "~zebra ~aardvark",
		"POST /orders":                 "~order",
		"POST /orders.xml":             "~order",
		"POST /jobs/a%3Acancel":        "~cancel",
		`POST /posts\7\comments`:       "~comment",
		"POST /posts/PURGE":            "touch(id=PURGE) ~purge",
		"POST /posts/7%2Fcomments":     "touch(id=7/comments) ~comment",
		"POST /db/x%3F/search":         "search(name=x?) ~drop",
		"POST /posts;x%2Fy/7/comments": "~comment",
	} {
		method, spelled, _ := strings.Cut(request, " ")
		path, err := profile.PathWithin(base, "/api/v1"+spelled)
		if err != nil {
			t.Errorf("%s: %v", request, err)
			continue
		}
		var got []string
		routing := target.Route(method, path)
		for _, m := range routing.Matches {
			parts := []string{m.Name()}
			for variable, value := range m.Values {
				parts = append(parts, fmt.Sprintf("(%s=%s)", variable, value))
			}
			got = append(got, strings.Join(parts, ""))
		}
		for _, r := range routing.Lookalikes {
			got = append(got, "~"+r.Name())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gives %q, want %q", request, got, want)
		}
	}
}

func TestPathsThatMayLeaveTheBaseAreRefused(t *testing.T) {
	_, base := routedTarget(t)
	for want, paths := range map[error][]string{
		profile.ErrOutsideBase: {"", "*", "/", "/api", "/api/v10", "/api/v1x/a", "/API/v1/a", "//api/v1/a", "/api%2Fv1/a", "/api/v1%2Fa", "/api/v1;x/a"},
		profile.ErrUnsafePath: {
			"/api/v1/..", "/api/v1/./a", "/api/v1/%2e%2E/a", "/api/v1/%252e%252e/a", "/api/v1/a%2F..%2F..%2Fb", `/api/v1/..\a`,
			"/api/v1/..%5Ca", "/api/v1/..;x/a", "/api/v1/..%3Bx/a", "/api/v1/..%20/a", "/api/v1/.%09./a", "/api/v1/a%00",
			"/api/v1/%c0%ae%c0%ae/a", "/api/v1/%EF%BC%8E%EF%BC%8E/a", "/api/v1/..%3F/a", "/api/v1/.../a",
		},
		profile.ErrLongPath: {"/api/v1/" + strings.Repeat("a", 9000)},
		nil:                 {"/api/v1", "/api/%761/a", "/api/v1/.git/a..b/c.", "/api/v1/100%25", "/api/v1/a%2Fb"},
	} {
		for _, path := range paths {
			if _, err := profile.PathWithin(base, path); !errors.Is(err, want) {
				t.Errorf("%.60s gives %v, want %v", path, err, want)
			}
		}
	}
}

func TestProxySettings(t *testing.T) {
	parse := func(targets string) (*config.Config, error) {
		return config.Parse("c.yaml", []byte("targets: {"+strings.ReplaceAll(targets, "URL", `base_url: "http://127.0.0.1:1"`)+"}"))
	}
	t.Setenv("PROXY_PORT", "8431")
	cfg, err := parse(`t: {URL, headers: {X-Api-Key: abcdefgh, X-Version: "2"}, proxy: {listen: "127.0.0.1:${PROXY_PORT}", headers: [stripe-account]}, operations: {
		plain: {risk: low, write: {path: /a}}, kept_out: {risk: low, proxy: false, write: {path: /a}},
		wrapped: {risk: low, write: {path: /a, body: "{a: $body}"}}, marked: {risk: low, proxy: true, write: {path: /a, body: "$body + {m: $token}"}}}}`)
	if err != nil {
		t.Fatal(err)
	}
	p := cfg.Targets["t"].Proxy
	if p.Listen != "127.0.0.1:8431" || p.Wait != 25*time.Second || p.Unlisted != profile.RefuseUnlisted || p.UnlistedOperation("POST") != nil ||
		!slices.Equal(p.Headers, []string{"Stripe-Account"}) || !slices.Equal(p.CredentialHeaders(), []string{"X-Api-Key"}) {
		t.Errorf("got %+v", p)
	}
	for name, want := range map[string]bool{"plain": true, "kept_out": false, "wrapped": false, "marked": true} {
		if got := cfg.Targets["t"].Operations[name].Proxied; got != want {
			t.Errorf("%s is proxied: %v", name, got)
		}
	}

	for targets, want := range map[string]string{
		`t: {URL, proxy: {wait: 1s}}`:                                                          "proxy has no listen",
		`t: {URL, proxy: {listen: 8431}}`:                                                      "a host and a port",
		`t: {URL, proxy: {listen: "http://127.0.0.1:8431"}}`:                                   "a host and a port",
		`t: {URL, proxy: {listen: ":1", unlisted: allow}}`:                                     "send",
		`t: {URL, proxy: {listen: ":1", wait: 1h}}`:                                            "at most 5m",
		`t: {URL, proxy: {listen: ":1", headers: X-A}}`:                                        "a list",
		`t: {URL, proxy: {listen: ":1", headers: [cookie]}}`:                                   "never reaches",
		`t: {URL, proxy: {listen: ":1"}}, u: {URL, proxy: {listen: ":1"}}`:                     "a port of its own",
		`t: {mcp: {command: [x]}, proxy: {listen: ":1"}}`:                                      "worker wrap",
		`t: {URL, proxy: {listen: ":1"}, operations: {_write: {risk: low, write: {path: /}}}}`: "unlisted requests",
	} {
		if _, err := parse(targets); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", targets, err, want)
		}
	}
}
