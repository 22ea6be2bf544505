package mcptools

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client/wire"
)

const cancelToolName = "write_cancel"

func cancelTool() *mcp.Tool {
	return &mcp.Tool{
		Name: cancelToolName, Title: "Cancel a write",
		Description: "Stops one of your writes that has not been made yet, for good. It does not undo a write that has been made.",
		InputSchema: keyOnlySchema,
		// The verdict is left undescribed, since it may be null and some hosts refuse a property with two types.
		OutputSchema: json.RawMessage(`{"type": "object", "required": ["cancelled"], "properties": {
			"cancelled": {"type": "boolean", "description": "True if the key has written nothing and never will."}}}`),
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false), IdempotentHint: true, OpenWorldHint: new(false)},
	}
}

func (s *Server) cancel(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	key, ok := onlyKey(request)
	if !ok {
		return failure("Nothing was cancelled: %s "+takesOnlyKey, cancelToolName, wire.MaxKeyBytes), nil
	}
	defer s.reportProgress(ctx, request)()
	reply, err := s.agent(ctx).Cancel(ctx, key)
	if err != nil {
		return failure("No answer: %v. The write may still be made. Call %s again with the same key.", err, cancelToolName), nil
	}
	encoded, err := json.Marshal(reply)
	if err != nil {
		return nil, err
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: cancelText(reply)}}, StructuredContent: json.RawMessage(encoded)}, nil
}

func cancelText(reply wire.CancelReply) string {
	switch v := reply.Verdict; {
	case v == nil:
		return "Cancelled: nothing will be written under this key. No write with it has been seen yet, so check that it is the key you meant."
	case reply.Cancelled:
		return "Cancelled: this key has written nothing, and never will."
	case v.Status == wire.Confirmed:
		return "Not cancelled: the write has already been made. To undo it, make another write."
	default:
		return fmt.Sprintf("Not cancelled: the write may have been made, and its status is %s. %s Call %s with the same key later.", v.Status, notAgain, statusToolName)
	}
}
