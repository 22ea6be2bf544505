package wrap

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
	"github.com/writeproof/writeproof/internal/api/wrap/upstream"
)

// takeLine handles one line from the host. It never waits for the server to answer, which may need the host's next line first.
func (s *Session) takeLine(line []byte) {
	messages, isBatch, err := rpc.ParseAll(line)
	if err != nil {
		// It is not passed on, since a server that reads more leniently might find a write in it.
		s.host.tell(rpc.NewError(json.RawMessage("null"), rpc.ParseError, "Parse error: "+err.Error()))
		return
	}
	if isBatch {
		s.host.expectBatch(messages)
	}
	for _, m := range messages {
		s.server.noteSent(m)
		switch {
		case m.IsRequest():
			s.takeRequest(m)
		case m.IsReply():
			s.takeReply(m)
		default:
			s.takeNotification(m)
		}
	}
}

func (s *Session) takeReply(reply *rpc.Message) {
	asked, isOpen := s.questions.take(reply.ID)
	running := s.server.running()
	switch {
	case isOpen:
		asked.answer(reply)
	case running != nil && !s.ids.has(reply.ID):
		running.notify(reply)
	}
}

func (s *Session) takeNotification(m *rpc.Message) {
	running := s.server.running()
	switch m.Method {
	case rpc.CallTool:
		s.Log.Warn().Msg("a tool call without an id is dropped, since it could get no verdict")
		return
	case rpc.Cancelled:
		s.host.expectNoReply(m.CancelledID())
		isCallers := s.callers.cancel(m)
		if isCallers {
			return // whoever has sent its request tells the server
		}
		if running != nil {
			running.forget(m.CancelledID())
		}
	}
	if running != nil {
		running.notify(m)
	}
}

// takeRequest passes a request on at once if it can, which keeps the host's order.
func (s *Session) takeRequest(m *rpc.Message) {
	resumed := s.callers.resume(m)
	if resumed {
		return
	}
	passes := true
	if m.Method == rpc.CallTool {
		known := s.tools.known(toolCallOf(m).name)
		passes = known != nil && known.isRead
	}
	running := s.server.running()
	if !passes || running == nil {
		s.takeLater(m)
		return
	}
	changes := s.tools.changes.Load()
	running.request(s.outgoing(m), func(a answer) {
		if a.forgotten {
			s.takeLater(m)
			return
		}
		s.host.tell(s.replyTo(m, a, changes))
	})
}

// takeLater handles a request that has to wait: for the server to start, for the list of tools, or for the worker.
func (s *Session) takeLater(m *rpc.Message) {
	c := s.callers.add(s.life, m.ID)
	s.background(func(context.Context) {
		defer c.leave(nil)
		var err error
		if m.Method == rpc.CallTool {
			err = s.callTool(c, m)
		} else {
			err = s.passOn(c, m)
		}
		if err != nil {
			s.callers.reply(c, rpc.NewError(m.ID, rpc.InternalError, err.Error()))
		}
	})
}

// passOn relays a request that changes nothing, and its reply.
func (s *Session) passOn(c *caller, m *rpc.Message) error {
	running, err := s.server.connect(c.ctx)
	if err != nil || c.ctx.Err() != nil {
		return err
	}
	replied, changes := make(chan struct{}), s.tools.changes.Load()
	running.request(s.outgoing(m), func(a answer) {
		s.callers.reply(c, s.replyTo(m, a, changes))
		close(replied)
	})
	select {
	case <-replied:
	case <-c.ctx.Done():
		if cancelled, ok := context.Cause(c.ctx).(*cancellation); ok { //nolint:errorlint // it is never wrapped
			running.forget(m.ID)
			running.notify(cancelled.Message)
		}
	}
	return nil
}

func (s *Session) outgoing(m *rpc.Message) upstream.Outgoing {
	o := upstream.Outgoing{Message: m}
	if m.Method == rpc.CallTool && m.Revision() != "" {
		o.InputSchema = s.tools.inputSchema(toolCallOf(m).name)
	}
	return o
}

// replyTo gives the host's reply to a request that was passed on, and notes what that says about the server.
func (s *Session) replyTo(request *rpc.Message, a answer, changes int64) *rpc.Message {
	if a.failure != nil {
		return rpc.NewError(request.ID, rpc.InternalError, a.failure.Detail)
	}
	if a.reply.Error != nil {
		return a.reply
	}
	result := a.reply.Result
	s.server.noteAccepted(request, result)
	switch {
	case request.Method == rpc.ListTools:
		isFirstPage := rpc.Text(rpc.Get(request.Params, "cursor")) == ""
		s.tools.noteListed(result, isFirstPage, changes)
		if isFirstPage {
			return a.reply.With(rpc.Append(rpc.Get(result, "tools"), repeatTool), "result", "tools")
		}
	case strings.HasPrefix(request.Method, "tasks/"):
		// A host does not ask for the result of an MCP task that has ended so.
		if status := rpc.Text(rpc.Get(result, "status")); status == "failed" || status == "cancelled" {
			s.callers.giveUp(resumeKey{task: rpc.Text(rpc.Get(result, "taskId"))})
		}
	}
	return a.reply
}

// fromServer passes on a request or a notification of the server.
func (s *Session) fromServer(c *connection, m *rpc.Message) {
	switch {
	case m.IsRequest():
		s.questions.relay(c, m)
	case m.Method == rpc.Cancelled:
		s.questions.cancel(c, m)
	case m.Method == rpc.ToolsChanged:
		s.tools.changes.Add(1)
		s.host.tell(m)
	default:
		s.host.tell(m)
	}
}
