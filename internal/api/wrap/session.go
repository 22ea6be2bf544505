// Package wrap stands between an MCP host and one server. It passes every message on as it is, but for the
// calls of tools that write: each of those becomes a task, which the worker in this process sends to the same server.
//
//	session.go, relay.go     what passes through
//	server.go, connection.go the server's process, and starting it again
//	tools.go                 which tools write
//	write.go, sender.go      a write's way to the worker, and from there to the server
//	result.go                what the model is told
package wrap

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
	"github.com/writeproof/writeproof/internal/api/wrap/upstream"
	"github.com/writeproof/writeproof/internal/service/calls"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/target"
)

const (
	// lastReadsTime is how long requests that change nothing may still take to leave once the host's input has ended.
	lastReadsTime = 2 * time.Second
	// remembered bounds each of a session's memories, such as of refusals, or of writes that outlast their callers.
	remembered = 512
)

// Options is what a session needs.
type Options struct {
	Dial   upstream.Dialer
	Worker Worker
	// ID tells this session's tasks from those of other sessions with the same server.
	ID    string
	Agent string
	// Person is named as the one who decided, when an approval is asked for in the host.
	Person string
	Log    zerolog.Logger
}

// Worker is the worker in this process.
type Worker interface {
	// IsRead reports whether calls of a tool pass through. The server is named as it names itself.
	IsRead(server string, tool *mcp.Tool) bool
	// Serve makes a profile for the server, and has its requests made through the transport. Each call replaces the last profile.
	Serve(context.Context, Server, target.Transport) (Profile, error)
	// Services waits until the worker can take a call.
	Services(context.Context) (*calls.Service, *operators.Service, error)
	// ConsoleURL is where a person can decide. It may be empty.
	ConsoleURL() string
}

// Server is what an MCP server says of itself.
type Server struct {
	Name  string
	Tools []*mcp.Tool
}

// Profile picks the operation for a call of a tool. Its error is for the model to read.
type Profile func(tool string, arguments json.RawMessage) (Operation, error)

// Operation is how a call is made.
type Operation struct {
	Target, Name string
	// Unattended is true unless a person wrote the operation, and so expects to be asked about it.
	Unattended    bool
	NeedsApproval bool
}

// Session is one host's session with one server.
type Session struct {
	Options
	ids       *ownIDs
	host      *host
	server    *server
	tools     *tools
	callers   *callers
	questions *questions
	sender    *sender
	// refused has the calls that writeproof_repeat can make, by the id that their refusal named.
	// repeatable has the identities of those that it has made.
	refused    *lru.Cache[string, toolCall]
	repeatable *lru.Cache[string, struct{}]
	// missed has, by a call's identity, the key of the task whose answer crossed the host's cancellation.
	missed *lru.Cache[string, string]

	// hosted ends with the host's input, with the cause that Serve returns. life ends a little later.
	hosted, life context.Context
	endHosted    context.CancelCauseFunc
	endLife      context.CancelFunc
	// starting keeps a goroutine from being added to running while Serve waits for them.
	starting sync.Mutex
	running  sync.WaitGroup
}

// Start starts the server. The session writes to the host on out. It must be closed.
func Start(options Options, out io.Writer) (*Session, error) {
	s := &Session{Options: options, ids: newOwnIDs(), host: &host{out: out, batches: map[rpc.Key]*batch{}}}
	s.server = &server{session: s, settings: map[string]*rpc.Message{}}
	s.tools = &tools{session: s}
	s.callers = &callers{host: s.host, waiting: map[rpc.Key]*caller{}, paused: map[resumeKey]*caller{}, answered: newMemory[func()]()}
	s.questions = &questions{host: s.host, ids: s.ids, open: map[rpc.Key]question{}}
	s.sender = &sender{session: s, writes: newMemory[*write]()}
	s.refused, s.repeatable, s.missed = newMemory[toolCall](), newMemory[struct{}](), newMemory[string]()
	s.life, s.endLife = context.WithCancel(context.Background())
	s.hosted, s.endHosted = context.WithCancelCause(s.life)
	if _, err := s.server.connect(s.life); err != nil {
		s.endLife()
		return nil, err
	}
	return s, nil
}

func newMemory[V any]() *lru.Cache[string, V] {
	memory, _ := lru.New[string, V](remembered) // it fails only for a size below 1
	return memory
}

// Serve relays until the host's input or ctx ends. It fails if the server ends before it has answered anything.
// The server is still there afterwards, for the writes that are under way.
func (s *Session) Serve(ctx context.Context, in io.Reader) error {
	go func() {
		err := rpc.ReadLines(in, s.takeLine)
		if err != nil {
			err = fmt.Errorf("cannot read from the MCP host: %w", err)
		}
		s.endHosted(err)
	}()
	select {
	case <-ctx.Done():
	case <-s.hosted.Done():
	}
	s.starting.Lock()
	s.endHosted(nil)
	s.starting.Unlock()
	defer time.AfterFunc(lastReadsTime, s.endLife).Stop()
	s.running.Wait()
	if err := context.Cause(s.hosted); err != context.Canceled { //nolint:errorlint // that is the very cause that nil stands for
		return err
	}
	return nil
}

// Close ends the server. What it says until then still reaches the host.
func (s *Session) Close() {
	s.endLife()
	s.server.close()
}

// background runs work that Serve waits for. It does nothing once the host has gone.
func (s *Session) background(work func(context.Context)) {
	s.starting.Lock()
	defer s.starting.Unlock()
	if s.hosted.Err() == nil {
		s.running.Go(func() { work(s.life) })
	}
}

// serverEnded is called once for each connection.
func (s *Session) serverEnded(c *connection) {
	s.tools.changes.Add(1)
	s.questions.cancelAll(c)
	switch {
	case s.hosted.Err() != nil:
	case c.isFirst && !c.replied.Load():
		s.endHosted(c.cause) // such as for a wrong argument, which another start would not mend
	default:
		s.Log.Warn().Err(c.cause).Msg("the MCP server is started again when it is needed")
	}
}
