package wrap_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// These tests have the official Go SDK at both ends, or at the server's.

type mail struct {
	Text string `json:"text"`
}

// sdkServer asks the host for the addressee of the mail "asking", in whichever way the revision has.
func (d *desk) sdkServer() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "mail", Version: "1"}, nil)
	schema := map[string]any{"type": "object", "properties": map[string]any{"text": map[string]any{"type": "string", "x-mcp-header": "Text"}}}
	mcp.AddTool(s, &mcp.Tool{Name: "send_mail", InputSchema: schema}, func(_ context.Context, r *mcp.CallToolRequest, in mail) (*mcp.CallToolResult, any, error) {
		if in.Text == "asking" && r.Params.InputResponses == nil {
			return &mcp.CallToolResult{RequestState: "half way", InputRequests: mcp.InputRequestMap{"to": &mcp.ElicitParams{Message: "To whom?"}}}, nil, nil
		}
		d.add("ledger", in.Text)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Sent"}}}, nil, nil
	})
	return s
}

func (d *desk) serveHTTP(handler http.HandlerFunc) string {
	front := httptest.NewServer(handler)
	d.T.Cleanup(front.Close)
	return front.URL
}

func (d *desk) sdkHost(revision string, args ...string) *mcp.ClientSession {
	accept := func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "accept"}, nil
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{ElicitationHandler: accept})
	session, err := client.Connect(d.T.Context(), &mcp.CommandTransport{Command: d.wrapCommand(args...)}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	d.Check(err)
	d.T.Cleanup(func() { session.Close() })
	rig.Equal(d.T, "the revision", session.InitializeResult().ProtocolVersion, revision)
	return session
}

func (d *desk) sdkSend(session *mcp.ClientSession, text string) result {
	got, err := session.CallTool(d.T.Context(), &mcp.CallToolParams{Name: "send_mail", Arguments: mail{text}})
	d.Check(err)
	return resultOf(d.T, message{Result: []byte(rig.JSON(got)), line: rig.JSON(got)})
}

func streamable(s *mcp.Server, options *mcp.StreamableHTTPOptions) http.Handler {
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, options)
}

func TestEachRevisionAtAURL(t *testing.T) {
	t.Parallel()
	for revision, handler := range map[string]func(*mcp.Server) http.Handler{
		"2024-11-05": func(s *mcp.Server) http.Handler {
			return mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return s }, nil)
		},
		"2025-06-18": func(s *mcp.Server) http.Handler { return streamable(s, &mcp.StreamableHTTPOptions{JSONResponse: true}) },
		"2025-11-25": func(s *mcp.Server) http.Handler { return streamable(s, nil) },
		"2026-07-28": func(s *mcp.Server) http.Handler { return streamable(s, &mcp.StreamableHTTPOptions{Stateless: true}) },
	} {
		t.Run(revision, func(t *testing.T) {
			d := newDesk(t, "MAIL_TOKEN=hush-hush-hush")
			server := handler(d.sdkServer())
			url := d.serveHTTP(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Authorization") != "Bearer hush-hush-hush" {
					t.Errorf("a %s has no credentials", r.Method)
				}
				server.ServeHTTP(w, r)
			})
			session := d.sdkHost(revision, "--url", url, "--header", "Authorization: Bearer ${MAIL_TOKEN}")
			v := d.sdkSend(session, " 你好").expectOwn("Sent").expectVerdict("confirmed/written", wire.Unverified).Meta.Verdict
			rig.Contains(t, "the target", v.Target, "mail-")
			rig.Equal(t, "sends", d.sdkSend(session, "asking").expectOwn("Sent").Meta.Verdict.Sends, 1)
			d.expectLedger(" 你好", "asking")
		})
	}
}

func TestApprovalInTheRevisionWithoutServerRequests(t *testing.T) {
	d := newDesk(t)
	url := d.serveHTTP(streamable(d.sdkServer(), &mcp.StreamableHTTPOptions{Stateless: true}).ServeHTTP)
	profile := strings.Replace(ownProfile, "command: [no-such-program]", fmt.Sprintf("url: %q", url), 1)
	session := d.sdkHost("2026-07-28", "--config", d.WriteFile("mail.yaml", profile))
	v := d.sdkSend(session, "asking").expectOwn("Sent").Meta.Verdict
	rig.Contains(t, "the evidence", rig.JSON(v.Evidence), "in the MCP host")
	d.expectLedger("asking")
}

func TestFaultsAtAURL(t *testing.T) {
	d := newDesk(t)
	var server atomic.Value
	server.Store(streamable(d.sdkServer(), nil))
	var fault atomic.Pointer[http.HandlerFunc]
	h := d.open(d.wrapCommand("--url", d.serveHTTP(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.Close { // only a write has a connection of its own
			if instead := fault.Swap(nil); instead != nil {
				(*instead)(w, r)
				return
			}
		}
		server.Load().(http.Handler).ServeHTTP(w, r)
	})))
	next := func(instead http.HandlerFunc) { fault.Store(&instead) }

	next(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "slow down", http.StatusTooManyRequests) })
	h.call("send_mail", "throttled").expect(true, "slow down")
	h.call("send_mail", "throttled").expectOwn("Sent")

	next(func(_ http.ResponseWriter, r *http.Request) {
		server.Load().(http.Handler).ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	})
	h.call("send_mail", "lost").expect(true, "not known whether")
	h.call("send_mail", "lost").expect(true, "writeproof_repeat")

	next(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "bad gateway", http.StatusBadGateway) })
	h.call("send_mail", "failed").expect(true, "not known whether", "bad gateway")

	// The server restarts, and knows no session.
	server.Store(streamable(d.sdkServer(), nil))
	rig.Equal(t, "the ping's result", string(h.await(h.request("ping", "{}")).Result), "{}")
	h.call("send_mail", "after a restart").expectOwn("Sent")
	server.Store(streamable(d.sdkServer(), nil))
	h.call("send_mail", "turned away").expect(true, "may be made again")
	h.call("send_mail", "turned away").expectOwn("Sent")
	d.expectLedger("throttled", "lost", "after a restart", "turned away")
}
