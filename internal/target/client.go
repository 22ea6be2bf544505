// Package target binds an intent to its target's profile, makes its write, lookups and reads, and
// interprets the responses. The packages below it carry the requests, over HTTP or MCP.
package target

import (
	"context"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/httptarget"
	"github.com/writeproof/writeproof/internal/target/mcptarget"
	"github.com/writeproof/writeproof/internal/target/transport"
)

// ErrUnknownOperation means that the target's profile lacks the intent's operation.
var ErrUnknownOperation = errors.New("unknown operation")

// Transport carries requests to one target. Send and Fetch give either a response or a failure.
type Transport interface {
	// Prepare gets ready for a write, such as by starting a session. An error means that the target
	// does not take this write. A target that cannot be reached is no error here: Send reports it.
	Prepare(ctx context.Context, r *transport.Request) error
	// Send delivers a write at most once, and no byte of it outside the window.
	Send(ctx context.Context, r *transport.Request, window strategies.Window) (*transport.Response, *transport.Failure)
	// Fetch makes a request that changes nothing. It may repeat it.
	Fetch(ctx context.Context, r *transport.Request) (*transport.Response, *transport.Failure)
	// Preview describes a request, without its body.
	Preview(r *transport.Request) (transport.Preview, error)
	Close()
}

// Client talks to one target. It is safe for concurrent use.
type Client struct {
	target    *profile.Target
	transport Transport
	log       zerolog.Logger
	commands  *mcptarget.Commands
	// user is empty unless the client makes its requests with that end user's token.
	user string
	// longLists says until when a lookup request is too costly to be made for each write.
	longLists *lru.Cache[string, time.Time]
}

// Option configures a Client.
type Option func(*Client)

// WithLog sends what an MCP server prints on its standard error, and failures to reach it, to a log.
func WithLog(log zerolog.Logger) Option { return func(c *Client) { c.log = log } }

// WithTransport has the client make its requests through a connection that somebody else keeps.
func WithTransport(t Transport) Option { return func(c *Client) { c.transport = t } }

// New returns a client that connects when it first has to.
func New(t *profile.Target, options ...Option) *Client {
	c := &Client{target: t, log: zerolog.Nop(), commands: new(mcptarget.Commands)}
	c.longLists, _ = lru.New[string, time.Time](longListsToKeep) // it fails only for a size below 1
	for _, apply := range options {
		apply(c)
	}
	switch {
	case c.transport != nil:
	case t.MCP != nil:
		c.transport = mcptarget.New(t, c.log, c.commands)
	default:
		c.transport = httptarget.New(t)
	}
	return c
}

// HasOperation reports whether the profile has an operation of that name.
func (c *Client) HasOperation(name string) bool {
	return c.target.Operations[name] != nil || name == profile.UnlistedWrite && c.target.Proxy.SendsUnlisted()
}

// Close lets the requests in flight finish, closes the connections, and ends an MCP server's process.
func (c *Client) Close() { c.transport.Close() }
