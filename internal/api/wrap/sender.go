package wrap

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/mcptarget"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	// readTime bounds a lookup or a read-back, with the start of a new process for it.
	readTime = 30 * time.Second
	// lateReplyTime is how long a write's reply is still awaited after its caller has left. Too short, and a
	// write that was nearly done becomes unclear; too long, and it holds up the next, since most servers never answer a cancelled call.
	lateReplyTime = 5 * time.Second
	// unattendedTime is how long a write may take that leaves while nobody waits, as after an approval.
	unattendedTime = 10 * time.Minute
)

// write is a call of this session that has become a task.
type write struct {
	caller *caller
	// request is the host's. It may name writeproof_repeat, and not the tool that is called.
	request       *rpc.Message
	needsApproval bool

	mu    sync.Mutex
	sends int
	// reply is the server's to the latest send, whatever its size. The store keeps only so much of it.
	reply *rpc.Message
}

// ownReply is nil if the latest send got none, and for a write of another session, which is nil itself.
func (w *write) ownReply() *rpc.Message {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.reply
}

func (w *write) setReply(reply *rpc.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reply = reply
}

// maySend is the last check before a send. The first one leaves only while the host waits, or after an approval.
func (w *write) maySend(hostWaits bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sends == 0 && !hostWaits && !w.needsApproval {
		return false
	}
	w.sends++
	w.reply = nil
	return true
}

// sender is the worker's transport: it makes the worker's tool calls on the host's own connection.
type sender struct {
	session *Session
	// writes goes by the task's key.
	writes *lru.Cache[string, *write]
}

// Prepare starts the server if it has ended, so that this does not use up the send's time. Send reports a failure.
func (s *sender) Prepare(ctx context.Context, _ *transport.Request) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.session.hosted, cancel)()
	_, _ = s.session.server.connect(ctx)
	return nil
}

// Send is the only function that calls a tool for a write. The window bounds when the call leaves. Its reply is awaited
// for as long as the host waits.
func (s *sender) Send(ctx context.Context, r *transport.Request, window strategies.Window) (*transport.Response, *transport.Failure) {
	w, known := s.writes.Get(r.Key)
	if !known {
		return nil, transport.Unsent(errors.New("the session no longer has the call"))
	}
	ctx, cancel := context.WithDeadline(ctx, window.StartBy)
	defer cancel()
	c, err := s.session.server.connect(ctx)
	if err != nil {
		return nil, transport.Unsent(err)
	}
	hostWaits := w.caller.ctx.Err() == nil
	if s.session.hosted.Err() != nil || !w.maySend(hostWaits) {
		return nil, transport.Unsent(errNobodyWaits)
	}
	waiting := w.caller.ctx
	if !hostWaits {
		waiting, cancel = context.WithTimeout(s.session.hosted, unattendedTime)
		defer cancel()
	}
	a := s.converse(waiting, c, w, r, window.StartBy)
	w.setReply(a.reply)
	response, failure := responseOf(a)
	// Once the server has answered or died, nothing more can come of the call. After any other failure its timeout counts.
	isOver := a.reply != nil || c.diedWithProcess() || time.Now().After(window.Deadline)
	if failure != nil {
		failure.Over = isOver
		return nil, failure
	}
	response.Over = isOver
	return response, nil
}

// converse makes one call, which takes several requests if the server needs input or answers with an MCP task.
// All of them are one send: the server has asked for each.
func (s *sender) converse(waiting context.Context, c *connection, w *write, r *transport.Request, startBy time.Time) answer {
	request := w.request
	for isFirst := true; ; isFirst = false {
		o := s.session.outgoing(addressed(request, r))
		o.StartBy = startBy
		id, answered := c.start(o)
		a := awaitReply(waiting, c, id, answered)
		if a.failure != nil && !isFirst {
			a.failure.Class = task.Unknown // the earlier requests have run
		}
		if a.failure != nil {
			return a
		}
		key, isInterim := interimKey(w.request, a.reply.Result)
		if !isInterim {
			return a
		}
		request = s.session.callers.pause(w.caller, a.reply, key, c.ended)
		if request == nil {
			return answer{failure: &transport.Failure{Class: task.Unknown, Detail: "the tool had begun, and the call was not taken to its end"}}
		}
		startBy = time.Now().Add(readTime)
	}
}

// addressed gives the host's request with the tool and the arguments that the worker sends. As a rule they are the same.
func addressed(request *rpc.Message, r *transport.Request) *rpc.Message {
	if request.Method != rpc.CallTool {
		return request
	}
	call := toolCallOf(request)
	if call.name != r.Spec.Tool {
		request = request.With(rpc.Marshal(r.Spec.Tool), "params", "name")
	}
	if call.name != r.Spec.Tool || r.Spec.Body != nil {
		request = request.With(argumentsOf(r), "params", "arguments")
	}
	return request
}

func argumentsOf(r *transport.Request) json.RawMessage {
	if len(r.Body) == 0 {
		return json.RawMessage("{}")
	}
	return rpc.OneLine(r.Body)
}

// awaitReply waits for as long as the host does, passes on its cancellation, and then waits a little more.
func awaitReply(waiting context.Context, c *connection, id json.RawMessage, answered <-chan answer) answer {
	select {
	case a := <-answered:
		return a
	case <-waiting.Done():
	}
	if cancelled, ok := errors.AsType[*cancellation](context.Cause(waiting)); ok {
		c.notify(cancelled.With(id, "params", "requestId"))
	}
	select {
	case a := <-answered:
		return a
	case <-time.After(lateReplyTime):
		c.forget(id)
		return answer{failure: &transport.Failure{Class: task.Unknown, Detail: "no answer by the time that the host stopped waiting"}}
	}
}

// Fetch calls a tool that changes nothing. If the server ends meanwhile, it tries a new one.
func (s *sender) Fetch(ctx context.Context, r *transport.Request) (*transport.Response, *transport.Failure) {
	ctx, cancel := context.WithTimeout(ctx, readTime)
	defer cancel()
	params := rpc.Set(rpc.Set(nil, rpc.Marshal(r.Spec.Tool), "name"), argumentsOf(r), "arguments")
	for isFirst := true; ; isFirst = false {
		c, err := s.session.server.connect(ctx)
		if err != nil {
			return nil, transport.Unsent(err)
		}
		// The server's "tool not found" must not be taken for a missing resource.
		reader, err := s.session.tools.find(ctx, r.Spec.Tool)
		if err == nil && reader.raw == nil {
			err = errors.New("the MCP server does not list the tool " + r.Spec.Tool)
		}
		if err != nil {
			return nil, transport.Unsent(err)
		}
		a := c.ask(ctx, s.session.outgoing(s.session.server.newRequest(rpc.CallTool, params)))
		if a.failure == nil || !isFirst || !c.hasEnded() {
			return responseOf(a)
		}
	}
}

func responseOf(a answer) (*transport.Response, *transport.Failure) {
	if a.failure != nil {
		return nil, a.failure
	}
	reply := &jsonrpc.Response{Result: a.reply.Result}
	if a.reply.Error != nil {
		protocolError := new(jsonrpc.Error)
		_ = json.Unmarshal(a.reply.Error, protocolError) // one that cannot be read is an error all the same
		reply.Error = protocolError
	}
	return mcptarget.ResponseOf(reply, 0, nil)
}

// Preview names the tool.
func (s *sender) Preview(r *transport.Request) (transport.Preview, error) {
	return transport.Preview{Method: "CALL", URL: r.Spec.Tool, Header: map[string]string{}}, nil
}

// Close does nothing. The worker calls it for each profile that it replaces, and the server outlasts those.
func (s *sender) Close() {}
