package httpapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/limit"
	"github.com/writeproof/writeproof/internal/service/agents"
)

// The limits, which openapi.json states too. Open requests and streams are counted per member and per worker.
const (
	// maxBodyBytes leaves an MCP message room around the largest intent.
	maxBodyBytes    = wire.MaxIntentBytes + 64<<10
	maxOpenRequests = 512
	maxOpenStreams  = 16
	maxWait         = wire.MaxStatusWait
	// transferTimeout is how long a caller may take to send a body, or to take an answer or an event.
	transferTimeout = 30 * time.Second
	// memoryPatience is how long a large request waits for room in memory: to be read, and again to be parsed.
	memoryPatience = 10 * time.Second
)

// authenticate checks the token and the limits, and reads the body.
func (a *API) authenticate(next handler) http.Handler {
	admit := func(w http.ResponseWriter, r *http.Request) *problem {
		// A deadline that cannot be set means that the connection has gone.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(transferTimeout))
		member, ok := a.identify(r)
		if !ok {
			w.Header().Set("WWW-Authenticate", `Bearer realm="writeproof"`)
			return fail(unauthorized, `send "Authorization: Bearer TOKEN", with a token that the worker's configuration lists under access`)
		}
		user, err := agents.UserInHeader(r.Header)
		if err != nil {
			return fail(badRequest, "%v", err)
		}
		release, ok := a.openRequests.TryAcquire(member.Name, 1)
		if !ok {
			return fail(tooMany, "%s has %d requests open on this worker: let some end first", member.Name, maxOpenRequests)
		}
		defer release()
		ctx, account := a.memory.Open(r.Context(), member.Name)
		defer account.Close()
		body, p := a.takeBody(ctx, w, r, member.Name)
		if p != nil {
			return p
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // or it would cut a wait short
		return next(w, call{Request: r.WithContext(ctx), member: member, user: user, body: body})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(maxWait + 3*transferTimeout))
		if p := admit(w, r); p != nil {
			p.write(w)
		}
	})
}

func (a *API) identify(r *http.Request) (config.Member, bool) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return config.Member{}, false
	}
	return a.Config().Access.Identify(strings.TrimSpace(token))
}

// takeBody reads a request's body once there is room for its bytes, and reserves the memory to parse it.
func (a *API) takeBody(ctx context.Context, w http.ResponseWriter, r *http.Request, member string) ([]byte, *problem) {
	size := r.ContentLength
	switch {
	case size > maxBodyBytes:
		return nil, overLimit()
	case size < 0: // it is not known
		size = maxBodyBytes
	}
	if !limit.IsSmall(size) {
		waiting, cancel := context.WithTimeout(ctx, memoryPatience)
		defer cancel()
		release, ok := a.memory.Unparsed.Acquire(waiting, member, size)
		if !ok {
			_, _ = io.CopyN(io.Discard, r.Body, size) // many clients read no answer until they have sent it all
			return nil, noRoom()
		}
		defer release()
	}
	body, p := readBody(w, r)
	if p == nil && limit.Reserve(ctx, body) != nil {
		return nil, noRoom()
	}
	return body, p
}

func noRoom() *problem {
	return fail(tooMany, "%v, and did nothing with this one: send it again", limit.ErrBusy)
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, *problem) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	switch _, tooLong := errors.AsType[*http.MaxBytesError](err); {
	case tooLong:
		return nil, overLimit()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fail(badRequest, "the body did not arrive within %s", transferTimeout)
	case err != nil:
		return nil, fail(badRequest, "the body did not arrive whole: %v", err)
	}
	return body, nil
}

func overLimit() *problem {
	return fail(tooLarge, "an intent has at most %d bytes (512 KiB)", wire.MaxIntentBytes)
}

func forAgents(next handler) handler {
	return func(w http.ResponseWriter, c call) *problem {
		if c.member.Role != config.RoleAgent {
			return fail(forbidden, "only an agent's token can write, cancel or query, and this one is a %s's", c.member.Role)
		}
		return next(w, c)
	}
}

// sees reports whether the caller may read an agent's tasks.
func (c call) sees(agent string) bool {
	return c.member.Role != config.RoleAgent || c.member.Name == agent
}

// agent is the agent that a query is about. It is empty if a viewer or a reviewer names none.
func (c call) agent(query url.Values) (string, *problem) {
	switch named := query.Get("agent"); {
	case named == "" && c.member.Role == config.RoleAgent:
		return c.member.Name, nil
	case named != "" && !wire.ValidName(named):
		return "", badName("an agent", named)
	case !c.sees(named):
		return "", fail(forbidden, "an agent sees only its own tasks")
	default:
		return named, nil
	}
}

// askedUser is the end user that a query is about: the header's, or its own. It is empty if neither names one.
func (c call) askedUser(query url.Values) (string, *problem) {
	named := query.Get("user")
	if named == "" {
		return c.user, nil
	}
	if c.user != "" && named != c.user {
		return "", fail(badRequest, "the query and %s name different users: give one, or the same in both", wire.UserHeader)
	}
	if err := wire.CheckUser(named); err != nil {
		return "", fail(badRequest, "%v", err)
	}
	return named, nil
}

// acting returns the caller's agent, as it acts for the request's user.
func (a *API) acting(c call) (*agents.Agent, *problem) {
	agent, err := a.Service.Agent(c.member.Name)
	if err == nil {
		agent, err = agent.ForUser(c.user)
	}
	if err != nil {
		return nil, fail(forbidden, "%v", err)
	}
	return agent, nil
}

func badName(what, name string) *problem {
	return fail(badRequest, "%.80q cannot be the name of %s: a name has 1 to 64 letters, digits, _ and -", name, what)
}

// query refuses a parameter that is unknown, repeated or empty: a typo must not widen a filter.
func (c call) query(known ...string) (url.Values, *problem) {
	query, err := url.ParseQuery(c.URL.RawQuery)
	if err != nil {
		return nil, fail(badRequest, "the query cannot be read: %.200v", err)
	}
	for name, values := range query {
		switch {
		case !slices.Contains(known, name):
			return nil, fail(badRequest, "unknown query parameter %.64q: this path takes %q", name, known)
		case len(values) > 1 || values[0] == "":
			return nil, fail(badRequest, "the query parameter %q takes one value", name)
		}
	}
	return query, nil
}
