package wrap

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	elicit = "elicitation/create"
	// approvalInput names our question among a result's requests for input.
	approvalInput = "writeproof-approval"
	// decideTime bounds the wait for the worker to apply a decision.
	decideTime = 15 * time.Second
)

// hostCanAsk reports whether the host can show a form. One that names no mode of elicitation has that one.
func (p *pending) hostCanAsk() bool {
	stated := p.server.hostCapability("elicitation")
	return !rpc.IsNull(stated) && (rpc.Get(stated, "form") != nil || rpc.Get(stated, "url") == nil)
}

// askForApproval asks the person at the host. If they dismiss the question, the task goes on waiting for the console.
func (p *pending) askForApproval(people *operators.Service, v wire.Verdict) {
	decision := service.Decision{Revision: v.Revision, By: p.Person, Note: "in the MCP host"}
	switch rpc.Text(rpc.Get(p.elicit(p.approvalForm(v)), "action")) {
	case "accept":
		decision.Action = task.Approve
	case "decline":
		decision.Action = task.Decline
	default:
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(p.caller.ctx), decideTime)
	defer cancel()
	_, err := people.Decide(ctx, service.Ref{Task: v.Task}, decision)
	if err != nil {
		// Somebody may have been quicker in the console. The task says what has come of it.
		p.Log.Warn().Err(err).Str("task", v.Task).Msg("the decision that was made in the MCP host has not been applied")
	}
}

// approvalForm has no fields: accepting it approves. It shows the whole call, since that is what is approved.
func (p *pending) approvalForm(v wire.Verdict) json.RawMessage {
	arguments := jsontext.Value(p.call.arguments).Clone()
	_ = arguments.Indent(jsontext.WithIndent("  ")) // they are shown as they came otherwise
	message := fmt.Sprintf("Approve this call of %s on %s?\n\n%s", p.call.name, v.Target, arguments)
	return rpc.Set(json.RawMessage(`{"requestedSchema":{"type":"object","properties":{}}}`), rpc.Marshal(report.Lines(message)), "message")
}

// elicit gives the host's result, or nil. From revision 2026-07-28 on a server makes no requests: it answers
// that it needs input, and the host makes the call again with that.
func (p *pending) elicit(form json.RawMessage) json.RawMessage {
	if p.request.Revision() == "" {
		if reply := p.questions.ask(p.caller.ctx, elicit, form); reply != nil {
			return reply.Result
		}
		return nil
	}
	question := rpc.Set(rpc.Set(nil, rpc.Marshal(elicit), "method"), form, "params")
	result := rpc.Set(json.RawMessage(`{"resultType":"input_required"}`), question, "inputRequests", approvalInput)
	key, _ := interimKey(p.request, result)
	again := p.callers.pause(p.caller, rpc.NewResult(p.request.ID, result), key, nil)
	if again == nil {
		return nil
	}
	return rpc.Get(again.Params, "inputResponses", approvalInput)
}
