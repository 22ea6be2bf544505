package mcptarget

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/duration"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// session is one connection to the server. It ends when its last reference is released.
type session struct {
	client *Client
	sdk    *mcp.ClientSession
	guard  *guard
	// process is nil for a server at a URL.
	process *process
	// address is that of the profile.Base that the session was started with.
	address    string
	started    time.Time
	references atomic.Int32
	tools      atomic.Pointer[toolList]
	// suspect is set after anything that may mean that the session has ended or its tools have changed.
	suspect atomic.Bool
	// ended is set once the connection can no longer be read.
	ended atomic.Bool
	// forgotten is set once a request that is no write has been told that the server does not know the session.
	forgotten atomic.Bool
}

// handshakeVersion is the last version of the protocol whose sessions start with "initialize".
const handshakeVersion = "2025-11-25"

// connect gives a session with one reference. A command is greeted with "initialize" first, because
// older servers hang or exit on any other first request, whereas one that is too new answers with an error.
func (c *Client) connect(ctx context.Context, base profile.Base) (*session, *transport.Failure) {
	if c.web == nil {
		if s, failure, declined := c.connectAs(ctx, base, handshakeVersion); !declined {
			return s, failure
		}
	}
	s, failure, _ := c.connectAs(ctx, base, "")
	return s, failure
}

// connectAs offers a version of the protocol, or the SDK's latest. It reports whether the server answered with an error.
func (c *Client) connectAs(parent context.Context, base profile.Base, version string) (_ *session, _ *transport.Failure, declined bool) {
	s := &session{client: c, address: base.Address, started: time.Now()}
	s.references.Add(1)
	// The SDK would otherwise call a tool again when it asks for more input.
	options := &mcp.ClientOptions{MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true}, Capabilities: &mcp.ClientCapabilities{}}
	conn := &guard{session: s, calls: map[jsonrpc.ID]*exchange{}, taskOnly: map[string]bool{}}
	s.guard = conn
	if c.web != nil {
		conn.transport = streamable(c.web, base, conn)
	} else {
		var err error
		if s.process, err = c.startProcess(parent, base); err != nil {
			return nil, transport.Unsent(err), false
		}
		conn.transport = s.process
		options.ToolListChangedHandler = func(context.Context, *mcp.ToolListChangedRequest) { s.suspect.Store(true) }
	}

	x := &exchange{request: &transport.Request{Base: base}}
	ctx, cancel := context.WithTimeout(x.attachTo(parent), c.target.Timeout)
	defer cancel()
	sdk := mcp.NewClient(&mcp.Implementation{Name: "writeproof", Version: "1"}, options)
	var err error
	if s.sdk, err = sdk.Connect(ctx, conn, &mcp.ClientSessionOptions{ProtocolVersion: version}); err != nil {
		s.release()
		_, declined = errors.AsType[*jsonrpc.Error](err)
		return nil, s.setupFailure(ctx, x, "start a session", err), declined && (s.process == nil || s.process.fault() == nil)
	}
	if failure := s.listTools(parent, base); failure != nil {
		s.release()
		return nil, failure, false
	}
	return s, nil, false
}

func (s *session) release() {
	if s.references.Add(-1) > 0 {
		return
	}
	if s.process != nil {
		_ = s.process.Close() // first, since the SDK would wait for a process that does not read
	}
	if s.sdk != nil {
		_ = s.sdk.Close() // the server forgets a session by itself
	}
}

// isForgotten asks the server whether it still knows the session.
func (s *session) isForgotten(ctx context.Context, base profile.Base) bool {
	x := &exchange{request: &transport.Request{Base: base}}
	_ = s.sdk.Ping(x.attachTo(ctx), nil) // only the HTTP status counts
	return s.forgotten.Load()
}

// setupFailure explains why the session could not be started or its tools listed. No tool was called.
// The failure has a status only if the server refused the credentials or asked for a pause.
func (s *session) setupFailure(ctx context.Context, x *exchange, step string, err error) *transport.Failure {
	s.suspect.Store(true)
	switch r := x.refusal; {
	case r != nil:
		f := transport.Unsent(fmt.Errorf("cannot %s: the MCP server answered %d %s", step, r.Status, http.StatusText(r.Status)))
		f.TokenRenewed = r.RenewToken(r.Status, r.Class)
		if r.Class != task.Unknown {
			f.Status, f.RetryAfter = r.Status, transport.RetryAfter(r.Header)
			if !f.TokenRenewed && r.Class == task.Unauthorized {
				f.Class = r.Class
			}
		}
		return f
	case x.failure != nil && x.failure.Class != task.Unknown:
		return x.failure
	case s.process != nil && s.process.fault() != nil:
		err = s.process.fault()
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = fmt.Errorf("the MCP server did not answer within %s", duration.Format(s.client.target.Timeout))
		if s.process != nil && s.sdk == nil {
			err = fmt.Errorf("%w. If it is slow to start, raise the target's timeout%s", err, s.process.otherOutput())
		}
	case x.failure != nil:
		err = x.failure
	}
	return transport.Unsent(fmt.Errorf("cannot %s: %w", step, err))
}

// call makes one tool call. What became of it is read from the exchange and never from the SDK's
// error, which does not tell a call that never ran from one whose response was lost.
func (s *session) call(ctx context.Context, x *exchange) (*transport.Response, *transport.Failure) {
	ctx, cancel := context.WithDeadline(x.attachTo(ctx), x.window.Deadline)
	defer cancel()
	x.cancel = cancel
	_, err := s.sdk.CallTool(ctx, &mcp.CallToolParams{Name: x.request.Spec.Tool, Arguments: arguments(x.request)})
	if reply := x.reply.Load(); reply != nil {
		if reply.Error != nil {
			s.suspect.Store(true)
		}
		return ResponseOf(reply, x.status, x.header)
	}
	s.suspect.Store(true)
	lost := &transport.Failure{Class: task.Unknown}
	switch {
	case x.refusal != nil:
		return x.refusal, nil
	case x.failure != nil:
		return nil, x.failure
	case !x.started:
		return nil, transport.Unsent(errors.New("the session with the MCP server had ended"))
	case s.process != nil && s.process.fault() != nil:
		lost.Detail = "no answer: " + s.process.fault().Error()
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		lost.Detail = "no answer within " + duration.Format(s.client.target.Timeout)
	default:
		lost.Cause = wire.CauseConnectionBroke
		lost.Detail = fmt.Sprint("the connection broke before an answer: ", err)
	}
	return nil, lost
}
