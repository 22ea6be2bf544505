package proxy

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

func TestAccess(t *testing.T) {
	runCases(t, proxyCase{
		name:   "the token may be wherever an SDK puts its key, and goes no further",
		target: `headers: {X-Api-Key: "` + workersKey + `"}`,
		serve:  reply(200, "ok"),
		run: func(f *fixture) {
			basic := func(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
			for _, value := range []string{"Bearer " + f.token, "TOKEN  " + f.token, f.token, `Token token="` + f.token + `"`, basic(f.token + ":"), basic("me:" + f.token)} {
				f.call("GET /v1/a", "", "Authorization", value).is(200)
			}
			f.call("GET /v1/a?x=1&access_token="+f.token, "", "Authorization", "", "X-Api-Key", f.token, "X-Copy", "is "+f.token).is(200)
			for _, r := range f.requests() {
				if sent := fmt.Sprint(r.URL, r.Header); strings.Contains(sent, f.token) || r.Header.Get("Authorization") != "" || r.Header.Get("X-Api-Key") != workersKey {
					f.T.Errorf("the target got %s", sent)
				}
			}
			rig.Equal(f.T, "requests", len(f.requests()), 7)
		},
	}, proxyCase{
		name:  "the token reaches the target in no path or body",
		proxy: "unlisted: send",
		serve: func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(rig.Must(io.ReadAll(r.Body))) },
		run: func(f *fixture) {
			f.call("GET /v1/a/"+f.token, "").problem(400, "bad_request")
			f.call("POST /v1/a", `{"text": "my key is `+f.token+`"}`).problem(400, "bad_request")
			f.call("POST /v1/a", "text="+f.token, "Content-Type", formType).problem(400, "bad_request")
			rig.Equal(f.T, "requests", len(f.requests()), 0)

			echo := f.call("POST /v1/a", "b=1&token="+f.token+"&a=x+y", "Content-Type", formType).is(200)
			rig.Equal(f.T, "the form", echo.body, "b=1&a=x+y")
		},
	}, proxyCase{
		name: "without an agent's token nothing passes",
		run: func(f *fixture) {
			for _, line := range []string{"GET /v1/posts", "POST /v1/posts", "OPTIONS /v1/posts", "GET /elsewhere"} {
				for _, value := range []string{"", "Bearer", "Bearer wrong", "Basic Og==", "Bearer " + workersKey} {
					f.call(line, "", "Authorization", value).problem(401, "unauthorized")
				}
				f.call(line, "", "Authorization", "Bearer "+viewerToken).problem(403, "forbidden")
			}
			rig.Equal(f.T, "requests", len(f.requests()), 0)
		},
	}, proxyCase{
		name:   "nothing leaves base_url",
		target: `base_url: "ORIGIN/v1?tenant=ours"`,
		proxy:  "unlisted: send",
		serve:  reply(200, "ok"),
		run: func(f *fixture) {
			for _, path := range []string{"/", "/v10", "/V1/a", "/v1/../a", "/v1/%2e%2e/a", "/v1/a%2F..%2F..", `/v1/..\a`, "/v1/..;/a", "/v1/%252e%252e/a", "/v1/a%00"} {
				f.call("GET "+path, "").problem(404, "outside_base_url")
				f.call("POST "+path, "{}").problem(404, "outside_base_url")
			}
			f.call("OPTIONS *", "").problem(404, "outside_base_url")
			f.call("MOVE /v1/a", "", "Destination", f.url+"/v1/../b").problem(404, "outside_base_url")
			f.call("MOVE /v1/a", "", "Destination", f.server.URL+"/b").problem(404, "outside_base_url")
			for _, method := range []string{"TRACE", "delete"} {
				f.call(method+" /v1/a", "").problem(405, "method_not_allowed")
			}
			f.call("GET /v1/a", "", "X-Original-URL", "/admin").problem(403, "override")
			rig.Equal(f.T, "requests", len(f.requests()), 0)

			f.call("GET /v1/a%2Fb|c?Tenant=theirs&x=1&tenant[]=theirs", "", "X-Forwarded-Host", "other").is(200)
			f.call("MOVE /v1/a", "", "Destination", f.url+"/v1/b").is(200)
			seen := f.requests()
			rig.Equal(f.T, "the address", seen[0].RequestURI+seen[0].Header.Get("X-Forwarded-Host"), "/v1/a%2Fb%7Cc?tenant=ours&x=1")
			rig.Equal(f.T, "the destination", seen[1].Header.Get("Destination"), f.server.URL+"/v1/b")
		},
	}, proxyCase{
		name:       "no spelling or override gets round approval",
		proxy:      "unlisted: send",
		operations: `remove: {kind: delete, risk: low, approval: "true", write: {path: "/posts/{id}"}}`,
		run: func(f *fixture) {
			for _, path := range []string{"/v1/posts/1/", "/v1//posts/1", "/v1/Posts/1", "/v1/posts;a/1", "/v1/posts%2F1", "/v1/%2570osts/1"} {
				f.call("DELETE "+path, "").problem(403, "no_operation").says("remove")
			}
			f.call("DELETE /v1/%70osts/1", "").problem(503, "awaiting_approval")
			f.call("POST /v1/posts/1", "", "X-HTTP-Method-Override", "DELETE").problem(403, "override")
			f.call("GET /v1/posts/1?_method=DELETE", "").problem(403, "override")
			f.call("POST /v1/posts/1", "_method=delete", "Content-Type", "application/x-www-form-urlencoded").problem(403, "override")
			rig.Equal(f.T, "requests", len(f.requests()), 0)
		},
	}, proxyCase{
		name:       "policy knows operations, queries and what is unlisted",
		target:     `queries: {open: {path: /open}, closed: {path: /closed}}`,
		proxy:      "unlisted: send",
		operations: `may: {risk: low, write: {path: /may}}, may_not: {risk: low, write: {path: /may-not}}`,
		policy:     `{allow: [TARGET.may, TARGET.open, TARGET._read], quota: 1/d}`,
		serve:      reply(200, "{}"),
		run: func(f *fixture) {
			f.call("GET /v1/open", "").is(200)
			f.call("GET /v1/other", "").is(200)
			for _, line := range []string{"GET /v1/closed", "HEAD /v1/closed", "GET /v1/Closed/", "GET /v1/closed.json"} {
				f.call(line, "").is(403)
			}
			f.call("POST /v1/may-not", "{}").problem(403, "not_allowed", "Writeproof-Status", "rejected").task()
			f.call("POST /v1/other", "{}").problem(403, "not_allowed").says("_write")
			f.call("POST /v1/may", "{}").is(200)
			f.call("POST /v1/may", `{"n": 2}`).problem(429, "quota_exceeded")
			rig.Equal(f.T, "requests", len(f.requests()), 3)
		},
	}, proxyCase{
		name:   "an unlisted read needs its own permission",
		policy: `{allow: [TARGET.create]}`,
		run:    func(f *fixture) { f.call("GET /v1/posts", "").problem(403, "not_allowed").says("_read") },
	}, proxyCase{
		name:  "an intent cannot pass for a proxied request",
		proxy: "unlisted: send",
		operations: `create: {risk: low, schema: {required: [title]}, write: {path: /posts}},
			asks: {kind: update, risk: high, write: {method: POST, path: /asks}, read: {path: /asks}, compare: {a: .a}}`,
		run: func(f *fixture) {
			for i, operation := range []string{"create", "asks", "_write"} {
				call := rig.JSON(map[string]any{"caller": "a", "identity": fmt.Sprint(i), "payload": []byte("{}"), "request": json.RawMessage(
					`{"method": "POST", "path": "` + []string{"/posts", "/asks", "/admin"}[i] + `", "header": {"Sudo": ["root"]}}`)})
				v := f.Submit(fmt.Sprintf(`{"call":%s, "key": "forged-%d", "operation": %q}`, call, i, operation))
				rig.Equal(f.T, "the status", v.Status, wire.Rejected)
			}
			f.ExpectSubmit(`{"key": "plain", "operation": "_write", "params": {"method": "POST", "path": "/admin"}}`, "dead_letter/unknown_operation")
			rig.Equal(f.T, "requests", len(f.requests()), 0)
		},
	})
}

func TestRedirectIsNeverFollowed(t *testing.T) {
	var followed atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { followed.Add(1) }))
	t.Cleanup(elsewhere.Close)
	var cases []proxyCase
	for _, status := range []int{301, 302, 303, 307, 308} {
		cases = append(cases, proxyCase{
			name: fmt.Sprint(status), proxy: "unlisted: send", serve: reply(status, "", "Location", elsewhere.URL),
			run: func(f *fixture) {
				f.call("GET /v1/a", "").is(status, "Location", elsewhere.URL)
				f.call("POST /v1/a", "{}").is(status, "Location", elsewhere.URL)
				rig.Equal(f.T, "requests elsewhere", followed.Load(), 0)
				f.expectWrites(1)
			},
		})
	}
	runCases(t, cases...)
}

func TestEachUserHasATokenAndCallsOfTheirOwn(t *testing.T) {
	vault := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/nobody" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, `{"access_token": "secret-0123456789-of-%s"}`, r.URL.Path[1:])
	}))
	t.Cleanup(vault.Close)
	runCases(t, proxyCase{
		name:   "reads and writes",
		target: `user_token: {url: "` + vault.URL + `/{user}"}, headers: {Authorization: "Bearer ${user_token}"}`,
		proxy:  "unlisted: send",
		serve: func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.Header.Get("Authorization"), r.Header.Get(wire.UserHeader), strings.Repeat(" ", 100<<10))
		},
		run: func(f *fixture) {
			f.call("GET /v1/a", "").problem(400, "bad_request").says(wire.UserHeader)
			f.call("GET /v1/a", "", wire.UserHeader, "nobody").problem(403, "forbidden")
			for _, line := range []string{"POST /v1/a", "POST /v1/posts", "DELETE /v1/posts/1"} { // the last begins with a read
				f.call(line, "", wire.UserHeader, "nobody").problem(403, "forbidden", "Retry-After", "").says("knows no such user")
			}
			for _, user := range []string{"ann", "bob"} {
				for _, line := range []string{"GET /v1/a", "POST /v1/a"} {
					a := f.call(line, "", wire.UserHeader, user).is(200, replayed, "").says("[redacted]")
					seen := f.requests()
					if strings.Contains(a.body, user) || seen[len(seen)-1].Header.Get("Authorization") != "Bearer secret-0123456789-of-"+user {
						f.T.Errorf("%s for %s gives %.80q", line, user, a.body)
					}
				}
			}
			f.call("POST /v1/a", "", wire.UserHeader, "ann").problem(422, "possible_duplicate")
			f.expectWrites(2)
		},
	})
}
