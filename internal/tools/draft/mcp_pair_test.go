package draft

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// toolsFrom makes tools without output schemas from lines such as `create_note title* tags[] {"destructiveHint": false}`.
// An argument is an optional string, unless it ends in * (required), [] (strings), {} (objects), ? (a flag) or =a|b (a choice).
func toolsFrom(lines ...string) (tools []*mcp.Tool) {
	for _, line := range lines {
		line, hints, hasHints := strings.Cut(line, ` {"`)
		fields := strings.Fields(line)
		properties, required := map[string]any{}, []any{}
		for _, field := range fields[1:] {
			field, isRequired := strings.CutSuffix(field, "*")
			field, choices, isChoice := strings.Cut(field, "=")
			name, schema := strings.TrimRight(field, "[]{}?"), map[string]any{"type": "string"}
			switch field[len(name):] {
			case "[]":
				schema = map[string]any{"type": "array", "items": schema}
			case "{}":
				schema = map[string]any{"type": "array", "items": map[string]any{"type": "object"}}
			case "?":
				schema["type"] = "boolean"
			}
			if isChoice {
				schema["enum"] = strings.Split(choices, "|")
			}
			properties[name] = schema
			if isRequired {
				required = append(required, name)
			}
		}
		tool := &mcp.Tool{Name: fields[0], InputSchema: map[string]any{"type": "object", "properties": properties, "required": required}}
		if hasHints {
			must(0, json.Unmarshal([]byte(`{"`+hints), &tool.Annotations))
		}
		tools = append(tools, tool)
	}
	return tools
}

func draftServer(t *testing.T, name string, lines ...string) *Draft {
	t.Helper()
	d, err := FromServer(Server{Name: name, Tools: toolsFrom(lines...)}, MCPOptions{Target: "t", URL: "http://127.0.0.1:1"})
	loaded(t, d, err)
	return d
}

func TestOnlyAToolThatPlainlyReadsIsAQuery(t *testing.T) {
	d := draftServer(t, "", "get_post", "searchDocs", "list-rows", `peek {"readOnlyHint": true}`, `read_next {"readOnlyHint": false}`,
		"get_or_create_user", "find_and_replace", "getAndDelete", "read_mark_seen", "query sql*", "fetch url* method", "message_read", "settle",
		"list_manager action=show|add", "read_mail delete_after?", "list_subscribe", "search_mail op=AND|OR include_trash?")
	if got := strings.Join(d.Queries, " "); got != "get_post list-rows peek searchDocs search_mail" {
		t.Errorf("the queries are %s", got)
	}
	expect(t, d, "queries.", map[string]string{"peek.hint": "read_only", "get_post.hint": "null"})
}

func TestToolThatMayDestroyWaitsAndOneThatMayCreateHasAWindow(t *testing.T) {
	d := draftServer(t, "", "drop_table", `rotate {"destructiveHint": true}`, `clear_cache {"destructiveHint": false}`, `purge {"title": "Purge"}`,
		"label method=add|delete* delete_all?", "post_update", "update_post", "run", `restart {"idempotentHint": true}`)
	expect(t, d, "operations.", map[string]string{
		"drop_table.approval": "true", "rotate.approval": "true", "purge.approval": "true",
		"clear_cache.approval": "null", "clear_cache.hint": "additive", "run.approval": "null", "run.hint": "null",
		"label.approval": `'($body.method | IN("delete")) or $body.delete_all == true'`,

		"post_update.duplicate_window": "10m", "run.duplicate_window": "10m", "update_post.kind": "update", "restart.kind": "update",
	})
}

func TestPairsToolsThatHaveNoOutputSchemas(t *testing.T) {
	d := draftServer(t, "",
		"create_task title* tags[] project", "update_task id* title", "update_task_status task_id* status=open|done*", "delete_task task_id*",
		"get_task task_id* fields", "list_tasks project limit",
		"write_file path* content*", "edit_file path* edits{}*", "read_file path* head",
		"create_label name* color", "get_label name*",
		"addComment taskId* text*", "listComments taskId*",
		"add_story title*", "list_stories cursor",
		"update_task_owner task_id* user*", "delete_task_note task_id* note_id*", "create_user name*", "get_or_create_user name*",
	)
	expect(t, d, "operations.", map[string]string{
		"create_task.write.id":         `first(member("task"; "task_id", "id"))`,
		"create_task.read.arguments":   `"{task_id: $id}"`,
		"create_task.compare.tags":     `{remote: 'member("task"; "tags")', normalize: tidy | sort, optional: true}`,
		"create_task.risk":             "low",
		"create_task.lookup.by":        "content",
		"create_task.lookup.arguments": `"{} + ({project: $body.project} | del(.[] | nulls))"`,

		"update_task.read.arguments":   `"{task_id: $body.id}"`,
		"update_task_status.read.tool": "get_task",
		"delete_task.read.tentative":   "true",

		"write_file.kind":                   "update",
		"write_file.compare.content.remote": `member_or_text("file"; "content"; $body.content)`,

		"create_label.lookup.by":           "name",
		"create_label.lookup.before_write": "false",
		"addComment.lookup.matches":        `items("comment"; ["text"])`,

		// The readers would not show these, or might write.
		"edit_file.read": "null", "add_story.lookup": "null", "update_task_owner.read": "null", "delete_task_note.read": "null", "create_user.read": "null",
	})
}

func TestKnownServerGetsItsShippedOperations(t *testing.T) {
	tools := []string{"create_entities entities{}*", "delete_entities names[]*", "create_relations relations{}*", "add_tag tag*", "open_nodes names[]* " + `{"readOnlyHint": true}`}
	d := draftServer(t, "memory-server", tools...)
	expect(t, d, "", map[string]string{"concurrency": "1", "mcp": `{url: "http://127.0.0.1:1"}`})
	expect(t, d, "operations.", map[string]string{
		"create_entities.write.conditional": "true",
		"add_tag.write.tool":                "add_tag",
		// This version has other arguments for the one, and lacks the reader of the other.
		"delete_entities.read": "null", "create_relations.read": "null",
	})
	expect(t, draftServer(t, "another-server", tools...), "operations.", map[string]string{"create_entities.write.conditional": "null"})
}
