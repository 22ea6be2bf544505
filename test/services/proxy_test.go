//go:build services

package services

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/writeproof/writeproof/test/rig"
)

// fault is what the network does to a request.
type fault string

const (
	noFault     fault = "no fault"
	lostRequest fault = "lost request"
	lostAnswer  fault = "lost answer"
	// lateRequest breaks the connection at once, and delivers the request after the first look for it.
	lateRequest fault = "late request"
	// badGateway delivers the request, and answers 502.
	badGateway fault = "bad gateway"
	// throttled answers 429 in place of delivering the request.
	throttled fault = "throttled"
)

const lateBy = 700 * time.Millisecond

// A plan chooses the fault for a write that the proxy sees for the nth time, from 1.
type plan func(body []byte, nth int) fault

// once is the plan that hits the first send of every write.
func once(f fault) plan {
	return func(_ []byte, nth int) fault {
		if nth == 1 {
			return f
		}
		return noFault
	}
}

// lossyProxy stands between a worker and a server. Writes follow its plan, and every fifth read is lost.
type lossyProxy struct {
	url      string
	upstream *url.URL
	plan     plan

	mu     sync.Mutex
	held   bool
	spared bool
	reads  int
	seen   map[string]int
	faults map[fault]int
	// sessionIDs holds each MCP session that a request has named.
	sessionIDs map[string]bool
}

func startProxy(t testing.TB, upstream string, p plan) *lossyProxy {
	t.Helper()
	u, err := url.Parse(upstream)
	rig.Check(t, err)
	proxy := &lossyProxy{upstream: u, plan: p, seen: map[string]int{}, faults: map[fault]int{}, sessionIDs: map[string]bool{}}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	proxy.url = server.URL
	return proxy
}

// writes counts the write requests so far, by what was done to them.
func (p *lossyProxy) writes() map[fault]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.faults)
}

// total counts the write requests so far.
func (p *lossyProxy) total() (sum int) {
	for _, count := range p.writes() {
		sum += count
	}
	return sum
}

func (p *lossyProxy) sessions() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.sessionIDs)
}

// spareReads stops the proxy from losing reads, for what reads only once.
func (p *lossyProxy) spareReads() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spared = true
}

// holdReads throttles every read, which uses up no attempt however long it lasts, or stops doing so.
func (p *lossyProxy) holdReads(held bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held = held
}

// loseNextRead makes the next read the one in five that is lost.
func (p *lossyProxy) loseNextRead() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reads = 4
}

func (p *lossyProxy) choose(r *http.Request, body []byte) fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	if id := r.Header.Get("Mcp-Session-Id"); id != "" {
		p.sessionIDs[id] = true
	}
	if r.Method == http.MethodGet {
		if p.held {
			return throttled
		}
		if p.reads++; p.reads%5 == 0 && !p.spared {
			return lostRequest
		}
		return noFault
	}
	write := r.Method + " " + r.RequestURI + " " + r.Header.Get("If-Match") + " " + string(body)
	p.seen[write]++
	f := p.plan(body, p.seen[write])
	p.faults[f]++
	return f
}

func (p *lossyProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // The worker was killed before its request was whole.
	}
	// A request that has left is delivered, whatever becomes of the worker.
	out := r.Clone(context.WithoutCancel(r.Context()))
	out.RequestURI, out.URL.Scheme, out.URL.Host, out.Host = "", p.upstream.Scheme, p.upstream.Host, p.upstream.Host
	if len(body) > 0 {
		out.Body = io.NopCloser(bytes.NewReader(body))
	}
	f := p.choose(r, body)
	switch f {
	case throttled:
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
		return
	case lostRequest:
		hangUp(w)
		return
	case lateRequest:
		hangUp(w)
		time.Sleep(lateBy)
	}
	response, err := direct.RoundTrip(out)
	if err != nil {
		hangUp(w)
		return
	}
	defer response.Body.Close()
	switch f {
	case noFault:
		maps.Copy(w.Header(), response.Header)
		if link := response.Header.Get("Link"); link != "" { // as if the server knew this address for its own
			w.Header().Set("Link", strings.ReplaceAll(link, p.upstream.String(), p.url))
		}
		w.WriteHeader(response.StatusCode)
		if r.Method == http.MethodGet { // An MCP server's stream of events has no end.
			_ = http.NewResponseController(w).Flush()
			defer context.AfterFunc(r.Context(), func() { _ = response.Body.Close() })()
		}
		_, _ = io.Copy(w, response.Body) // The worker may be gone.
	case badGateway:
		w.WriteHeader(http.StatusBadGateway)
	case lostAnswer:
		hangUp(w)
	}
}

func hangUp(w http.ResponseWriter) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		conn.Close()
	}
}
