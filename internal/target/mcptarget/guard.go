package mcptarget

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/transport"
)

// exchange records what became of a request to the server. It travels through the SDK in the request's
// context. The SDK writes a request on the caller's goroutine, so only reply needs to be atomic.
type exchange struct {
	request *transport.Request
	// write, window and cancel are set for a tool call only.
	write  bool
	window strategies.Window
	cancel context.CancelFunc

	// started is true once the tool call has been handed to the connection.
	started bool
	id      jsonrpc.ID
	// status and header are those of a successful HTTP response.
	status int
	header http.Header
	// refusal is an HTTP response that is not a success.
	refusal *transport.Response
	failure *transport.Failure
	// maybeForgotten is true if a write got a 404 that may be about its session.
	maybeForgotten bool
	reply          atomic.Pointer[jsonrpc.Response]
	// replied is closed when a tool call's reply is set.
	replied chan struct{}
}

// newCall is the exchange of a tool call.
func newCall(r *transport.Request, window strategies.Window) *exchange {
	return &exchange{request: r, window: window, replied: make(chan struct{})}
}

type exchangeKey struct{}

func (x *exchange) attachTo(ctx context.Context) context.Context {
	return context.WithValue(ctx, exchangeKey{}, x)
}

// exchangeOf gives nil for a message that nobody waits for.
func exchangeOf(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}

// guard sits between the SDK and the connection. It lets each tool call through once, and takes the
// call's reply as it arrived: the SDK would round large numbers.
type guard struct {
	mcp.Connection
	transport mcp.Transport
	session   *session
	// version is the protocol version that "initialize" agreed on.
	version atomic.Value

	mu         sync.Mutex
	calls      map[jsonrpc.ID]*exchange
	initialize jsonrpc.ID
	listing    jsonrpc.ID
	// taskOnly says, by name, whether a tool must be called as an MCP task.
	taskOnly map[string]bool
}

// Connect implements mcp.Transport.
func (g *guard) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	g.Connection, err = g.transport.Connect(ctx)
	return g, err
}

func (g *guard) Write(ctx context.Context, message jsonrpc.Message) error {
	request, _ := message.(*jsonrpc.Request)
	x := exchangeOf(ctx)
	switch {
	case request == nil || !request.IsCall():
		// A cancellation, or a reply to the server, inherits the context of another request.
		ctx = (*exchange)(nil).attachTo(ctx)
	case request.Method == "initialize":
		g.update(func() { g.initialize = request.ID })
	case request.Method == "tools/list":
		g.update(func() { g.listing = request.ID })
	case request.Method != "tools/call":
	case x == nil || x.started:
		return errors.New("a tool call is never repeated")
	default:
		x.started, x.id = true, request.ID
		g.update(func() { g.calls[request.ID] = x })
	}
	return g.Connection.Write(ctx, message)
}

func (g *guard) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := g.Connection.Read(ctx)
	reply, isReply := message.(*jsonrpc.Response)
	if err != nil {
		g.session.ended.Store(true)
	}
	if err != nil || !isReply {
		return message, err
	}
	g.mu.Lock()
	x, initialized, listed := g.calls[reply.ID], reply.ID == g.initialize, reply.ID == g.listing
	g.mu.Unlock()
	// The SDK must not cache a list of tools, because asking for it is how a session is tested.
	var list map[string]json.RawMessage
	if listed && json.Unmarshal(reply.Result, &list) == nil && list != nil {
		list["ttlMs"] = json.RawMessage("0")
		g.noteTaskOnly(list["tools"])
		reply.Result, _ = json.Marshal(list) // it was decoded from JSON
	}
	var agreed mcp.InitializeResult
	if initialized && json.Unmarshal(reply.Result, &agreed) == nil {
		g.version.Store(agreed.ProtocolVersion)
	}
	// When a stream ends early, the SDK makes up a reply whose error is not a JSON-RPC error.
	if _, fromServer := errors.AsType[*jsonrpc.Error](reply.Error); x == nil || (reply.Error != nil && !fromServer) {
		return message, nil
	}
	first := x.reply.CompareAndSwap(nil, reply)
	if first {
		close(x.replied)
	}
	return &jsonrpc.Response{ID: reply.ID, Result: json.RawMessage(`{"content": []}`)}, nil
}

// noteTaskOnly reads what the SDK drops from a page of tools.
func (g *guard) noteTaskOnly(page json.RawMessage) {
	var tools []struct {
		Name      string
		Execution struct{ TaskSupport string }
	}
	_ = json.Unmarshal(page, &tools) // the SDK reports a list that is malformed
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, tool := range tools {
		if tool.Execution.TaskSupport == "required" {
			g.taskOnly[tool.Name] = true
		} else {
			delete(g.taskOnly, tool.Name)
		}
	}
}

// forget stops waiting for a call's reply.
func (g *guard) forget(x *exchange) {
	g.update(func() { delete(g.calls, x.id) })
}

func (g *guard) update(change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change()
}
