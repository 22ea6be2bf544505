// Package mcptarget calls the tools of an MCP server, over stdio or streamable HTTP. It makes at most
// one call for each send, whatever the SDK would do by itself.
package mcptarget

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/httptarget"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// Client calls the tools of one target. It is safe for concurrent use.
type Client struct {
	target   *profile.Target
	log      zerolog.Logger
	commands *Commands
	server   *server
	// web carries the requests to a server at a URL. It is nil for a command.
	web *httptarget.Client
	// turn is the target's. It is nil for a URL.
	turn    *turn
	closing sync.Once
	// users has the clients of the end users. It is nil for a target without user_token, and in those clients.
	users *lru.Cache[string, *Client]
}

// New returns a client that connects when it first has to.
func New(t *profile.Target, log zerolog.Logger, commands *Commands) *Client {
	c := &Client{target: t, log: log, commands: commands}
	if t.IsCommand() {
		c.server, c.turn = commands.join(t)
		return c
	}
	c.server, c.web = newServer(""), httptarget.New(t)
	c.server.clients.Add(1)
	if t.UserToken != nil {
		c.users = newUserClients()
	}
	return c
}

// Close ends the session as soon as no call uses it. A later call gets a new session, which ends with
// that call unless another client has the same command.
func (c *Client) Close() {
	c.endSession()
	if c.users != nil {
		c.users.Purge()
	}
	if c.web != nil {
		c.web.Close()
	}
}

func (c *Client) endSession() {
	c.closing.Do(func() { c.commands.leave(c.server) })
	c.server.unreachable.Store(false) // a reload may have put that right
	c.server.replace(nil)
}

// Tools lists the server's tools.
func (c *Client) Tools(ctx context.Context, base profile.Base) ([]*mcp.Tool, error) {
	s, failure := c.acquire(ctx, base)
	if failure != nil {
		return nil, errors.New(strings.TrimPrefix(failure.Detail, transport.NothingSent))
	}
	defer s.release()
	return s.tools.Load().all, nil
}

// Prepare connects, and checks a call against the server's tools. It does not wait for a server that
// could not be reached the last time.
func (c *Client) Prepare(ctx context.Context, r *transport.Request) error {
	if c.server.unreachable.Load() {
		return nil
	}
	s, failure := c.acquire(ctx, r.Base)
	if failure != nil {
		return nil // the call meets the failure again, and reports it
	}
	defer s.release()
	return s.tools.Load().check(r)
}

// Send is the only function that calls a tool for a write.
func (c *Client) Send(ctx context.Context, r *transport.Request, window strategies.Window) (*transport.Response, *transport.Failure) {
	ctx, cancel := context.WithDeadline(ctx, window.Deadline)
	defer cancel()
	began, latest := time.Now(), time.Now().Add(time.Until(window.Deadline)/2)
	s, failure := c.startCall(ctx, r.Base)
	if failure != nil {
		return nil, failure
	}
	x := newCall(r, window)
	x.write = true
	defer c.endCall(s, x)
	if err := s.tools.Load().check(r); err != nil {
		// Prepare can judge the next attempt by a new session. With an older one, it has let this write pass before.
		failure = transport.Unsent(err)
		if s.started.Before(began) {
			failure.Class = task.Refused
		}
		return nil, failure
	}
	if time.Now().After(latest) { // a call with little time left would end unclear
		return nil, transport.Unsent(errors.New("waiting for the MCP server left too little time"))
	}
	response, failure := s.call(ctx, x)
	if response != nil && x.maybeForgotten && s.isForgotten(ctx, r.Base) {
		// A server answers 404 to a session that it does not know, and runs nothing. But a gateway in front
		// of it may have passed the call on first. So this counts as a send that was turned away, as by a
		// 429: the write is looked for before it is sent again. Any other 404 stays unknown.
		response.Class, response.ToolError = task.Throttled, ""
	}
	return response, failure
}

// Fetch calls a tool that changes nothing. If the session turns out to have ended, it tries a new one.
func (c *Client) Fetch(ctx context.Context, r *transport.Request) (*transport.Response, *transport.Failure) {
	for first := true; ; first = false {
		s, failure := c.startCall(ctx, r.Base)
		if failure != nil {
			return nil, failure
		}
		deadline := time.Now().Add(c.target.Timeout)
		x := newCall(r, strategies.Window{StartBy: deadline, Deadline: deadline})
		// The server's error for a tool that cannot be called must not be taken for a missing resource.
		if err := s.tools.Load().callable(r.Spec.Tool); err != nil {
			s.suspect.Store(true)
			c.endCall(s, x)
			return nil, transport.Unsent(err)
		}
		response, failure := s.call(ctx, x)
		c.endCall(s, x)
		// Some servers answer 400 in place of 404 for a session that they have forgotten.
		ended := (failure != nil && failure.Class == task.Unsent) || (response != nil && response.Status == http.StatusBadRequest)
		if !first || !ended || ctx.Err() != nil {
			return response, failure
		}
	}
}

// Preview names the tool, and the server's address or program.
func (c *Client) Preview(r *transport.Request) (transport.Preview, error) {
	p := transport.Preview{Method: "CALL", Header: map[string]string{}}
	if c.web == nil {
		args, _, err := c.target.Command(r.Base)
		if err == nil {
			p.URL = fmt.Sprintf("%s on %s", r.Spec.Tool, args[0])
		}
		return p, err
	}
	post, err := c.web.Preview(&transport.Request{Spec: r.Spec, Base: r.Base, URL: r.Base.URL, Header: r.Header})
	delete(post.Header, "Accept")
	p.URL, p.Header = fmt.Sprintf("%s on %s", r.Spec.Tool, post.URL), post.Header
	return p, err
}

// arguments gives an empty object for a call that has none.
func arguments(r *transport.Request) json.RawMessage {
	if len(r.Body) == 0 {
		return json.RawMessage("{}")
	}
	return r.Body
}
