package mcptools

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service/agents"
	"github.com/writeproof/writeproof/internal/task/canon"
	"github.com/writeproof/writeproof/internal/task/intent"
)

const progressEvery = time.Second

// write passes the arguments on as bytes, so that the body keeps every digit.
func (s *Server) write(o wire.Operation, input *schema) mcp.ToolHandler {
	return func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		arguments := repairArguments(input, request.Params.Arguments)
		in, _ := intent.Parse(arguments) // it lacks the operation, and Call names any other fault
		if cause := notAnArgument(in); cause != "" {
			in.User = s.agent(ctx).Owner().User
			refusal := s.agent(ctx).Invalid(o.Target, in, cause)
			return s.verdictResult(agents.CallResult{Verdict: refusal}, false)
		}
		if stoppedByHost(ctx) {
			return nil, ctx.Err()
		}
		defer s.reportProgress(ctx, request)()
		outcome, err := s.agent(ctx).Call(traced(ctx, request), o.Target, intent.WithField(arguments, "operation", o.Name), s.options.Wait)
		if stoppedByHost(ctx) {
			s.cancelStopped(ctx, in.Key, outcome.Verdict)
			return nil, ctx.Err()
		}
		if err != nil {
			return failure("No verdict: %v. Make the same call again later, with the same key. %s", err, notAgain), nil
		}
		return s.verdictResult(outcome, outcome.Verdict.Repeat)
	}
}

// notAnArgument names a field of an intent that a model may not set.
func notAnArgument(in *intent.Intent) string {
	switch {
	case in.Operation != "":
		return `unknown field "operation": the tool names the operation`
	case in.User != "":
		return `unknown field "user": the host names the user`
	case in.Call != nil:
		return `unknown field "call"`
	}
	return ""
}

func (s *Server) query(o wire.Operation, input *schema) mcp.ToolHandler {
	return func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		arguments, err := canon.ParseObject(repairArguments(input, request.Params.Arguments), wire.MaxIntentDepth, "params", "body")
		params, isObject := arguments["params"].(map[string]any)
		if err != nil {
			return failure("The arguments are not valid: %.300v.", err), nil
		} else if !isObject && arguments["params"] != nil {
			return failure(`"params" must be an object of strings and numbers.`), nil
		}
		defer s.reportProgress(ctx, request)()
		query := wire.QueryRequest{Query: o.Name, Params: params, Body: arguments["body"], Response: true}
		reply, err := s.agent(ctx).Query(traced(ctx, request), o.Target, query)
		if err != nil && reply.Problem == nil {
			return failure("No answer: %v. A query changes nothing, so you can ask again later.", err), nil
		}
		return queryResult(reply)
	}
}

const takesOnlyKey = `takes only "key", a string of 1 to %d bytes: the key that the write was made with`

// onlyKey returns the argument of a tool that has no other than "key".
func onlyKey(request *mcp.CallToolRequest) (key string, ok bool) {
	arguments, err := canon.ParseObject(request.Params.Arguments, wire.MaxIntentDepth, "key")
	key, _ = arguments["key"].(string)
	return key, err == nil && key != "" && len(key) <= wire.MaxKeyBytes
}

func (s *Server) status(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	key, ok := onlyKey(request)
	if !ok {
		return failure("%s "+takesOnlyKey, statusToolName, wire.MaxKeyBytes), nil
	}
	v, err := s.agent(ctx).Status(ctx, key, 0)
	waits := err == nil && v.Status.Active()
	if waits {
		defer s.reportProgress(ctx, request)()
		v, err = s.agent(ctx).Status(ctx, key, s.options.Wait)
	}
	switch {
	case errors.Is(err, client.ErrNoTask):
		return failure("No task has this key. If you made a write with it, make the same call again, with the same key. %s", notAgain), nil
	case err != nil:
		return failure("The status is not known: %v. Ask again later. %s", err, notAgain), nil
	}
	result, err := s.verdictResult(s.agent(ctx).WithResponse(ctx, v), !waits)
	if err == nil {
		result.IsError = false // the question was answered, whatever became of the write
	}
	return result, err
}

// traced continues the trace that a call names in _meta, or else in its HTTP headers.
func traced(ctx context.Context, request *mcp.CallToolRequest) context.Context {
	var header http.Header
	if request.Extra != nil {
		header = request.Extra.Header
	}
	value := func(name string) string {
		text, _ := request.Params.Meta[name].(string)
		return cmp.Or(text, header.Get(name))
	}
	return client.WithTrace(ctx, value("traceparent"), value("tracestate"))
}

// reportProgress counts the seconds of a wait to a client that asked for it, until stop is called.
func (s *Server) reportProgress(ctx context.Context, request *mcp.CallToolRequest) (stop func()) {
	token := request.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	done := make(chan struct{})
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for seconds := 0.0; ; seconds += progressEvery.Seconds() {
			_ = request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ // a client that has gone needs none
				ProgressToken: token, Progress: seconds, Message: "waiting for the verdict",
			})
			select {
			case <-done:
				return
			case <-time.After(progressEvery):
			}
		}
	})
	return func() {
		close(done)
		reporting.Wait()
	}
}
