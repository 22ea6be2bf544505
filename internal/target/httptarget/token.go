package httptarget

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/oauth2"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// renewEarly is how long before its expiry an access token is replaced, or half its life if that is less.
const renewEarly = time.Minute

// accessToken is an OAuth2 access token, or the token of an end user.
type accessToken struct {
	// header is the Authorization header for the first, and ofUser the text of the second.
	header, ofUser string
	// renewAt is zero for a token that names no expiry.
	renewAt time.Time
}

// purpose keeps apart what a token is used for: a target may accept it for reads and not for writes.
type purpose int

const (
	forReads purpose = iota
	forWrites
)

// tokens keeps a target's access token, or one user's. It never makes a request to the target, so it cannot repeat one.
type tokens struct {
	fetch func(context.Context) (*accessToken, *transport.Failure)
	// fetching is held during a fetch, so that one serves all who wait.
	fetching chan struct{}

	mu      sync.Mutex
	current *accessToken
	// refused holds, for each purpose, the first token that the target has refused since it last accepted one.
	refused [2]*accessToken
}

func newTokens(fetch func(context.Context) (*accessToken, *transport.Failure)) *tokens {
	return &tokens{fetch: fetch, fetching: make(chan struct{}, 1)}
}

// noRedirect keeps the credentials for a source of tokens from being taken elsewhere.
func noRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

func newOAuth2Tokens(t *profile.Target) *tokens {
	endpoint := &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: t.TLSConfig(), DisableKeepAlives: true},
		CheckRedirect: noRedirect,
	}
	return newTokens(func(ctx context.Context) (*accessToken, *transport.Failure) {
		token, err := fetchOAuth2(ctx, t, endpoint)
		if err != nil {
			return nil, noToken(err)
		}
		return token, nil
	})
}

func (t *tokens) usable() *accessToken {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a := t.current; a != nil && (a.renewAt.IsZero() || time.Now().Before(a.renewAt)) {
		return a
	}
	return nil
}

// Prepare gets an access token, if the target needs one, so that a send does not have to wait for it.
func (c *Client) Prepare(ctx context.Context, _ *transport.Request) error {
	_, _ = c.token(ctx) // the send meets any failure again
	return nil
}

// CheckToken returns why the client has no token, or nil.
func (c *Client) CheckToken(ctx context.Context) *transport.Failure {
	_, failure := c.token(ctx)
	return failure
}

// token gives nil for a target that needs none.
func (c *Client) token(ctx context.Context) (*accessToken, *transport.Failure) {
	t := c.tokens
	if t == nil {
		return nil, nil
	} else if a := t.usable(); a != nil {
		return a, nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.target.Timeout)
	defer cancel()
	select {
	case t.fetching <- struct{}{}:
		defer func() { <-t.fetching }()
	case <-ctx.Done():
		failure := noToken(ctx.Err())
		failure.NoUserToken = c.users != nil
		return nil, failure
	}
	if a := t.usable(); a != nil {
		return a, nil
	}
	a, failure := t.fetch(ctx)
	if failure != nil {
		return nil, failure
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.current = a
	return a, nil
}

// tokenWithin gives a send its token. If fetching one took much of the window, it leaves the send
// to the next claim, since a request with little time left would end unclear.
func (c *Client) tokenWithin(ctx context.Context, window strategies.Window) (*accessToken, *transport.Failure) {
	if c.tokens == nil {
		return nil, nil
	} else if a := c.tokens.usable(); a != nil {
		return a, nil
	}
	ctx, cancel := context.WithDeadline(ctx, window.Deadline)
	defer cancel()
	latest := time.Now().Add(time.Until(window.Deadline) / 4)
	a, failure := c.token(ctx)
	if failure == nil && time.Now().After(latest) {
		failure = transport.Unsent(errors.New("fetching an access token left too little time"))
		failure.NoUserToken = c.users != nil
		return nil, failure
	}
	return a, failure
}

func fetchOAuth2(ctx context.Context, t *profile.Target, endpoint *http.Client) (*accessToken, error) {
	config, err := t.OAuth2.Config()
	if err != nil {
		return nil, err
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, endpoint))
	if err != nil {
		return nil, err
	}
	t.Secrets.Add(token.AccessToken, token.RefreshToken)
	a := &accessToken{header: token.Type() + " " + token.AccessToken}
	if !source.ValidHeaderValue(a.header) {
		return nil, errors.New("the token has a control character")
	}
	if !token.Expiry.IsZero() {
		a.renewAt = token.Expiry.Add(-min(renewEarly, time.Until(token.Expiry)/2))
	}
	return a, nil
}

// noToken is the failure of a request that had no token. The token endpoint's body is left out: it
// could hold a token that is not known as a secret.
func noToken(err error) *transport.Failure {
	answered, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return transport.Unsent(fmt.Errorf("no access token: %w", err))
	}
	status := answered.Response.StatusCode
	f := transport.Unsent(fmt.Errorf("the token endpoint answered %d", status))
	if answered.ErrorCode != "" {
		f.Detail += ", " + answered.ErrorCode + " " + answered.ErrorDescription
	}
	switch class := defaultClass(status); {
	case class == task.Throttled:
		f.RetryAfter = transport.RetryAfter(answered.Response.Header)
	case class != task.Unknown && answered.ErrorCode != "temporarily_unavailable" && answered.ErrorCode != "server_error":
		f.Class, f.Status = task.Unauthorized, status
	}
	return f
}

// renewer gives the RenewToken function for a response to a request with that token. A new token is
// not worth a try after a 403, or if the token before this one was refused too.
func (t *tokens) renewer(a *accessToken, use purpose) func(int, task.Class) bool {
	return func(status int, class task.Class) bool {
		if a == nil {
			return false
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		refused := class == task.Unauthorized
		if t.current == a && (refused || status == http.StatusUnauthorized) {
			t.current = nil
		}
		switch {
		case !refused:
			t.refused[use] = nil
			return false
		case status == http.StatusForbidden:
			return false
		case t.refused[use] == nil:
			t.refused[use] = a
		}
		return t.refused[use] == a
	}
}
