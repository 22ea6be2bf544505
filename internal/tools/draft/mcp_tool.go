package draft

import (
	"cmp"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/task"
)

// This file says what a tool does, from its annotations and its name.

var (
	createVerbs = []string{"create", "add", "new", "insert", "post", "send", "append", "publish"}
	updateVerbs = []string{"update", "edit", "patch", "set", "modify"}
	// putVerbs make a resource, or replace the one that is there.
	putVerbs    = []string{"write", "save", "put", "store", "upsert"}
	deleteVerbs = []string{"delete", "remove"}
	// readVerbs begin the name of a tool that only reads. "query", "check" and "open" are not among them, since
	// tools of those names often write.
	readVerbs = []string{"get", "list", "read", "search", "find", "fetch", "retrieve", "describe", "show", "view", "lookup", "count", "inspect"}
	// writingWords, later in such a name, say that it does more. Words that are mostly nouns there, as in get_post, are left out.
	writingWords = []string{
		"and", "or", "then", "create", "replace", "set", "update", "upsert", "write", "add", "insert", "append", "put", "edit", "modify",
		"save", "send", "mark", "ack", "acknowledge", "consume", "pop", "dequeue", "claim", "acquire", "lock", "reserve", "increment",
		"execute", "exec", "move", "rename", "apply", "submit", "publish", "generate", "rotate", "refresh", "renew", "fix", "install", "import",
		"subscribe", "unsubscribe", "reorder", "reindex", "prepend",
	}
	// actionArguments pick what a tool does, in a tool that does several things.
	actionArguments = []string{"method", "action", "operation", "op", "command"}
)

// tool is a tool with its schemas parsed.
type tool struct {
	*mcp.Tool
	input, output shape
}

func newTool(t *mcp.Tool) *tool {
	return &tool{Tool: t, input: shapeOf(parseToolSchema(t.InputSchema)), output: shapeOf(parseToolSchema(t.OutputSchema))}
}

// isQuery reports whether the tool only reads: its server says so, or says nothing and the name does.
func (t *tool) isQuery() bool {
	if t.Annotations != nil {
		return t.Annotations.ReadOnlyHint
	}
	all := words(t.Name)
	if len(all) == 0 || !slices.Contains(readVerbs, all[0]) {
		return false
	}
	if all[0] == "fetch" && t.input.find("method", "body") != "" {
		return false // it makes any HTTP request
	}
	return !saysWrite(t.Name) && !t.writesOnRequest()
}

func saysWrite(name string) bool { return hasWord(name, writingWords...) || saysDestroy(name) }

// writesOnRequest reports whether an argument makes the tool write, as in list_manager {action: "add"} or read_mail {delete: true}.
func (t *tool) writesOnRequest() bool {
	isWritingAction := func(value any) bool {
		action, _ := value.(string)
		return !isOperator(action) && saysWrite(action)
	}
	isDeletingFlag := func(name string) bool {
		first, _, _ := strings.Cut(snake(name), "_")
		return t.input.field(name).is("boolean") && (first == "delete" || first == "purge")
	}
	return slices.ContainsFunc(t.input.field(t.action()).enum, isWritingAction) || slices.ContainsFunc(t.input.names(), isDeletingFlag)
}

// isOperator is true for the values with which a search joins its terms.
func isOperator(value string) bool { return snake(value) == "and" || snake(value) == "or" }

// verb is the first word of the name that says what a write does, so that post_update creates and update_post updates.
func (t *tool) verb() string {
	if hasWord(t.Name, "or") && hasWord(t.Name, createVerbs...) && hasWord(t.Name, "update", "replace") {
		return "upsert"
	}
	for _, word := range words(t.Name) {
		if isWriteVerb(word) {
			return word
		}
	}
	return ""
}

func isWriteVerb(word string) bool {
	return slices.Contains(slices.Concat(createVerbs, updateVerbs, putVerbs, deleteVerbs), word)
}

// kind takes a write for a create unless it is shown to be otherwise, since only a create gets a duplicate window.
func (t *tool) kind() task.Kind {
	switch verb := t.verb(); {
	case slices.Contains(deleteVerbs, verb):
		return task.Delete
	case slices.Contains(updateVerbs, verb):
		return task.Update
	case !slices.Contains(createVerbs, verb) && t.Annotations != nil && t.Annotations.IdempotentHint:
		return task.Update
	}
	return task.Create
}

// noun is what a write tool writes, such as "note" for create_note and for noteCreate.
func (t *tool) noun() string {
	verb := t.verb()
	if verb == "" {
		return ""
	}
	upsertWords := []string{"create", "add", "insert", "or", "update", "replace"}
	return strings.Join(slices.DeleteFunc(words(t.Name), func(word string) bool {
		return word == verb || verb == "upsert" && slices.Contains(upsertWords, word)
	}), "_")
}

// readNoun is what a reader gives, such as "note" for get_note_by_id, and "notes" for list_all_notes.
func (t *tool) readNoun() string {
	name, _, _ := strings.Cut(snake(t.Name), "_by_")
	all := words(name)
	verb := slices.IndexFunc(all, func(word string) bool { return word == "open" || slices.Contains(readVerbs, word) })
	if verb < 0 || all[verb] == "count" {
		return ""
	}
	fillers := []string{"all", "list", "details", "detail", "info", "content", "contents"}
	return strings.Join(slices.DeleteFunc(slices.Delete(all, verb, verb+1), func(word string) bool { return slices.Contains(fillers, word) }), "_")
}

// action names the argument that picks what the tool does, if it has one.
func (t *tool) action() string {
	name := t.input.find(actionArguments...)
	if len(t.input.field(name).enum) == 0 {
		return ""
	}
	return name
}

// approval has a person approve what may destroy. A server's own hint counts, either way, before the name.
func (t *tool) approval() entry {
	if t.Annotations != nil && t.Annotations.DestructiveHint != nil {
		if !*t.Annotations.DestructiveHint {
			return entry{}
		}
		return pair("approval", jsonNode(true)).commented("The server marks this tool as destructive, so a person approves each call.")
	}
	if saysDestroy(t.Name) {
		return pair("approval", jsonNode(true)).commented("Guess: the name says that this destroys something, so a person approves each call.")
	}
	var conditions, actions []string
	for _, value := range t.input.field(t.action()).enum {
		if action, _ := value.(string); saysDestroy(action) {
			actions = append(actions, action)
		}
	}
	if len(actions) > 0 {
		conditions = append(conditions, "("+jqPath("$body", t.action())+" | IN("+jqList(actions)+"))")
	}
	for _, name := range t.input.names() {
		if t.input.field(name).is("boolean") && saysDestroy(name) {
			conditions = append(conditions, jqPath("$body", name)+" == true")
		}
	}
	return guess{strings.Join(conditions, " or "), "these arguments destroy something, so a person approves such a call."}.entry("approval")
}

func (t *tool) about() about {
	a := about{name: t.Name, description: strings.TrimSpace(cmp.Or(t.Description, t.Title))}
	if len(a.description) > maxToolDescriptionBytes {
		a.description = oneLine(a.description, maxToolDescriptionBytes)
	}
	a.schema, a.schemaNote = argumentsSchema(t.InputSchema)
	if a.schema["type"] == "object" && len(t.input.required) == 0 {
		allowNull(a.schema) // an agent may leave out a body that has no required argument
	}
	// Only what the server says is passed on to a host, which may skip its own prompt for such a tool.
	switch hints := t.Annotations; {
	case hints == nil:
	case hints.ReadOnlyHint:
		a.hint = "read_only"
	case hints.DestructiveHint != nil && !*hints.DestructiveHint:
		a.hint = "additive"
	}
	return a
}
