package rpc

import (
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The methods of MCP that the relay has to understand.
const (
	Initialize   = "initialize"
	Initialized  = "notifications/initialized"
	Discover     = "server/discover"
	Cancelled    = "notifications/cancelled"
	ListTools    = "tools/list"
	CallTool     = "tools/call"
	ToolsChanged = "notifications/tools/list_changed"
)

// Revision is the protocol revision that a request states. From 2026-07-28 on each one does, and there is no
// "initialize". It is empty in the revisions before.
func (m *Message) Revision() string {
	return Text(Get(m.Params, "_meta", mcp.MetaKeyProtocolVersion))
}

// CancelledID is the id of the request that a cancellation is about.
func (m *Message) CancelledID() json.RawMessage { return Get(m.Params, "requestId") }

// NewCancellation tells the other side to drop a request.
func NewCancellation(id json.RawMessage, reason string) *Message {
	return NewRequest(nil, Cancelled, Set(Set(nil, id, "requestId"), Marshal(reason), "reason"))
}
