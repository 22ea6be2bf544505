package mcptarget

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"mime"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/httptarget"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	sessionHeader = "Mcp-Session-Id"
	versionHeader = "Mcp-Protocol-Version"
)

// streamable gives the SDK's HTTP transport on top of package httptarget. The SDK may resume a broken
// event stream with a GET, which does not run the tool again.
func streamable(web *httptarget.Client, base profile.Base, g *guard) mcp.Transport {
	return &mcp.StreamableClientTransport{
		Endpoint:             "http://mcp.invalid", // roundTripper has the real address, which may hold a secret
		HTTPClient:           &http.Client{Transport: &roundTripper{web, base, g}, CheckRedirect: noRedirect},
		DisableStandaloneSSE: true,
	}
}

func noRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// roundTripper makes the SDK's HTTP requests. The SDK ends the whole session over one bad response,
// which would make every other call in flight unclear. So a bad response is recorded in the exchange,
// and the SDK only hears that this one request failed.
type roundTripper struct {
	web   *httptarget.Client
	base  profile.Base
	guard *guard
}

func (t *roundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	x := exchangeOf(req.Context())
	awaited := x != nil && req.Method == http.MethodPost
	if !awaited {
		x = &exchange{request: &transport.Request{Base: t.base}}
	}
	x.refusal, x.failure = nil, nil // starting a session takes several requests, and the last one counts
	stream, failure := t.start(req, x)
	if failure != nil {
		x.failure = failure
		return nil, failure
	}
	res := &http.Response{StatusCode: stream.Status, Header: stream.Header, Body: stream, Request: req}
	kind, _, _ := mime.ParseMediaType(stream.Header.Get("Content-Type"))
	if success := stream.Status/100 == 2; success {
		stream.RenewToken(stream.Status, task.OK)
		if x.status, x.header = stream.Status, stream.Header; !awaited || kind == "text/event-stream" {
			return res, nil
		}
	}
	whole, failure := stream.ReadAll()
	if failure != nil {
		x.failure = failure
		return nil, failure
	}
	whole.Release()
	whole.Release, res.Body = nil, io.NopCloser(bytes.NewReader(whole.Body))
	message, _ := jsonrpc.DecodeMessage(whole.Body)
	reply, _ := message.(*jsonrpc.Response)
	// A 404 that replies to this very call comes from a server that has read it, and may have run the tool.
	repliesToCall := reply != nil && x.started && reply.ID == x.id
	aboutSession := whole.Status == http.StatusNotFound && req.Header.Get(sessionHeader) != "" && !repliesToCall
	switch {
	case whole.Class == task.OK && kind == "application/json" && reply != nil:
		return res, nil
	case whole.Class == task.OK:
		x.failure = &transport.Failure{Class: task.Unknown, Status: whole.Status, Detail: "the answer is not an MCP message"}
	case aboutSession && !x.write:
		t.guard.session.forgotten.Store(true)
		x.failure = transport.Unsent(errors.New("the MCP server no longer knows the session"))
	default:
		x.refusal, x.maybeForgotten = refusal(whole, reply), aboutSession
		// The SDK reads a protocol error, such as to agree on a version, and keeps the session. A 404 would end it.
		if x.refusal.ToolError != "" && (whole.Status != http.StatusNotFound || !x.started) {
			return res, nil
		}
	}
	return nil, errors.New("the request failed")
}

func (t *roundTripper) start(req *http.Request, x *exchange) (*httptarget.Stream, *transport.Failure) {
	base := x.request.Base
	r := &transport.Request{
		Spec: cmp.Or(x.request.Spec, &profile.Request{}), Base: base, Method: req.Method, URL: base.URL,
		Defaults: x.request.Defaults, Header: req.Header.Clone(), Repeatable: x.request.Repeatable, OnSent: x.request.OnSent,
	}
	maps.Copy(r.Header, x.request.Header)
	if version, agreed := t.guard.version.Load().(string); agreed {
		r.Header.Set(versionHeader, version)
	}
	if req.Body != nil {
		defer req.Body.Close()
		r.Body, _ = io.ReadAll(req.Body) // the SDK's bodies are in memory
	}
	if x.write {
		return t.web.StartWrite(req.Context(), r, x.window)
	}
	return t.web.StartRead(req.Context(), r)
}

// refusal classifies an HTTP error. Only the statuses that a server gives before it runs a tool keep their class.
func refusal(r *transport.Response, reply *jsonrpc.Response) *transport.Response {
	if r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden || r.Status == http.StatusTooManyRequests {
		return r
	}
	r.Class = task.Unknown
	if reply != nil && reply.Error != nil && r.Status/100 == 4 {
		return withProtocolError(r, reply.Error)
	}
	return r
}
