package wrap

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
	"github.com/writeproof/writeproof/internal/api/wrap/upstream"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// answer is what became of a request to the server: its reply, or why there is none.
type answer struct {
	reply   *rpc.Message
	failure *transport.Failure
	// forgotten is true if the server turned the request away because it no longer knows the session.
	forgotten bool
}

// connection is one process of the server, or one session with it. It pairs replies with their requests.
type connection struct {
	upstream.Conn
	session *Session
	isFirst bool
	// replied is true once the server has answered anything.
	replied atomic.Bool
	// ended is closed when the process or the session has gone. The cause is set before.
	ended chan struct{}
	cause error

	mu sync.Mutex
	// pending is nil once the connection has ended.
	pending map[rpc.Key]func(answer)
}

// request sends a request, and calls done once, unless the request is forgotten first. A reply's done runs
// before the server's next message is read, which keeps them in order.
func (c *connection) request(o upstream.Outgoing, done func(answer)) {
	c.mu.Lock()
	isOpen := c.pending != nil
	if isOpen {
		c.pending[rpc.KeyOf(o.ID)] = done
	}
	c.mu.Unlock()
	if !isOpen {
		done(answer{failure: transport.Unsent(c.cause)})
		return
	}
	c.Send(o)
}

// start sends a request under an id of wrap's own.
func (c *connection) start(o upstream.Outgoing) (id json.RawMessage, answered <-chan answer) {
	id, done := c.session.ids.next(), make(chan answer, 1)
	o.Message = o.WithID(id)
	c.request(o, func(a answer) { done <- a })
	return id, done
}

// ask makes a request of wrap's own that changes nothing, and waits for as long as ctx lasts.
func (c *connection) ask(ctx context.Context, o upstream.Outgoing) answer {
	id, answered := c.start(o)
	select {
	case a := <-answered:
		return a
	case <-ctx.Done():
		c.forget(id)
		c.notify(rpc.NewCancellation(id, "no answer in time"))
		return answer{failure: &transport.Failure{Class: task.Unknown, Detail: "the MCP server did not answer " + o.Method + " in time"}}
	}
}

// notify sends a notification or a reply.
func (c *connection) notify(m *rpc.Message) { c.Send(upstream.Outgoing{Message: m}) }

// forget stops waiting for a reply. It gives the request's done, or nil if that has been taken.
func (c *connection) forget(id json.RawMessage) func(answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := rpc.KeyOf(id)
	done := c.pending[key]
	delete(c.pending, key)
	return done
}

func (c *connection) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

// Receive implements upstream.Receiver.
func (c *connection) Receive(m *rpc.Message) {
	if !m.IsReply() {
		c.session.fromServer(c, m)
		return
	}
	c.replied.Store(true)
	done := c.forget(m.ID)
	switch {
	case done != nil:
		done(answer{reply: m})
	case !c.session.ids.has(m.ID): // such as the late reply to a request that the host has cancelled
		c.session.host.tell(m)
	}
}

// Fail implements upstream.Receiver.
func (c *connection) Fail(id json.RawMessage, failure *transport.Failure) {
	if done := c.forget(id); done != nil {
		done(answer{failure: failure})
	}
}

// Forgotten implements upstream.Receiver. The connection ends first, so that another try gets a new one.
func (c *connection) Forgotten(id json.RawMessage, failure *transport.Failure) {
	done := c.forget(id)
	c.End(failure)
	if done != nil {
		done(answer{failure: failure, forgotten: true})
	}
}

// End implements upstream.Receiver.
func (c *connection) End(cause error) {
	c.mu.Lock()
	pending := c.pending
	if pending != nil {
		c.pending, c.cause = nil, cause
		close(c.ended)
	}
	c.mu.Unlock()
	if pending == nil {
		return
	}
	for _, done := range pending {
		done(answer{failure: &transport.Failure{Class: task.Unknown, Detail: "no answer: " + cause.Error()}})
	}
	c.session.serverEnded(c)
}

// diedWithProcess reports whether the connection has ended because nothing of the server is left running.
func (c *connection) diedWithProcess() bool {
	return c.hasEnded() && errors.Is(c.cause, upstream.ErrExited)
}
