package draft

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/config/source"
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

// Server is what an MCP server says of itself.
type Server struct {
	// Name may be empty. With the tools, it tells whether there is a shipped profile for the server.
	Name  string
	Tools []*mcp.Tool
}

// FromServer drafts a query for each tool of an MCP server that only reads, and an operation for each other one.
// It calls no tool and touches no file: config.Parse loads the draft's YAML as it is.
func FromServer(server Server, options MCPOptions) (*Draft, error) {
	listed := slices.SortedStableFunc(slices.Values(server.Tools), func(a, b *mcp.Tool) int { return cmp.Compare(a.Name, b.Name) })
	listed = slices.CompactFunc(listed, func(a, b *mcp.Tool) bool { return a.Name == b.Name })
	if len(listed) == 0 {
		return nil, errors.New("the server lists no tools")
	}
	var picked, readers []*tool
	for _, t := range listed {
		parsed := newTool(t)
		if parsed.isQuery() {
			readers = append(readers, parsed)
		}
		if options.Only == nil || options.Only.MatchString(t.Name) {
			picked = append(picked, parsed)
		}
	}
	if len(picked) == 0 {
		return nil, fmt.Errorf("--only matches none of the server's %d tools, which have names such as %s", len(listed), listed[0].Name)
	}
	shipped, err := loadShipped(server)
	if err != nil {
		return nil, err
	}

	b := &builder{placeholder: pair("mcp", mapping(pair("url", scalar("http://localhost"))))}
	for _, t := range picked {
		if t.isQuery() {
			b.addQuery(&query{about: t.about(), request: request{tool: t.Name, arguments: "$body // {}"}})
			continue
		}
		operations := shipped.operationsFor(t, readers)
		if len(operations) == 0 {
			operations = []*operation{t.operation(readers)}
		}
		for _, o := range operations {
			b.addOperation(o)
		}
	}
	origin := "the tools of an MCP server"
	if shipped.name != "" {
		origin += ", and the ready profile " + shipped.name
	}
	return b.finish(options.Target, origin, append(options.settings(), shipped.settings...)...)
}

func (t *tool) operation(readers []*tool) *operation {
	o := toolOperation{operation: operation{
		about: t.about(), kind: t.kind(), upsert: t.verb() == "upsert", approval: t.approval(), write: request{tool: t.Name},
		result: draftedResult, unverified: "no read-only tool plainly reads what this one writes.",
	}}
	if len(t.input.required) == 0 {
		o.write.arguments = "$body // {}"
	}
	o.addToolRead(t, readers)
	return &o.operation
}
