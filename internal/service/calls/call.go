// Package calls makes a task of a call that came in the target's own protocol, and says how to answer it.
// The proxy and wrap share it, and differ in protocol alone.
//
// What a call is, a new write or a retry, is for strategies.DecideCall to say. This package gathers the facts,
// carries the result out, waits for the task, and records what the caller has got.
package calls

import (
	"encoding/json"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Call is one write that a caller asks for.
type Call struct {
	Owner             task.Owner
	Target, Operation string
	// Body, Params and IfMatch become the intent's. Each may be empty.
	Body, Params json.RawMessage
	IfMatch      string
	// Request and Payload are the front end's own, and reach its target in the intent. Payload goes with the body
	// when the task ends, and Request stays.
	Request json.RawMessage
	Payload []byte

	// Identity is a digest that is the same for identical requests.
	Identity string
	// Variant is a digest of what may differ between identical requests. If it does, the later one is never joined.
	Variant string
	// Scope is the request's path. It is empty in wrap, where all of a server is one scope.
	Scope string

	// Key is the caller's idempotency key, or empty if it gave none.
	Key string
	// AllowDuplicate is true if the caller says that it means to write again.
	AllowDuplicate bool
	// Wait is how long the caller is held. Zero means for as long as it stays, until the target has answered.
	Wait time.Duration

	// Session names the MCP session on whose server the write must run. The fields below are for wrap too.
	Session string
	// Idempotent is true for a tool that says so. It counts as an update.
	Idempotent bool
	// Repeatable is true once the model has asked to repeat this call in this session.
	Repeatable bool
	// ReceivedAt is when the request came, if that was before Do. The host's patience counts from then.
	ReceivedAt time.Time
	// Missed is the key of a task whose answer crossed the host's cancellation. The host has not got it after all.
	Missed string
	// Unattended is true if an outcome that stays unknown is to end as abandoned, and not go to a person.
	Unattended bool
	// OnBegin, unless it is nil, gets the key of each task that the call makes, before that can be sent.
	OnBegin func(key string)
	// AskApproval, unless it is nil, asks a person about a task that waits for approval, and returns when they have
	// answered. It is called once at most. The call then goes on waiting, as the caller of its own write.
	AskApproval func(wire.Verdict)
}

// intent gives the call's intent under a key, for a caller that has that id.
func (c *Call) intent(key, caller, replaces string) (*intent.Intent, error) {
	fields := struct {
		Call      intent.Call     `json:"call"` // it must come first
		Key       string          `json:"key"`
		User      string          `json:"user,omitempty"`
		Operation string          `json:"operation"`
		IfMatch   string          `json:"if_match,omitempty"`
		Params    json.RawMessage `json:"params,omitempty"`
		Body      json.RawMessage `json:"body,omitempty"`
	}{
		Call: intent.Call{
			Caller: caller, Identity: c.Identity, Variant: c.Variant, Session: c.Session,
			Unattended: c.Unattended, Replaces: replaces, Request: c.Request, Payload: c.Payload,
		},
		Key: key, User: c.Owner.User, Operation: c.Operation, IfMatch: c.IfMatch, Params: c.Params, Body: c.Body,
	}
	raw, err := kv.Encode(fields)
	if err != nil {
		return &intent.Intent{Key: key, Operation: c.Operation}, err
	}
	return intent.Parse(raw)
}
