package target

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/target/httptarget"
	"github.com/writeproof/writeproof/internal/target/mcptarget"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// ErrNeedsUser means that a target has user_token, and that a request for it names no user.
var ErrNeedsUser = errors.New(`"user" is missing`)

// ForUser returns the client that makes an end user's requests, with their token, and hides that token in what
// comes back. For a target without user_token it is c itself. It is cheap to make, and must not be closed.
func (c *Client) ForUser(user string) (*Client, error) {
	if c.target.UserToken == nil || c.user != "" && c.user == user {
		return c, nil
	}
	if c.user != "" {
		return nil, errors.New("the client is another user's")
	}
	if user == "" {
		return nil, fmt.Errorf("%w: %s makes each request with the token of an end user", ErrNeedsUser, c.target.Name)
	}
	forUser := *c
	forUser.user = user
	switch shared := c.transport.(type) {
	case *httptarget.Client:
		forUser.target = c.target.ForUser()
		forUser.transport = shared.ForUser(user, forUser.target)
	case *mcptarget.Client:
		forUser.transport, forUser.target = shared.ForUser(user)
	default:
		return nil, fmt.Errorf("%s has user_token, which a connection that all users share cannot use", c.target.Name)
	}
	return &forUser, nil
}

// Secrets hides the target's credentials, and the tokens that the client has used for its user.
func (c *Client) Secrets() *secret.Set { return c.target.Secrets }

// Secrets hides the credentials that the write has been made or read with.
func (w *Write) Secrets() *secret.Set { return w.client.Secrets() }

// CheckUser asks the source of a target's user_token for a user's token, and says why there is none.
func CheckUser(ctx context.Context, t *profile.Target, user string) error {
	web := httptarget.New(t)
	defer web.Close()
	failure := web.ForUser(user, t.ForUser()).CheckToken(ctx)
	if failure == nil {
		return nil
	}
	return errors.New(t.Secrets.Redact(strings.TrimPrefix(failure.Detail, transport.NothingSent)))
}

// HasUserToken reports whether the write is made with an end user's token.
func (w *Write) HasUserToken() bool { return w.client.user != "" }

// usersOwn makes a name that stands for something at the target stand for it in one user's account. Without
// user_token there is one account, and the name stays as it is.
func (c *Client) usersOwn(name string) string {
	if c.user == "" {
		return name
	}
	return profile.Escape(c.user) + "/" + name
}

// concernsOneUser reports whether a failure is about one user's token or limits, and so says nothing about the target.
func (c *Client) concernsOneUser(r task.Response) bool {
	if c.user == "" || r.Class == task.OK {
		return false
	}
	switch r.HTTPStatus {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests:
		return true
	}
	return r.NoUserToken || r.Class == task.Unauthorized || r.Class == task.Throttled && r.HTTPStatus < http.StatusInternalServerError
}
