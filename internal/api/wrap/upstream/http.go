package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/httptarget"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	// acceptTime is how long a server may take to accept a notification or a reply. Later messages wait for that.
	acceptTime = 10 * time.Second
	// goodbyeTime bounds the request that ends a session.
	goodbyeTime = time.Second
	idleTime    = 15 * time.Second
)

// URL reaches a server at the profile's address, with its credentials and its TLS settings.
// The worker's own HTTP client would not do, since it bounds the time and the size of a response.
func URL(t *profile.Target) Dialer {
	credentials := httptarget.New(t)
	reads := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: t.TLSConfig(), IdleConnTimeout: idleTime, MaxIdleConnsPerHost: 16}
	reads.Protocols = new(http.Protocols)
	reads.Protocols.SetHTTP1(true)
	// A used connection may be closing, which would make a write unclear for no good reason.
	writes := reads.Clone()
	writes.DisableKeepAlives = true
	return func(receiver Receiver) (Conn, error) {
		s := &session{target: t, credentials: credentials, reads: reads, writes: writes, receiver: receiver, requests: map[rpc.Key]context.CancelFunc{}}
		s.ctx, s.stop = context.WithCancel(context.Background())
		return s, nil
	}
}

// session speaks streamable HTTP or, to a server that lacks it, the older HTTP with SSE.
type session struct {
	target        *profile.Target
	credentials   *httptarget.Client
	reads, writes *http.Transport
	receiver      Receiver
	ctx           context.Context
	stop          context.CancelFunc

	mu sync.Mutex
	// id and revision come from the reply to "initialize". Both are empty in the revisions that have none.
	id, revision string
	// postTo is where messages go in HTTP with SSE. It is nil for streamable HTTP.
	postTo *url.URL
	// requests can end each request that has no reply yet.
	requests map[rpc.Key]context.CancelFunc
}

func (s *session) Send(o Outgoing) {
	if o.IsRequest() {
		s.startRequest(o)
		return
	}
	s.mu.Lock()
	hangUp, initialized := s.requests[rpc.KeyOf(o.CancelledID())], s.revision != ""
	s.mu.Unlock()
	if o.Method == rpc.Cancelled && hangUp != nil && !initialized {
		hangUp() // without a session, that is how a request is cancelled
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, acceptTime)
	defer cancel()
	res, failure := s.post(ctx, o)
	if failure != nil {
		return
	}
	res.Body.Close()
	if o.Method == rpc.Initialized && !s.usesSSE() {
		go s.listen()
	}
}

func (s *session) startRequest(o Outgoing) {
	ctx, hangUp := context.WithCancel(s.ctx)
	key := rpc.KeyOf(o.ID)
	s.mu.Lock()
	s.requests[key] = hangUp
	s.mu.Unlock()
	go func() {
		defer hangUp()
		s.request(ctx, o)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.requests, key)
	}()
}

func (s *session) usesSSE() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.postTo != nil
}

// newRequest has no GetBody, so net/http cannot send a body twice.
func (s *session) newRequest(ctx context.Context, method string, body []byte) (*http.Request, error) {
	req, err := s.credentials.Authorized(ctx, method)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "text/event-stream")
	if body != nil {
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		req.Header.Set("Accept", "application/json, text/event-stream")
		req.Header.Set("Content-Type", "application/json")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	req.URL = cmp.Or(s.postTo, req.URL)
	if s.id != "" {
		req.Header.Set(sessionHeader, s.id)
	}
	if s.revision != "" {
		req.Header.Set(revisionHeader, s.revision)
	}
	return req, nil
}

// post sends one message, once, and follows no redirect.
func (s *session) post(ctx context.Context, o Outgoing) (*http.Response, *transport.Failure) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if o.isLate() {
			got.Conn.Close() // it is this write's own, and nothing has been written to it
			return
		}
		connected.Store(true)
	}}
	req, err := s.newRequest(ctx, http.MethodPost, o.Raw)
	if err != nil {
		return nil, transport.Unsent(err)
	}
	if revision := o.Revision(); revision != "" {
		req.Header.Set(revisionHeader, revision)
		mirrorInHeaders(req.Header, o)
	}
	via := s.reads
	if !o.StartBy.IsZero() {
		via = s.writes
	}
	res, err := via.RoundTrip(req.WithContext(httptrace.WithClientTrace(ctx, trace)))
	switch {
	case err == nil:
		return res, nil
	case !connected.Load():
		return nil, transport.Unsent(err)
	}
	return nil, broken(err)
}

func broken(err error) *transport.Failure {
	return &transport.Failure{Class: task.Unknown, Cause: wire.CauseConnectionBroke, Detail: "the connection broke before an answer: " + err.Error()}
}

func (s *session) Close() {
	s.mu.Lock()
	known := s.id != ""
	s.mu.Unlock()
	if known {
		s.sayGoodbye()
	}
	s.end(errors.New("the session with the MCP server was closed"))
	s.reads.CloseIdleConnections()
}

// sayGoodbye may fail, since a server forgets a session by itself.
func (s *session) sayGoodbye() {
	ctx, cancel := context.WithTimeout(s.ctx, goodbyeTime)
	defer cancel()
	req, err := s.newRequest(ctx, http.MethodDelete, nil)
	if err != nil {
		return
	}
	if res, err := s.reads.RoundTrip(req); err == nil {
		res.Body.Close()
	}
}

func (s *session) end(cause error) {
	s.receiver.End(cause)
	s.stop()
}
