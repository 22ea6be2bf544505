package wrap

import (
	"encoding/json"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
	"github.com/writeproof/writeproof/internal/service/calls"
)

// verdictKey names the verdict in a result's _meta.
const verdictKey = "writeproof/verdict"

// replyFor gives the host's reply for an outcome. Own is the server's reply, if this session has it.
func (p *pending) replyFor(o calls.Outcome, own *rpc.Message) *rpc.Message {
	var reply *rpc.Message
	switch {
	case o.Kind == calls.Mismatch:
		reply = asError(withText(p.serversReply(o, own), mismatchText(o)))
	case o.Kind == calls.Written, o.Kind == calls.Unverified:
		reply = p.serversReply(o, own)
		if o.Replay {
			reply = withText(reply, replayText(o))
		}
	case o.Kind == calls.TargetError && own != nil:
		reply = own
	case o.Kind == calls.Recovered:
		reply = p.success(json.RawMessage(`{"content":[]}`), recoveryText(o), o.Resource)
	case o.Kind == calls.AwaitsApproval:
		reply = p.failure(approvalText(o, p.Worker.ConsoleURL()))
	case o.Kind == calls.NotSent, o.Kind == calls.Rejected:
		reply = p.failure(unchangedText(o))
	default:
		reply = p.failure(unknownText(o))
	}
	return withVerdict(reply, o.Verdict)
}

// serversReply gives the result by which the server has accepted the write. Another session's comes from the store.
func (p *pending) serversReply(o calls.Outcome, own *rpc.Message) *rpc.Message {
	if own != nil && own.Error == nil {
		return p.fitting(own)
	}
	var kept wire.Response
	if o.Response != nil {
		kept = *o.Response
	}
	result := rpc.Marshal(struct {
		Content           []json.RawMessage `json:"content"`
		StructuredContent json.RawMessage   `json:"structuredContent,omitzero"`
		Meta              json.RawMessage   `json:"_meta,omitzero"`
	}{kept.Content, kept.StructuredContent, kept.Meta})
	return p.success(result, strings.Join(kept.Omitted, " "), nil)
}

// success makes up the result of a write that was made. The text may be empty. Where a tool has an output schema,
// the SDKs reject a success that lacks structured content which fits it. So one gets some, made from what is known.
func (p *pending) success(result json.RawMessage, text string, resource json.RawMessage) *rpc.Message {
	schema := rpc.Get(p.tool.raw, "outputSchema")
	if rpc.IsNull(schema) || rpc.Get(result, "structuredContent") != nil || p.repeats != "" {
		return withText(p.madeUp(result), text)
	}
	structured := placeholder(schema, text, resource, p.call.arguments)
	if structured == nil {
		return asError(withText(p.madeUp(result), text+" "+flaggedOnlyForSchema))
	}
	return withText(p.madeUp(rpc.Set(result, structured, "structuredContent")), text+" "+isPlaceholder)
}

// failure makes up a result that is an error. It needs no structured content.
func (p *pending) failure(text string) *rpc.Message {
	return asError(withText(p.madeUp(json.RawMessage(`{"content":[]}`)), text))
}

func (p *pending) madeUp(result json.RawMessage) *rpc.Message {
	return p.fitting(rpc.NewResult(p.request.ID, result))
}

// fitting gives a result what the request's revision requires.
func (p *pending) fitting(reply *rpc.Message) *rpc.Message {
	if p.request.Revision() == "" || rpc.Get(reply.Result, "resultType") != nil {
		return reply
	}
	return reply.With(json.RawMessage(`"complete"`), "result", "resultType")
}

func withText(reply *rpc.Message, text string) *rpc.Message {
	if text == "" {
		return reply
	}
	block := rpc.Set(json.RawMessage(`{"type":"text"}`), rpc.Marshal("Writeproof: "+strings.TrimSpace(text)), "text")
	return reply.With(rpc.Append(rpc.Get(reply.Result, "content"), block), "result", "content")
}

func asError(reply *rpc.Message) *rpc.Message {
	return reply.With(json.RawMessage("true"), "result", "isError")
}

// withVerdict leaves a protocol error as it is, since that has no _meta.
func withVerdict(reply *rpc.Message, v wire.Verdict) *rpc.Message {
	if reply.Error != nil || v.Task == "" {
		return reply
	}
	verdict, _ := json.Marshal(v) // it was read from JSON
	return reply.With(verdict, "result", "_meta", verdictKey)
}

// forHost gives the last reply in a form that the host accepts. One that has asked for an MCP task, and has not been
// given one, would reject a tool's result that wrap has made up. It gets the text as a protocol error.
func (p *pending) forHost(reply *rpc.Message, isServers bool) *rpc.Message {
	if !wantsTask(p.request) || isServers || p.caller.hasTask.Load() {
		return reply
	}
	return rpc.NewError(p.request.ID, rpc.InternalError, textOf(rpc.Items(rpc.Get(reply.Result, "content"))))
}

func isError(reply *rpc.Message) bool {
	return reply.Error != nil || string(rpc.Get(reply.Result, "isError")) == "true"
}

func textOf(blocks []json.RawMessage) string {
	var texts []string
	for _, block := range blocks {
		if text := rpc.Text(rpc.Get(block, "text")); text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n")
}
