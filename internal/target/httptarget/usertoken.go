package httptarget

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

const (
	// maxUsers is how many users' tokens one target keeps. Past that, the one that was used longest ago goes.
	maxUsers = 16384
	// maxTokenBytes is more than servers take in a header.
	maxTokenBytes = 16 << 10
	// maxSourceBytes and maxSourceDepth bound the answer or the file that holds a token.
	maxSourceBytes, maxSourceDepth = 256 << 10, 100
	// sourceTimeout bounds a request to the source, during which its task holds one of the target's slots.
	sourceTimeout = 10 * time.Second
	// userTokenLife is how long a token is used whose source names no expiry.
	userTokenLife = time.Minute
)

var errUnknownUser = errors.New("the source of user_token knows no such user")

// userTokens keeps the tokens of a target's end users.
type userTokens struct {
	settings *profile.UserToken
	endpoint *http.Client
	byUser   *lru.Cache[string, *tokens]
}

func newUserTokens(t *profile.Target) *userTokens {
	byUser, _ := lru.New[string, *tokens](maxUsers) // it fails only for a size below 1
	return &userTokens{settings: t.UserToken, byUser: byUser, endpoint: &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: t.TLSConfig(), MaxIdleConnsPerHost: t.Concurrency, IdleConnTimeout: keepIdle,
		},
		CheckRedirect: noRedirect, Timeout: sourceTimeout,
	}}
}

// ForUser returns a client whose requests have an end user's token, which it tells to the secrets of own.
// It shares the connections of c, so it needs no closing.
func (c *Client) ForUser(user string, own *profile.Target) *Client {
	forUser := *c
	forUser.tokens, forUser.userSecrets = c.users.of(user), own.Secrets
	return &forUser
}

func (u *userTokens) of(user string) *tokens {
	if known, ok := u.byUser.Get(user); ok {
		return known
	}
	fresh := newTokens(func(ctx context.Context) (*accessToken, *transport.Failure) { return u.fetch(ctx, user) })
	if known, ok, _ := u.byUser.PeekOrAdd(user, fresh); ok {
		return known
	}
	return fresh
}

// fetch asks the source. Its failures quote neither the user nor the source's answer, since they are stored and logged.
func (u *userTokens) fetch(ctx context.Context, user string) (*accessToken, *transport.Failure) {
	var data []byte
	var retryAfter time.Duration
	var err error
	if u.settings.IsFile() {
		data, err = u.readFile(user)
	} else {
		data, retryAfter, err = u.request(ctx, user)
	}
	var token *accessToken
	if err == nil {
		token, err = u.parse(data, time.Now())
	}
	switch {
	case errors.Is(err, errUnknownUser):
		return nil, &transport.Failure{Class: task.Unauthorized, Detail: transport.NothingSent + err.Error(), NoUserToken: true}
	case err != nil:
		detail := transport.NothingSent + "the source of user_token gave no token: " + err.Error()
		return nil, &transport.Failure{Class: task.Unsent, Detail: detail, RetryAfter: retryAfter, NoUserToken: true}
	}
	return token, nil
}

func (u *userTokens) readFile(user string) ([]byte, error) {
	path, ok := u.settings.File(user)
	if !ok {
		return nil, fmt.Errorf("%w: its id cannot be the name of a file", errUnknownUser)
	}
	data, err := source.ReadFile(path, maxSourceBytes)
	pathErr, hasPath := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil:
		return data, nil
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.EISDIR), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ENAMETOOLONG):
		return nil, errUnknownUser
	case hasPath:
		return nil, pathErr.Err
	}
	return nil, fmt.Errorf("the file is larger than %d KiB", maxSourceBytes>>10)
}

func (u *userTokens) request(ctx context.Context, user string) (body []byte, retryAfter time.Duration, err error) {
	address, ok := u.settings.URL(user)
	if !ok {
		return nil, 0, fmt.Errorf("%w: its id cannot be a part of the url", errUnknownUser)
	}
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, address, nil) // URL has parsed it
	req.Header = http.Header{"Accept": {"application/json"}, "User-Agent": {"writeproof"}, "Cache-Control": {"no-cache"}}
	if err := u.settings.SetHeaders(req.Header); err != nil {
		return nil, 0, err
	}
	req.Host = req.Header.Get("Host")
	response, err := u.endpoint.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return nil, 0, withURL.Err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxSourceBytes+1))
	switch status := response.StatusCode; {
	case status == http.StatusNotFound:
		return nil, 0, errUnknownUser
	case status == http.StatusTooManyRequests:
		return nil, transport.RetryAfter(response.Header), errors.New("it answered 429 Too Many Requests")
	case status/100 != 2:
		return nil, 0, fmt.Errorf("it answered %d %s", status, http.StatusText(status))
	case len(body) > maxSourceBytes:
		return nil, 0, fmt.Errorf("its answer is larger than %d KiB", maxSourceBytes>>10)
	}
	return body, 0, err
}

// parse finds the token and its expiry in what the source gave.
func (u *userTokens) parse(data []byte, now time.Time) (*accessToken, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	text := string(data)
	var document any = text
	if u.settings.Token != nil {
		if parsed, err := canon.ParseLenient(data, maxSourceDepth); err == nil {
			document = parsed
		}
		value, _ := u.settings.Token.One(document, &expr.Vars{Bytes: data}) // its error could quote the token
		text, _ = value.(string)
		if text == "" {
			return nil, fmt.Errorf("`%s` finds no text in what it holds", u.settings.Token)
		}
	}
	text = strings.TrimSpace(text)
	if text == "" || len(text) > maxTokenBytes || !source.ValidHeaderValue(text) {
		return nil, fmt.Errorf("a token is one line of 1 to %d bytes", maxTokenBytes)
	}
	token := &accessToken{ofUser: text, renewAt: now.Add(userTokenLife)}
	if u.settings.ExpiresAt == nil {
		return token, nil
	}
	value, err := u.settings.ExpiresAt.One(document, &expr.Vars{Bytes: data})
	if err == nil && value == nil {
		return token, nil
	}
	expiry, ok := parseExpiry(value)
	if !ok {
		return nil, errors.New("expires_at gives neither an RFC 3339 time nor Unix seconds")
	}
	// One that has expired already serves the request that asked for it, and the target judges it.
	token.renewAt = expiry.Add(-min(renewEarly, max(expiry.Sub(now), 0)/10))
	return token, nil
}

// latestExpiry is in the year 9999, in Unix seconds.
const latestExpiry = 253_402_300_799

func parseExpiry(value any) (time.Time, bool) {
	text := strings.Trim(string(expr.Marshal(value)), `"`)
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 {
		return time.UnixMilli(int64(min(seconds, latestExpiry) * 1000)), true
	}
	at, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	return clock.Later(at, time.Unix(0, 0)), err == nil // the zero time would mean "never"
}
