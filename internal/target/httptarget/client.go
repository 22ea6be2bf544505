// Package httptarget makes HTTP requests to a target. It never repeats a write and never follows a redirect.
package httptarget

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// Client holds the connections to one target. It is safe for concurrent use.
type Client struct {
	target    *profile.Target
	pool      *pool
	downloads *http.Transport
	// tokens is nil for a target without OAuth2, unless the client is one user's.
	tokens *tokens
	// users is nil for a target without user_token, and userSecrets unless the client is one user's.
	users       *userTokens
	userSecrets *secret.Set
	// large is a semaphore for this target's share of the large responses in memory, and largeQueries for
	// the half of that which queries may take.
	large, largeQueries chan struct{}
}

// New returns a client that connects when it first has to.
func New(t *profile.Target) *Client {
	c := &Client{target: t, pool: newPool(t.Concurrency, t.TLSConfig()), large: make(chan struct{}, maxLargePerTarget)}
	c.largeQueries = make(chan struct{}, maxLargePerTarget/2)
	c.downloads = newDownloads(t.Timeout, t.TLSConfig())
	if t.OAuth2 != nil {
		c.tokens = newOAuth2Tokens(t)
	}
	if t.UserToken != nil {
		c.users = newUserTokens(t)
	}
	return c
}

// Close closes the idle connections. A request in flight runs to its end, and then closes its own.
func (c *Client) Close() {
	c.pool.close()
	c.downloads.CloseIdleConnections()
	if c.users != nil {
		c.users.endpoint.CloseIdleConnections()
	}
}

// Send makes a write request, at most once, and reads its response.
func (c *Client) Send(ctx context.Context, r *transport.Request, window strategies.Window) (*transport.Response, *transport.Failure) {
	s, failure := c.StartWrite(ctx, r, window)
	if failure != nil {
		return nil, failure
	}
	return s.ReadAll()
}

// Fetch makes a request that changes nothing, and reads its response.
func (c *Client) Fetch(ctx context.Context, r *transport.Request) (*transport.Response, *transport.Failure) {
	s, failure := c.StartRead(ctx, r)
	if failure != nil {
		return nil, failure
	}
	return s.ReadAll()
}

// StartWrite is the only function that sends a write over HTTP. It returns when the response begins.
func (c *Client) StartWrite(ctx context.Context, r *transport.Request, window strategies.Window) (*Stream, *transport.Failure) {
	token, failure := c.tokenWithin(ctx, window)
	if failure != nil {
		return nil, failure
	}
	req, err := c.build(r, token)
	if err != nil {
		return nil, transport.Unsent(err)
	}
	// A reused connection may die under the request, which makes the send unclear. That risk is only
	// taken where an unclear send can be repeated without asking a person.
	var cn *conn
	if r.Repeatable {
		cn = c.pool.take(originOf(r.URL), keepForWrites)
	}
	if r.OnSent != nil {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { r.OnSent() }})
	}
	return c.roundTrip(ctx, cn, req, window, c.tokens.renewer(token, forWrites))
}

// StartRead makes a request that may be repeated freely. It returns when the response begins.
func (c *Client) StartRead(ctx context.Context, r *transport.Request) (*Stream, *transport.Failure) {
	token, failure := c.token(ctx)
	if failure != nil {
		return nil, failure
	}
	deadline := time.Now().Add(c.target.Timeout)
	for reuse := true; ; reuse = false {
		req, err := c.build(r, token)
		if err != nil {
			return nil, transport.Unsent(err)
		}
		var cn *conn
		if reuse {
			cn = c.pool.take(originOf(r.URL), keepIdle)
		}
		s, failure := c.roundTrip(ctx, cn, req, strategies.Window{StartBy: deadline, Deadline: deadline}, c.tokens.renewer(token, forReads))
		if failure == nil {
			s.query = r.Query
			return s, nil
		}
		// The server may have been closing an idle connection, which says nothing about the target.
		if cn == nil || failure.Status != 0 || ctx.Err() != nil || time.Now().After(deadline) {
			return nil, failure
		}
	}
}

// roundTrip makes one request, once: on cn, or on a new connection if cn is nil.
func (c *Client) roundTrip(ctx context.Context, cn *conn, req *http.Request, w strategies.Window, renew func(status int, class task.Class) bool) (*Stream, *transport.Failure) {
	if time.Now().Round(0).After(w.StartBy) {
		if cn != nil {
			c.pool.put(cn)
		}
		return nil, transport.Unsent(transport.ErrLate)
	}
	s := &Stream{client: c, conn: cn, RenewToken: renew}
	s.ctx, s.cancel = context.WithDeadline(ctx, w.Deadline)
	var err error
	if cn == nil {
		if s.conn, err = c.pool.dial(s.ctx, originOf(req.URL), w.StartBy); err != nil {
			return nil, s.fail(err)
		}
	}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(req.Header))
	s.conn.socket.startRequest(w)
	if err := s.start(req.WithContext(s.ctx)); err != nil {
		return nil, s.fail(err)
	}
	return s, nil
}

func (c *Client) build(r *transport.Request, token *accessToken) (*http.Request, error) {
	token = cmp.Or(token, &accessToken{})
	if c.users != nil && c.userSecrets == nil {
		return nil, errors.New("the target has user_token, and the request is for no user")
	}
	if token.ofUser != "" {
		c.userSecrets.AddUserToken(token.ofUser)
	}
	req := &http.Request{Method: r.Method, URL: r.URL, Header: http.Header{
		"Accept": {"application/json, */*;q=0.5"}, "User-Agent": {"writeproof"},
	}}
	if len(r.Body) > 0 {
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(r.Body)), int64(len(r.Body))
	}
	maps.Copy(req.Header, r.Defaults)
	err := c.target.SetHeaders(req.Header, r.Spec, r.Base, token.ofUser)
	maps.Copy(req.Header, r.Header)
	req.Host = req.Header.Get("Host")
	if token.header != "" {
		req.Header.Set("Authorization", token.header)
	}
	return req, err
}

// Preview describes a request without its body. Headers that the profile marks as secret are masked.
func (c *Client) Preview(r *transport.Request) (transport.Preview, error) {
	req, err := c.build(r, nil)
	if err != nil {
		return transport.Preview{}, err
	}
	c.target.MaskHeaders(req.Header, r.Spec)
	maps.Copy(req.Header, r.Header)
	p := transport.Preview{Method: r.Method, URL: r.URL.String(), Header: map[string]string{}}
	for name := range req.Header {
		p.Header[name] = req.Header.Get(name)
	}
	return p, nil
}

// defaultClass is what a status means unless the profile says otherwise.
func defaultClass(status int) task.Class {
	switch status {
	case http.StatusTooManyRequests, http.StatusProxyAuthRequired, http.StatusMisdirectedRequest, http.StatusLocked, http.StatusTooEarly:
		return task.Throttled // the request was not carried out, and may succeed later
	case http.StatusUnauthorized, http.StatusForbidden:
		return task.Unauthorized
	case http.StatusConflict, http.StatusPreconditionFailed:
		return task.Stale
	case http.StatusRequestTimeout:
		return task.Unknown
	}
	switch status / 100 {
	case 2:
		return task.OK
	case 4:
		return task.Refused
	}
	return task.Unknown
}
