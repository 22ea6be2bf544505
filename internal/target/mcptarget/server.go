package mcptarget

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/transport"
)

// capacity is what the calls of one command share. A call takes capacity/concurrency of it, so that each
// client's own limit holds even beside a client that has another.
const capacity = 1 << 40

// lateReplyWait is how long a write that has timed out may keep other calls waiting. Too short, and a slow
// server is ended in the middle of a write; too long, and one lost reply holds up the whole target.
const lateReplyWait = 5 * time.Second

// server keeps the session with one MCP server, for all clients that reach it.
type server struct {
	// key is the server's in Commands.
	key string
	// clients counts those that are not closed. Without any, no session is kept between calls.
	clients atomic.Int32
	// calls and turn are used for a command only. Reads and queries count as calls too.
	calls *semaphore.Weighted
	turn  *turn
	// connecting is held while the session is checked or replaced.
	connecting chan struct{}
	// unreachable is true if the last attempt to connect failed.
	unreachable atomic.Bool

	mu      sync.Mutex
	current *session
}

func newServer(key string) *server {
	return &server{key: key, calls: semaphore.NewWeighted(capacity), turn: newTurn(), connecting: make(chan struct{}, 1)}
}

// retain gives the current session, if there is one, with a reference for the caller.
func (s *server) retain() *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.references.Add(1)
	}
	return s.current
}

// replace makes a session, which may be nil, the current one. The old one ends once no call uses it.
func (s *server) replace(next *session) {
	s.mu.Lock()
	old := s.current
	s.current = nil
	if next != nil && s.clients.Load() > 0 {
		next.references.Add(1)
		s.current = next
	}
	s.mu.Unlock()
	if old != nil {
		old.release()
	}
}

// acquire gives a session that must be released. One that has had trouble, or whose list of tools is
// old, is first tested by listing its tools, and is replaced if that fails.
func (c *Client) acquire(ctx context.Context, base profile.Base) (*session, *transport.Failure) {
	waiting, cancel := context.WithTimeout(ctx, c.target.Timeout)
	defer cancel()
	select {
	case c.server.connecting <- struct{}{}:
		defer func() { <-c.server.connecting }()
	case <-waiting.Done():
		return nil, transport.Unsent(errors.New("no session with the MCP server in time"))
	}
	if s := c.server.retain(); s != nil {
		usable := s.address == base.Address && !s.ended.Load() && !s.forgotten.Load()
		suspect := s.suspect.Swap(false)
		if usable && (suspect || time.Since(s.tools.Load().listed) > maxToolsAge) {
			failure := s.listTools(ctx, base)
			if failure != nil && (failure.Status != 0 || failure.NoUserToken || ctx.Err() != nil) { // a new session would do no better
				s.release()
				return nil, failure
			}
			usable = failure == nil
		}
		if usable {
			return s, nil
		}
		c.server.replace(nil)
		s.release()
	}
	s, failure := c.connect(ctx, base)
	c.server.unreachable.Store(failure != nil)
	if failure != nil {
		c.log.Warn().Str("cause", c.target.Secrets.Redact(strings.TrimPrefix(failure.Detail, transport.NothingSent))).Msg("cannot reach the MCP server")
		return nil, failure
	}
	c.server.replace(s)
	return s, nil
}

// callWeight is the part of the server's capacity that one call takes.
func (c *Client) callWeight() int64 {
	if c.web != nil {
		return 0
	}
	return capacity / int64(c.target.Concurrency)
}

// startCall waits until a call may be made, and gives a session for it. The caller must call endCall.
func (c *Client) startCall(ctx context.Context, base profile.Base) (*session, *transport.Failure) {
	if c.server.calls.Acquire(ctx, c.callWeight()) != nil {
		return nil, transport.Unsent(errors.New("the time was up before the MCP server could take another call"))
	}
	s, failure := c.acquire(ctx, base)
	if failure != nil {
		c.server.calls.Release(c.callWeight())
	}
	return s, failure
}

// endCall lets the next call in. A write that has timed out may still be running, and a command that
// takes one call at a time may lose the next write to it. So that write keeps its place until it is
// answered after all. If that does not happen soon, the process is ended.
func (c *Client) endCall(s *session, x *exchange) {
	end := func() {
		s.guard.forget(x)
		s.release()
		c.server.calls.Release(c.callWeight())
	}
	stillRunning := x.write && x.started && x.failure == nil && x.reply.Load() == nil
	if !stillRunning || s.process == nil || c.target.Concurrency > 1 {
		end()
		return
	}
	go func() {
		defer end()
		select {
		case <-x.replied:
		case <-s.process.exited:
		case <-time.After(min(c.target.Timeout, lateReplyWait)):
			c.log.Warn().Msg("the MCP server has not answered a write, and is ended so that the next call cannot overlap it")
			c.server.replace(nil)
		}
	}()
}
