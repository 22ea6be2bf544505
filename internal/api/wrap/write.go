package wrap

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
	"github.com/writeproof/writeproof/internal/service/calls"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

const (
	// maxArgumentBytes is what a task can hold of a request.
	maxArgumentBytes = 512 << 10
	maxArgumentDepth = 1000

	repeatToolName = "writeproof_repeat"
)

// repeatTool is the one tool that wrap adds. It may make any call, so it states no hint that would spare it the host's prompt.
var repeatTool = json.RawMessage(`{"name":"` + repeatToolName + `","title":"Repeat a refused call",` +
	`"description":"Makes a call that was refused as a possible duplicate. Use it only if the write is really meant to happen once more.",` +
	`"inputSchema":{"type":"object","properties":{"task":{"type":"string","description":"The id that the refusal names."}},"required":["task"]}}`)

// toolCall is what a tools/call request asks for.
type toolCall struct {
	name string
	// arguments is {} if the request has none.
	arguments json.RawMessage
}

func toolCallOf(request *rpc.Message) toolCall {
	call := toolCall{name: rpc.Text(rpc.Get(request.Params, "name")), arguments: rpc.Get(request.Params, "arguments")}
	if rpc.IsNull(call.arguments) {
		call.arguments = json.RawMessage("{}")
	}
	return call
}

// identity is the same for identical calls, however their JSON is spelled.
func (c toolCall) identity() string {
	arguments, err := canon.ParseLenient(c.arguments, maxArgumentDepth)
	if err != nil {
		return fmt.Sprintf("%x", sha256.Sum256(c.arguments)) // it is too deep to become a task
	}
	return canon.Sum([]any{c.name, arguments})
}

// callTool passes a read on, and makes a task of a write. An error is for a request that could be neither.
func (s *Session) callTool(c *caller, request *rpc.Message) error {
	p := &pending{Session: s, caller: c, request: request, call: toolCallOf(request), receivedAt: time.Now().UTC()}
	switch p.call.name {
	case "":
		return errors.New("the call names no tool")
	case repeatToolName:
		p.repeats = rpc.Text(rpc.Get(p.call.arguments, "task"))
		refused, known := s.refused.Get(p.repeats)
		if !known {
			p.fail("Nothing was sent: no refusal in this session has named that task. Make the call itself again.")
			return nil
		}
		p.call = refused
		s.repeatable.Add(refused.identity(), struct{}{})
	}
	var err error
	p.tool, err = s.tools.find(c.ctx, p.call.name)
	switch {
	case err != nil:
		return fmt.Errorf("nothing was sent, since the server's tools cannot be listed: %w", err)
	case p.tool.isRead && p.repeats == "":
		return s.passOn(c, request)
	}
	// A read may still leave when the host's input has ended. A write may not.
	defer context.AfterFunc(s.hosted, func() { c.leave(errNobodyWaits) })()
	err = p.write()
	switch {
	case errors.Is(err, calls.ErrUnknownOutcome):
		p.fail(fmt.Sprintf("It is not known whether this call took effect (%v). %s", err, checkFirst))
	case err != nil:
		p.fail(fmt.Sprintf("Nothing was sent: %v.", err))
	}
	return nil
}

// pending is a call of a tool that writes, while the host waits for it.
type pending struct {
	*Session
	caller  *caller
	request *rpc.Message
	call    toolCall
	tool    *tool
	// receivedAt may be long before the worker gets the call, as while that is still starting.
	receivedAt time.Time
	identity   string
	// repeats is the id that writeproof_repeat was given. It is empty for a call of the tool itself.
	repeats string
}

func (p *pending) write() error {
	ctx := p.caller.ctx
	call, err := p.describe(ctx)
	if err != nil {
		return err
	}
	service, people, err := p.Worker.Services(ctx)
	if err != nil {
		return err
	}
	if p.hostCanAsk() {
		call.AskApproval = func(v wire.Verdict) { p.askForApproval(people, v) }
	}
	return service.Do(ctx, call, p.answer)
}

// describe gives the call as the worker takes it.
func (p *pending) describe(ctx context.Context) (calls.Call, error) {
	if size := len(p.call.arguments); size > maxArgumentBytes {
		return calls.Call{}, fmt.Errorf("the arguments have %d bytes, and a write may have %d KiB. Split it into smaller ones", size, maxArgumentBytes>>10)
	}
	profile, err := p.tools.currentProfile(ctx)
	if err != nil {
		return calls.Call{}, err
	}
	operation, err := profile(p.call.name, p.call.arguments)
	if err != nil {
		return calls.Call{}, err
	}
	p.identity = p.call.identity()
	missed, _ := p.missed.Peek(p.identity)
	call := calls.Call{
		Owner: task.Owner{Agent: p.Agent}, Target: operation.Target, Operation: operation.Name, Body: p.call.arguments,
		Identity: p.identity, Session: p.ID, Unattended: operation.Unattended, Repeatable: p.repeatable.Contains(p.identity),
		ReceivedAt: p.receivedAt, Missed: missed,
		Idempotent: p.tool.Annotations != nil && p.tool.Annotations.IdempotentHint,
		OnBegin: func(key string) {
			p.sender.writes.Add(key, &write{caller: p.caller, request: p.request, needsApproval: operation.NeedsApproval})
		},
	}
	if p.repeats != "" {
		// With a key, a second writeproof_repeat for the same refusal finds the first one's task.
		call.Key, call.AllowDuplicate = "repeat-"+p.ID+"-"+p.repeats, true
	}
	return call, nil
}

// answer gives the host the outcome. It returns nil only if the host has got it as what it is.
func (p *pending) answer(o calls.Outcome) error {
	if o.Kind == calls.Refused {
		p.refuse(o)
		return nil
	}
	memory, identity, key, leave := p.missed, p.identity, o.Verdict.Key, p.caller.leave
	memory.Remove(identity)
	p.callers.onMissed(p.caller, func() {
		memory.Add(identity, key)
		leave(errNobodyWaits) // the reply may still be waiting for its batch
		if o.Retract != nil {
			o.Retract() // for a retry that comes in another session
		}
	})
	made, _ := p.sender.writes.Peek(o.Verdict.Key)
	own := made.ownReply()
	reply := p.forHost(p.replyFor(o, own), own != nil && !o.Replay)
	if err := p.callers.deliver(p.caller, reply); err != nil {
		return err
	}
	if o.IsResult() && isError(reply) {
		return calls.ErrNoResult
	}
	if o.Verdict.Final {
		p.sender.writes.Remove(o.Verdict.Key)
	}
	return nil
}

// refuse remembers the call for writeproof_repeat, under the id of the task that it may be a duplicate of.
func (p *pending) refuse(o calls.Outcome) {
	id := o.Verdict.Task
	if id == "" {
		id = rand.Text() // the earlier call has no task yet
	}
	p.refused.Add(id, p.call)
	p.callers.reply(p.caller, p.forHost(withVerdict(p.failure(refusalText(o, id)), o.Verdict), false))
}

// fail answers a call that has no outcome, unless the host has left or has been answered.
func (p *pending) fail(text string) { p.callers.reply(p.caller, p.forHost(p.failure(text), false)) }
