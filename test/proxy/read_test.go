package proxy

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/test/rig"
)

func TestReads(t *testing.T) {
	nextEvent := make(chan struct{})
	file := strings.Repeat("a line of the file\n", 50_000) + workersKey + "\n"
	const addresses = `{"items": [{"url": "ORIGIN/v1/a", "comments_url": "ORIGIN/v1/b{/id}"}], "html_url": "ORIGIN/web", "text": "ORIGIN/v1/c", "n": 1.50`
	runCases(t, proxyCase{
		name:   "pass with the caller's headers, and store nothing",
		target: `headers: {Authorization: "Bearer ` + workersKey + `", X-Tenant: ours}, queries: {search: {method: POST, path: /search, body: $body}}`,
		serve: func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Echo", r.Header.Get("Authorization"))
			w.Header().Set("Set-Cookie", "session=1")
			w.Header().Set("Writeproof-Status", "confirmed")
			w.WriteHeader(http.StatusTeapot)
			fmt.Fprintf(w, "%s %s", rig.Must(io.ReadAll(r.Body)), r.Header.Get("Authorization"))
		},
		run: func(f *fixture) {
			for i, line := range []string{"GET /v1/a?b=2&a=%20+", "HEAD /v1/a", "OPTIONS /v1/a", "POST /v1/search"} {
				f.call(line, "", "X-Flavor", "mint", "X-Tenant", "theirs", "Cookie", "a=b", "Private-Token", "other", "Connection", "X-Hop", "X-Hop", "1").
					is(418, "X-Echo", "[redacted]", "Set-Cookie", "", "Writeproof-Status", "")
				r := f.requests()[i]
				rig.Equal(f.T, "the request", r.Method+" "+r.RequestURI, line)
				var got []string
				for _, name := range []string{"Authorization", "X-Flavor", "X-Tenant", "Cookie", "Private-Token", "X-Hop"} {
					got = append(got, r.Header.Values(name)...)
				}
				rig.Equal(f.T, "its headers", strings.Join(got, ","), "Bearer "+workersKey+",mint,ours")
			}
			f.call("POST /v1/search", `{"q" : 1}`).is(418).says(`{"q" : 1} [redacted]`)
			rig.Equal(f.T, "stored messages", f.Count("WRITEPROOF_INTENTS")+f.Count("WRITEPROOF_VERDICTS")+f.Count("WRITEPROOF_RESPONSES"), 0)
		},
	}, proxyCase{
		name: "an event arrives before the next is made",
		serve: func(w http.ResponseWriter, r *http.Request) {
			for _, part := range []string{"data: first\n\n" + workersKey[:12], workersKey[12:] + "\n\n"} {
				fmt.Fprint(w, part)
				_ = http.NewResponseController(w).Flush()
				select {
				case <-nextEvent:
				case <-r.Context().Done():
				}
			}
		},
		run: func(f *fixture) {
			response, err := f.send(f.T.Context(), "GET /v1/events", "")
			f.Check(err)
			defer response.Body.Close()
			first := make([]byte, len("data: first\n\n"))
			rig.Must(io.ReadFull(response.Body, first))
			close(nextEvent)
			rig.Equal(f.T, "the rest", string(rig.Must(io.ReadAll(response.Body))), "[redacted]"+strings.Repeat("*", len(workersKey)-10)+"\n\n")
		},
	}, proxyCase{
		name: "a file keeps its length, its ranges and its version",
		serve: func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Etag", `"1"`)
			http.ServeContent(w, r, "file.txt", time.Time{}, strings.NewReader(file))
		},
		run: func(f *fixture) {
			length := fmt.Sprint(len(file))
			f.call("GET /v1/file", "").is(200, "Content-Length", length, "Etag", `"1"`).says(file[:len(file)-len(workersKey)-1] + "[redacted]")
			f.call("HEAD /v1/file", "").is(200, "Content-Length", length)
			f.call("GET /v1/file", "", "Range", "bytes=-40").is(206, "Content-Length", "40").says("[redacted]")
			f.call("GET /v1/file", "", "If-None-Match", `"1"`).is(304)
		},
	}, proxyCase{
		name: "a secret is hidden in any encoding, or the response is",
		serve: func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Content-Encoding", r.URL.Query().Get("encoding"))
			if r.URL.RawQuery == "encoding=gzip" {
				zipped := gzip.NewWriter(w)
				defer zipped.Close()
				fmt.Fprintf(zipped, `{"a": "\u0073%s"}`, workersKey[1:])
				return
			}
			fmt.Fprintf(w, `{"a": "\u0073%s"}`, workersKey[1:])
		},
		run: func(f *fixture) {
			f.call("GET /v1/a?encoding=identity", "").is(200).says("[redacted]")
			f.call("GET /v1/a?encoding=gzip", "", "Accept-Encoding", "gzip, br").is(200, "Content-Encoding", "").says("[redacted]")
			f.call("GET /v1/a?encoding=br", "").problem(502, "read_failed")
		},
	}, proxyCase{
		name: "a body that breaks off is not taken for whole",
		serve: func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, strings.Repeat("x", 100<<10))
			panic(http.ErrAbortHandler)
		},
		run: func(f *fixture) {
			response, err := f.send(f.T.Context(), "GET /v1/a", "")
			f.Check(err)
			defer response.Body.Close()
			if _, err := io.ReadAll(response.Body); err == nil {
				f.T.Error("the body seems whole")
			}
		},
	}, proxyCase{
		name: "addresses under base_url become the proxy's",
		serve: func(w http.ResponseWriter, r *http.Request) {
			padding := map[string]int{"/long": 100 << 10}[r.URL.Path]
			reply(200, addresses+strings.Repeat(" ", padding)+"}", "Content-Type", "application/vnd.api+json",
				"Link", `<ORIGIN/v1/a?page=2>; rel="next", <ORIGIN/web>; rel="help"`, "Location", "ORIGIN/v1/a/1")(w, r)
		},
		run: func(f *fixture) {
			for _, line := range []string{"GET /v1/short", "GET /v1/long"} {
				want := strings.NewReplacer("ORIGIN/v1/a", f.url+"/v1/a", "ORIGIN/v1/b", f.url+"/v1/b", "ORIGIN", f.server.URL).Replace
				f.call(line, "").is(200, "Link", want(`<ORIGIN/v1/a?page=2>; rel="next", <ORIGIN/web>; rel="help"`), "Location", want("ORIGIN/v1/a/1")).says(want(addresses))
			}
		},
	}, proxyCase{
		name:  "a wait that the target names is kept",
		serve: reply(429, "slow down", "Retry-After", "600"),
		run: func(f *fixture) {
			f.call("GET /v1/a", "").is(429, "Retry-After", "600").says("slow down")
			f.call("GET /v1/a", "").problem(429, "too_many")
			rig.Equal(f.T, "requests", len(f.requests()), 1)
		},
	}, proxyCase{
		name: "a pause holds reads, and a target that is away gives 502",
		run: func(f *fixture) {
			f.server.Close()
			f.call("GET /v1/posts", "").problem(502, "read_failed")
			f.MustRun("targets", "pause", f.Target)
			f.Until("the pause", func() bool { return f.call("GET /v1/posts", "").StatusCode == http.StatusServiceUnavailable })
		},
	})
}
