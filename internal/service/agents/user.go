package agents

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// ForUser returns the agent as it acts for one end user, or with "" for none. That user goes into each
// intent and request. It is cheap enough to call for every request.
func (a *Agent) ForUser(user string) (*Agent, error) {
	c, err := a.client.ForUser(user)
	if err != nil {
		return nil, err
	}
	forUser := *a
	forUser.client, forUser.user = c, user
	return &forUser, nil
}

// Owner is the agent, and the user that it acts for.
func (a *Agent) Owner() task.Owner { return task.Owner{Agent: a.name, User: a.user} }

// parse reads an intent, and gives it the agent's user.
func (a *Agent) parse(raw []byte) (*intent.Intent, error) { return intent.ParseFor(a.user, raw) }

// A user that is given and empty is refused everywhere. It is most likely a variable that was never
// set, and must not stand for the agent's own keys.

// UserInHeader returns the end user that an HTTP request names, or "".
func UserInHeader(header http.Header) (string, error) {
	values := header.Values(wire.UserHeader)
	if len(values) == 0 {
		return "", nil
	}
	if len(values) > 1 {
		return "", errors.New(wire.UserHeader + " must be given once")
	}
	if err := wire.CheckUser(values[0]); err != nil {
		return "", fmt.Errorf("%s: %w", wire.UserHeader, err)
	}
	return values[0], nil
}

// userOf returns the user of a request: the one among its fields, or the one that is named beside it.
func userOf(fields map[string]any, named string) (string, error) {
	user, ok := fields["user"].(string)
	switch {
	case fields["user"] == nil:
		return named, nil
	case !ok:
		return "", errors.New(`"user" must be a string`)
	case named != "" && user != named:
		return "", errors.New(`its "user" is not the one that the request names`)
	}
	return user, wire.CheckUser(user)
}
