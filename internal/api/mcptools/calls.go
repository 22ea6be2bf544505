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
		if in.Operation != "" {
			refusal := s.options.Agent.Invalid(o.Target, in, `unknown field "operation": the tool names the operation`)
			return s.verdictResult(agents.CallResult{Verdict: refusal}, false)
		}
		if stoppedByHost(ctx) {
			return nil, ctx.Err()
		}
		defer s.reportProgress(ctx, request)()
		outcome, err := s.options.Agent.Call(traced(ctx, request), o.Target, intent.WithField(arguments, "operation", o.Name), s.options.Wait)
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
		reply, err := s.options.Agent.Query(traced(ctx, request), o.Target, query)
		if err != nil && reply.Problem == nil {
			return failure("No answer: %v. A query changes nothing, so you can ask again later.", err), nil
		}
		return queryResult(reply)
	}
}

func (s *Server) status(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	arguments, err := canon.ParseObject(request.Params.Arguments, wire.MaxIntentDepth, "key")
	key, _ := arguments["key"].(string)
	if err != nil || key == "" || len(key) > wire.MaxKeyBytes {
		return failure(`%s takes only "key", a string of 1 to %d bytes: the key that the write was made with`, statusToolName, wire.MaxKeyBytes), nil
	}
	v, err := s.options.Agent.Status(ctx, key, 0)
	waits := err == nil && v.Status.Active()
	if waits {
		defer s.reportProgress(ctx, request)()
		v, err = s.options.Agent.Status(ctx, key, s.options.Wait)
	}
	switch {
	case errors.Is(err, client.ErrNoTask):
		return failure("No task has this key. If you made a write with it, that may still be queued: make the same call again, with the same key. %s", notAgain), nil
	case err != nil:
		return failure("The status is not known: %v. Ask again later. %s", err, notAgain), nil
	}
	result, err := s.verdictResult(s.options.Agent.WithResponse(ctx, v), !waits)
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
