package wrap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/singleflight"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
	"github.com/writeproof/writeproof/internal/api/wrap/upstream"
)

// restartTime is how long a new process gets to answer "initialize". Most hosts give up after as much.
const restartTime = time.Minute

var errClosed = errors.New("the session has ended")

// server keeps the connection to the server. When that has ended, the next request starts another and
// tells it what the host has told the last, so that the host's session goes on.
type server struct {
	session    *Session
	restarting singleflight.Group

	mu sync.Mutex
	// latest may still be starting, and current has been told everything.
	latest, current *connection
	closed          bool
	// hello is the host's "initialize", and greeted the notification that follows it.
	hello, greeted *rpc.Message
	// settings has the host's requests whose effect lasts, such as a subscription.
	settings map[string]*rpc.Message
	// meta has what each request must state in the revisions that have no "initialize".
	meta json.RawMessage
	name string
}

// running gives the connection if it can take a request now, and otherwise nil.
func (s *server) running() *connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil || s.current.hasEnded() {
		return nil
	}
	return s.current
}

// connect gives a connection, and starts the server if it has to. A start goes on when ctx ends.
func (s *server) connect(ctx context.Context) (*connection, error) {
	if c := s.running(); c != nil {
		return c, nil
	}
	select {
	case started := <-s.restarting.DoChan("", func() (any, error) { return s.start() }):
		c, _ := started.Val.(*connection)
		return c, started.Err
	case <-ctx.Done():
		return nil, errors.New("the MCP server is still starting")
	}
}

func (s *server) start() (*connection, error) {
	if c := s.running(); c != nil {
		return c, nil
	}
	c, setup, err := s.dial()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), restartTime)
	defer cancel()
	for _, m := range setup {
		if !m.IsRequest() {
			c.notify(m)
			continue
		}
		_, err := resultOf(c.ask(ctx, upstream.Outgoing{Message: m}))
		if err != nil && m.Method == rpc.Initialize {
			c.Close()
			return nil, fmt.Errorf("cannot start the MCP server again: %w", err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = c
	return c, nil
}

// dial also gives the messages that bring the new connection to where the last one was.
func (s *server) dial() (_ *connection, setup []*rpc.Message, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, nil, errClosed
	}
	c := &connection{session: s.session, isFirst: s.latest == nil, ended: make(chan struct{}), pending: map[rpc.Key]func(answer){}}
	c.Conn, err = s.session.Dial(c)
	if err != nil {
		return nil, nil, err
	}
	s.latest = c
	setup = slices.AppendSeq([]*rpc.Message{s.hello, s.greeted}, maps.Values(s.settings))
	return c, slices.DeleteFunc(setup, func(m *rpc.Message) bool { return m == nil }), nil
}

// close ends the server for good.
func (s *server) close() {
	s.mu.Lock()
	s.closed = true
	c := s.latest
	s.mu.Unlock()
	if c != nil {
		c.Close()
	}
}

// noteSent keeps what a message from the host says about the session.
func (s *server) noteSent(m *rpc.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case m.Method == rpc.Initialized:
		s.greeted = m
	case m.Method == rpc.Initialize:
		s.meta = nil // the host has tried a later revision, which the server lacks
	case m.IsRequest() && m.Revision() != "":
		stated := rpc.Get(m.Params, "_meta")
		s.meta = nil
		for _, name := range []string{mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientInfo, mcp.MetaKeyClientCapabilities} {
			if value := rpc.Get(stated, name); value != nil {
				s.meta = rpc.Set(s.meta, value, name)
			}
		}
	}
}

// noteAccepted keeps a request of the host that the server has accepted, if its effect lasts.
func (s *server) noteAccepted(request *rpc.Message, result json.RawMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch request.Method {
	case rpc.Initialize:
		s.hello, s.name = request, rpc.Text(rpc.Get(result, "serverInfo", "name"))
	case rpc.Discover, rpc.ListTools:
		if name := rpc.Text(rpc.Get(result, "_meta", mcp.MetaKeyServerInfo, "name")); name != "" {
			s.name = name
		}
	case "logging/setLevel":
		s.settings[request.Method] = request
	case "resources/subscribe":
		s.settings["resource "+rpc.Text(rpc.Get(request.Params, "uri"))] = request
	case "resources/unsubscribe":
		delete(s.settings, "resource "+rpc.Text(rpc.Get(request.Params, "uri")))
	}
}

// ownName is the name that the server gives itself. It may be empty.
func (s *server) ownName() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.name
}

// hostCapability gives one of the capabilities that the host has stated, or nil.
func (s *server) hostCapability(name string) json.RawMessage {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.meta == nil && s.hello != nil {
		return rpc.Get(s.hello.Params, "capabilities", name)
	}
	return rpc.Get(s.meta, mcp.MetaKeyClientCapabilities, name)
}

// newRequest makes a request of wrap's own, in the revision that the host speaks. It gets its id when it is sent.
func (s *server) newRequest(method string, params json.RawMessage) *rpc.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.meta != nil {
		params = rpc.Set(params, s.meta, "_meta")
	}
	return rpc.NewRequest(json.RawMessage("0"), method, params)
}

// resultOf gives an error for a failure, and for a reply that is an error.
func resultOf(a answer) (json.RawMessage, error) {
	switch {
	case a.failure != nil:
		return nil, a.failure
	case a.reply.Error != nil:
		return nil, fmt.Errorf("the MCP server answered: %.300s", rpc.Text(rpc.Get(a.reply.Error, "message")))
	}
	return a.reply.Result, nil
}
