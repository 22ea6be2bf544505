package mcptools

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client/wire"
)

const statusToolName = "write_status"

// A host sends a model the schema of every tool with every request, so each description here is short.
var (
	keySchema = &schema{
		Type: "string", constraints: constraints{MinLength: "1", MaxLength: "255"},
		Description: "Your name for this one write, such as refund-order-17. The same call with the same key never writes twice, " +
			"so use it again after any error or timeout. Any other write needs another key.",
	}
	ifMatchSchema = &schema{Type: "string", Description: "The version that this change is based on, from a query or an earlier verdict."}

	// commonArguments are the optional arguments of every write.
	commonArguments = map[string]*schema{
		"approval":   {Type: "boolean", Description: "True asks for a person's approval first. False cannot waive one."},
		"expires_at": {Type: "string", Description: "An RFC 3339 time after which nothing is sent."},
		"metadata":   {Type: "object", Description: "Your own notes. The target never sees them."},
		"after":      {Type: "array", Items: &schema{Type: "string"}, Description: "Keys of earlier writes that must be confirmed first."},
		"from": {
			Type:        "object",
			Description: `Fills in arguments from earlier verdicts: {"/params/id": {"key": "earlier-key", "path": "/resource/id"}}. Leave those arguments out, or give "".`,
		},
		"allow_duplicate": {Type: "boolean", Description: "True, with a new key, repeats a write that was refused as possible_duplicate."},
	}

	// verdictSchema has only what a model acts on. It leaves out "created", which is a boolean or null.
	verdictSchema = &schema{
		Type: "object", Required: []string{"key", "status", "final", "content", "next", "summary"},
		Properties: map[string]*schema{
			"key": {Type: "string"}, "status": {Type: "string"}, "reason": {Type: "string"}, "final": {Type: "boolean"},
			"content": {Type: "string", Description: "Whether the remote content is this version: match, mismatch or unverified."},
			"next":    {Type: "string", Description: "done, revise, wait, review or replay."},
			"summary": {Type: "string"},
			"resource": {Type: "object", Properties: map[string]*schema{
				"id": {Type: "string"}, "version": {Type: "string"}, "url": {Type: "string"},
			}},
		},
	}
)

func (s *schema) add(name string, need wire.Need, property *schema) {
	if need != wire.Never {
		s.Properties[name] = property
	}
	if need == wire.Always {
		s.Required = append(s.Required, name)
		slices.Sort(s.Required)
	}
}

// inputSchema describes the arguments of an operation's or a query's tool.
func inputSchema(o wire.Operation) *schema {
	input := &schema{Type: "object", Properties: map[string]*schema{}, AdditionalProperties: false}
	body, need := bodySchema(o)
	input.add("body", need, body)
	params, need := paramsSchema(o)
	input.add("params", need, params)
	if o.Kind == wire.KindQuery {
		return input
	}
	input.add("key", wire.Always, keySchema)
	input.add("if_match", o.IfMatch, ifMatchSchema)
	for name, argument := range commonArguments {
		input.add(name, wire.Sometimes, argument)
	}
	return input
}

func paramsSchema(o wire.Operation) (*schema, wire.Need) {
	s := &schema{
		Type: "object", Description: "Values that say which resource is meant.",
		Properties: map[string]*schema{}, AdditionalProperties: &schema{Type: "string"},
	}
	for name, need := range o.Params {
		doc := o.ParamDocs[name]
		param := &schema{Type: cmp.Or(doc.Type, "string"), Description: doc.Description, anyType: doc.Type != "array"}
		if doc.Type == "array" {
			param.Items = &schema{Type: cmp.Or(doc.Items, "string"), anyType: true}
		}
		s.add(name, need, param)
	}
	if len(s.Required) > 0 {
		return s, wire.Always
	}
	return s, wire.Sometimes
}

// bodySchema also says whether a call has to give a body.
func bodySchema(o wire.Operation) (*schema, wire.Need) {
	s := portable(o.Schema)
	if s == nil || s.Type == "" {
		// Nearly every API takes an object. Listing the other types lets a list that came as a string be decoded.
		return &schema{Type: "object", Description: "The request's body.", otherTypes: []string{"array"}}, wire.Sometimes
	}
	need := wire.Always
	if s.allows("null") {
		need = wire.Sometimes
	}
	s.otherTypes = slices.DeleteFunc(s.otherTypes, func(name string) bool { return name == "null" })
	if s.Type == "null" || s.MaxProperties == "0" {
		s = &schema{Type: "object", Description: "Leave it out."}
	}
	s.complete()
	return s, need
}

func writeTool(name string, o wire.Operation, input *schema) *mcp.Tool {
	description := cmp.Or(o.Description, fmt.Sprintf("Makes the write %q (kind: %s) on %s.", o.Name, o.Kind, o.Target))
	switch o.Approval {
	case wire.Always:
		description += " A person must approve it first."
	case wire.Sometimes:
		description += " A person may have to approve it first."
	}
	if o.DuplicateWindow {
		description += " For a while, the same write under another key is refused."
	}
	return &mcp.Tool{
		Name: name, Title: o.Target + ": " + o.Name, Description: description, InputSchema: input, OutputSchema: verdictSchema,
		Annotations: &mcp.ToolAnnotations{
			DestructiveHint: new(o.Destructive), IdempotentHint: true, OpenWorldHint: new(true),
		},
	}
}

func queryTool(name string, o wire.Operation, input *schema) *mcp.Tool {
	return &mcp.Tool{
		Name: name, Title: o.Target + ": " + o.Name, InputSchema: input,
		Description: cmp.Or(o.Description, fmt.Sprintf("Reads %q from %s.", o.Name, o.Target)),
		Annotations: &mcp.ToolAnnotations{
			ReadOnlyHint: !o.Destructive, DestructiveHint: new(o.Destructive), IdempotentHint: !o.Destructive, OpenWorldHint: new(true),
		},
	}
}

// keyOnlySchema describes the arguments of a tool that is about an earlier write.
var keyOnlySchema = &schema{
	Type: "object", Required: []string{"key"}, AdditionalProperties: false,
	Properties: map[string]*schema{"key": {Type: "string", Description: "The key that the write was made with."}},
}

func statusTool() *mcp.Tool {
	return &mcp.Tool{
		Name: statusToolName, Title: "Status of a write", InputSchema: keyOnlySchema, OutputSchema: verdictSchema,
		Description: "Tells what has become of one of your earlier writes, and waits a while if it is still under way. It changes nothing.",
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, DestructiveHint: new(false), IdempotentHint: true, OpenWorldHint: new(false)},
	}
}
