package draft

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/task"
)

// MCPOptions says how to reach an MCP server: by a command and its variables, or by a URL and headers.
type MCPOptions struct {
	// Target is the name that agents will use.
	Target  string
	Command []string
	Env     []Variable
	URL     string
	Headers []Variable
	// Only picks tools by their names. Nil picks all.
	Only *regexp.Regexp
}

func (o MCPOptions) settings() []entry {
	var command *yaml.Node
	if len(o.Command) > 0 {
		command = inline(&yaml.Node{Kind: yaml.SequenceNode})
		for _, word := range o.Command {
			command.Content = append(command.Content, scalar(literal(word)))
		}
	}
	server := mapping(pair("command", command), pair("env", variables(o.Env)), pair("url", text(o.URL)))
	return []entry{pair("mcp", server), pair("headers", variables(o.Headers))}
}

// Profile gives the target without operations. Listing its tools reaches the server exactly as a worker will.
// A relative ${file:PATH} starts at the folder of file, which is where the draft is to be saved.
func (o MCPOptions) Profile(file string) (*profile.Target, error) {
	text, err := encode(configuration(o.Target, o.settings()...))
	if err != nil {
		return nil, err
	}
	cfg, err := config.Parse(file, text)
	if faults, ok := errors.AsType[source.Faults](err); ok {
		return nil, errors.New(faults[0].Message)
	} else if err != nil {
		return nil, err
	}
	return cfg.Targets[o.Target], nil
}

// tool is a tool with its schemas parsed.
type tool struct {
	*mcp.Tool
	input, output shape
}

func (t *tool) readOnly() bool { return t.Annotations != nil && t.Annotations.ReadOnlyHint }

// FromTools drafts a query for each read-only tool of an MCP server, and an operation for each other one.
func FromTools(listed []*mcp.Tool, options MCPOptions) (*Draft, error) {
	var tools, readers []*tool
	for _, t := range slices.SortedStableFunc(slices.Values(listed), func(a, b *mcp.Tool) int { return cmp.Compare(a.Name, b.Name) }) {
		if len(tools) > 0 && tools[len(tools)-1].Name == t.Name {
			continue
		}
		parsed := &tool{Tool: t, input: shapeOf(parseToolSchema(t.InputSchema)), output: shapeOf(parseToolSchema(t.OutputSchema))}
		if tools = append(tools, parsed); parsed.readOnly() {
			readers = append(readers, parsed)
		}
	}
	b := &builder{placeholder: pair("mcp", mapping(pair("url", scalar("http://localhost"))))}
	for _, t := range tools {
		switch {
		case options.Only != nil && !options.Only.MatchString(t.Name):
		case t.readOnly():
			b.addQuery(&query{about: t.about(), request: request{tool: t.Name, arguments: "$body // {}"}})
		default:
			b.addOperation(t.operation(readers))
		}
	}
	switch {
	case len(tools) == 0:
		return nil, errors.New("the server lists no tools")
	case len(b.Operations)+len(b.Queries)+len(b.Skipped) == 0:
		return nil, fmt.Errorf("--only matches none of the server's %d tools, which have names such as %s", len(tools), tools[0].Name)
	}
	return b.finish(options.Target, "the tools of an MCP server", options.settings()...)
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
	return a
}

func (t *tool) operation(readers []*tool) *operation {
	o := &operation{
		about: t.about(), kind: task.Create, write: request{tool: t.Name}, result: ".",
		unverified: "no read-only tool plainly reads what this one writes.",
	}
	if len(t.input.required) == 0 {
		o.write.arguments = "$body // {}"
	}
	if hints := t.Annotations; hints != nil && hints.DestructiveHint != nil && *hints.DestructiveHint {
		o.approval = pair("approval", jsonNode(true)).commented("The server marks this tool as destructive, so a person approves each call.")
	}
	switch {
	case hasWord(t.Name, "delete", "remove"):
		o.kind = task.Delete
	case hasWord(t.Name, "update", "edit", "patch", "set") && !hasWord(t.Name, "create"):
		o.kind = task.Update
	}
	o.addToolRead(t, readers)
	return o
}
