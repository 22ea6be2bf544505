package upstream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// maxErrorBytes bounds the body of an HTTP error.
const maxErrorBytes = 1 << 20

// request sends a request, and passes on its reply and whatever comes before that.
func (s *session) request(ctx context.Context, o Outgoing) {
	res, failure := s.post(ctx, o)
	if failure != nil {
		s.receiver.Fail(o.ID, failure)
		return
	}
	defer res.Body.Close()
	switch {
	case res.StatusCode/100 != 2:
		s.refused(ctx, o, res)
	case s.usesSSE(): // the reply comes on the one stream
	case isEventStream(res):
		s.followStream(ctx, o, res)
	default:
		body, err := io.ReadAll(io.LimitReader(res.Body, rpc.MaxMessageBytes))
		if err != nil {
			s.receiver.Fail(o.ID, broken(err))
			return
		}
		answered := s.deliver(rpc.OneLine(body), o, res)
		if !answered {
			s.receiver.Fail(o.ID, &transport.Failure{Class: task.Unknown, Status: res.StatusCode, Detail: "the answer is not an MCP message"})
		}
	}
}

func isEventStream(res *http.Response) bool {
	kind, _, _ := mime.ParseMediaType(res.Header.Get("Content-Type"))
	return kind == "text/event-stream"
}

// deliver passes on the messages in a body or an event, and reports whether the request's reply was among them.
func (s *session) deliver(data []byte, o Outgoing, res *http.Response) (answered bool) {
	messages, _, _ := rpc.ParseAll(data) // anything else is skipped, as the SDKs do
	for _, m := range messages {
		isReply := o.Message != nil && m.IsReply() && rpc.KeyOf(m.ID) == rpc.KeyOf(o.ID)
		if isReply && o.Method == rpc.Initialize && m.Error == nil {
			s.mu.Lock()
			s.id, s.revision = res.Header.Get(sessionHeader), rpc.Text(rpc.Get(m.Result, "protocolVersion"))
			s.mu.Unlock()
		}
		s.receiver.Receive(m)
		answered = answered || isReply
	}
	return answered
}

// refused deals with an HTTP error. Only the statuses that a server gives before it runs a tool mean that it did nothing.
func (s *session) refused(ctx context.Context, o Outgoing, res *http.Response) {
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBytes)) // the status says enough
	body = rpc.OneLine(body)
	reply, err := rpc.Parse(body)
	isProtocolError := err == nil && reply.Error != nil
	aboutRequest := isProtocolError && rpc.KeyOf(reply.ID) == rpc.KeyOf(o.ID)
	failure := &transport.Failure{
		Class: task.Unknown, Status: res.StatusCode, RetryAfter: transport.RetryAfter(res.Header),
		Detail: fmt.Sprintf("the MCP server answered %s: %.2000s", res.Status, body),
	}
	mayLackStreamable := slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, res.StatusCode)
	if o.Method == rpc.Initialize && mayLackStreamable && !aboutRequest && !s.usesSSE() {
		if err := s.openSSE(ctx); err == nil {
			s.request(ctx, o)
			return
		}
	}
	switch {
	case res.StatusCode == http.StatusUnauthorized || res.StatusCode == http.StatusForbidden:
		failure.Class = task.Unauthorized
	case res.StatusCode == http.StatusTooManyRequests:
		failure.Class = task.Throttled
	case !aboutRequest && s.isForgotten(ctx, res):
		// A gateway may have passed the call on first. So it counts as turned away, and not as never sent.
		if res.StatusCode == http.StatusNotFound {
			failure.Class = task.Throttled
		}
		s.receiver.Forgotten(o.ID, failure)
		s.end(errForgotten)
		return
	case isProtocolError:
		s.receiver.Receive(reply.WithID(o.ID))
		return
	}
	s.receiver.Fail(o.ID, failure)
}

var errForgotten = errors.New("the MCP server no longer knows the session")

// isForgotten reports whether an error is about the session: a ping gets the same. Some servers answer 400 in place of 404.
func (s *session) isForgotten(ctx context.Context, res *http.Response) bool {
	if res.Request.Header.Get(sessionHeader) == "" || res.StatusCode != http.StatusNotFound && res.StatusCode != http.StatusBadRequest {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, acceptTime)
	defer cancel()
	again, failure := s.post(ctx, Outgoing{Message: rpc.NewRequest(rpc.Marshal(rand.Text()), "ping", nil)})
	if failure != nil {
		return false
	}
	again.Body.Close()
	return again.StatusCode == res.StatusCode
}
