package mcptools

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/service/agents"
)

const sessionHeader = "Mcp-Session-Id"

// HTTPServer serves one agent over streamable HTTP. It keeps no session, so that any worker can take any request.
//
// A host that starts with "initialize" stops a call with a request of its own, which names the call by its
// JSON-RPC id. Two hosts with one token use the same ids. So each is given a session id, which it sends
// back with every request, and which serves only to tell its calls from the other's.
type HTTPServer struct {
	agent   string
	service *agents.Service
	sdk     http.Handler
}

// callNameKey is the key of a context value: the name by which the host would stop the request's call.
type callNameKey struct{}

// NewHTTP returns the server of the agent with that name.
func NewHTTP(agent string, workers *agents.Service, options Options) *HTTPServer {
	options.Stateless = true
	tools := New(options)
	h := &HTTPServer{agent: agent, service: workers}
	tools.AddReceivingMiddleware(h.stoppable)
	h.sdk = mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools.Server }, &mcp.StreamableHTTPOptions{
		// From the protocol's version 2026-07-28 on, a host stops a call by closing its request.
		Stateless: true, PropagateRequestCancellation: true,
		// The token already stops DNS rebinding, and this check would turn away a proxy on the same machine.
		DisableLocalhostProtection: true,
	})
	return h
}

// Serve answers a request whose body has been read. The agent is the server's, as it acts for the request's user.
func (h *HTTPServer) Serve(w http.ResponseWriter, r *http.Request, agent *agents.Agent, body []byte) {
	r = r.WithContext(context.WithValue(r.Context(), agentKey{}, agent))
	var message struct {
		ID     json.RawMessage
		Method string
		Params struct{ RequestID json.RawMessage }
	}
	_ = json.Unmarshal(body, &message) // the SDK answers a body that is malformed
	callName := func(id json.RawMessage) string {
		return fmt.Sprintf("%q %q %s", agent.Owner().User, r.Header.Get(sessionHeader), id)
	}
	switch message.Method {
	case "initialize":
		w.Header().Set(sessionHeader, rand.Text())
	case "tools/call":
		r = r.WithContext(context.WithValue(r.Context(), callNameKey{}, callName(message.ID)))
	case "notifications/cancelled":
		if err := h.service.Stop(h.agent, callName(message.Params.RequestID)); err != nil {
			http.Error(w, "the call cannot be stopped now: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	h.sdk.ServeHTTP(w, r)
}

// stoppable ends a call's context when any worker hears that the host has stopped it.
func (h *HTTPServer) stoppable(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		name, isCall := ctx.Value(callNameKey{}).(string)
		if !isCall {
			return next(ctx, method, request)
		}
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		forget, err := h.service.OnStop(h.agent, name, stop)
		if err != nil {
			return nil, err
		}
		defer forget()
		return next(ctx, method, request)
	}
}
