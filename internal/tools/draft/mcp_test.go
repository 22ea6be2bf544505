package draft

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
)

const toolList = `[
  {"name": "create_note", "description": "Stores a note.",
   "inputSchema": {"type": "object", "required": ["text"], "properties": {"text": {"type": "string"}}},
   "outputSchema": {"type": "object", "properties": {"id": {"type": "integer"}}}},
  {"name": "update_note",
   "inputSchema": {"type": "object", "required": ["note_id"], "properties": {"note_id": {"type": "integer"}, "text": {"type": "string"}}}},
  {"name": "delete_note", "annotations": {"destructiveHint": true},
   "inputSchema": {"type": "object", "required": ["note_id"], "properties": {"note_id": {"type": "integer"}}}},
  {"name": "share_note",
   "inputSchema": {"type": "object", "required": ["note_id"], "properties": {"note_id": {"type": "integer"}, "text": {"type": "string"}}}},
  {"name": "get_note", "annotations": {"readOnlyHint": true},
   "inputSchema": {"type": "object", "required": ["note_id"], "properties": {"note_id": {"type": "integer"}}},
   "outputSchema": {"type": "object", "properties": {"note": {"anyOf": [{"$ref": "#/$defs/Note"}, {"type": "null"}]}},
     "$defs": {"Note": {"type": "object", "properties": {"note_id": {"type": "integer"}, "text": {"type": "string"}}}}}},
  {"name": "add_cards",
   "inputSchema": {"type": "object", "required": ["cards"], "properties": {"cards": {"type": "array",
     "items": {"type": "object", "required": ["name", "side"], "properties": {"name": {"type": "string"}, "side": {"type": "string"}}}}}}},
  {"name": "pull", "annotations": {"readOnlyHint": true},
   "inputSchema": {"type": "object", "required": ["names"], "properties": {"names": {"type": "array", "items": {"type": "string"}}}},
   "outputSchema": {"type": "object", "properties": {"cards": {"type": "array",
     "items": {"type": "object", "properties": {"name": {"type": "string"}, "side": {"type": "string"}}}}}}},
  {"name": "ping", "inputSchema": {"type": "object", "properties": {"to": {"type": "string", "pattern": "(?=a)"}}}}
]`

func TestDraftsAnOperationOrAQueryForEachTool(t *testing.T) {
	var tools []*mcp.Tool
	must(0, json.Unmarshal([]byte(toolList), &tools))
	t.Setenv("NOTES_KEY", "k")
	d, err := FromServer(Server{Tools: tools}, MCPOptions{Target: "t", Command: []string{"notes", "--title=${a} b", "7"}, Env: []Variable{{"KEY", "${NOTES_KEY}"}}})
	target := loaded(t, d, err)
	if args, env, _ := target.Command(must(target.Base())); strings.Join(args, "|") != "notes|--title=${a} b|7" || strings.Join(env, "|") != "KEY=k" {
		t.Errorf("the command is %q, with %q", args, env)
	}
	expect(t, d, "queries.", map[string]string{"get_note.tool": "get_note", "get_note.schema.required": "[note_id]", "pull.tool": "pull"})
	expect(t, d, "operations.", map[string]string{
		"create_note.description":    "Stores a note.",
		"create_note.write":          "{tool: create_note, id: .id}",
		"create_note.read.arguments": `"{note_id: ($id | tonumber)}"`,
		"create_note.result":         "$response // . | redact_credentials",
		"create_note.approval":       "null",

		"update_note.kind":           "update",
		"update_note.write.id":       "$body.note_id",
		"update_note.read.arguments": `"{note_id: $body.note_id}"`,
		"update_note.risk":           "null",

		"delete_note.approval": "true",
		"delete_note.risk":     "low",
		"share_note.risk":      "low",

		"add_cards.read":           `{tool: pull, arguments: "{names: [$body.cards[].name]}", absent: ".cards == []"}`,
		"add_cards.compare":        `{cards: {normalize: "map({name, side}) | tidy | unique"}}`,
		"add_cards.lookup.by":      "name",
		"add_cards.lookup.matches": "select(.cards != [])",

		// A pattern that the worker cannot run is left out, and the rest stays.
		"ping.schema.properties": "{to: {type: string}}",
	})
}

func TestToolTextStaysText(t *testing.T) {
	for _, text := range awkward {
		d, err := FromServer(Server{Tools: []*mcp.Tool{{Name: text, Description: "a" + text + "z", InputSchema: map[string]any{"type": "object"}}}}, MCPOptions{Target: "t", URL: "http://127.0.0.1:1"})
		if o := loaded(t, d, err).Operations[text]; o == nil || o.Write.Tool != text || o.Description != "a"+text+"z" {
			t.Errorf("%q gives\n%s", text, d.YAML)
		}
	}
}

// draftTools drafts toolList after some edits, each an old and a new text.
func draftTools(t *testing.T, edits ...string) (*Draft, *profile.Target) {
	t.Helper()
	var tools []*mcp.Tool
	must(0, json.Unmarshal([]byte(strings.NewReplacer(edits...).Replace(toolList)), &tools))
	d, err := FromServer(Server{Tools: tools}, MCPOptions{Target: "t", URL: "http://127.0.0.1:1"})
	return d, loaded(t, d, err)
}

func TestNoReadIsDraftedThatShowsOnlyPartOfABatch(t *testing.T) {
	d, _ := draftTools(t, `"required": ["name", "side"], "properties": {`, `"required": ["name", "side"], "properties": {"hidden": {"type": "string"}, `)
	expect(t, d, "operations.", map[string]string{"add_cards.read": "null"})
}

func TestOptionalFieldOfABatchIsComparedWhereItWasSent(t *testing.T) {
	_, target := draftTools(t, `"required": ["name", "side"]`, `"required": ["name"]`)
	body := map[string]any{"cards": []any{map[string]any{"name": "a", "side": "up"}, map[string]any{"name": "b"}}}
	held := map[string]any{"cards": []any{map[string]any{"name": "a", "side": "down"}, map[string]any{"name": "b", "side": "default"}}}
	found := must(target.Operations["add_cards"].Compare[0].Remote.One(held, &expr.Vars{Body: body}))
	if got := string(must(json.Marshal(found))); got != `[{"name":"a","side":"down"},{"name":"b"}]` {
		t.Errorf("the remote side is %s", got)
	}
}

func TestToolWithNoRequiredArgumentNeedsNoBody(t *testing.T) {
	_, target := draftTools(t, `"required": ["text"]`, `"required": []`)
	if err := target.Operations["create_note"].CheckBody(nil); err != nil {
		t.Error(err)
	}
}
