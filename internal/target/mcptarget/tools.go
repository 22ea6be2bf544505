package mcptarget

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/config/schema"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task/canon"
)

const (
	// maxToolsAge is how long a call relies on a list of tools. Not every server says when they change.
	maxToolsAge = time.Second
	maxTools    = 10_000
	maxDepth    = 1000
	// maxIdlePages is how many pages in a row may bring no new tool before the list is taken to have ended.
	maxIdlePages = 10
)

// ErrUnknownTool means that the server does not list a tool that the profile names.
var ErrUnknownTool = errors.New("the MCP server has no tool")

// toolList is what a server listed at one time.
type toolList struct {
	listed time.Time
	all    []*mcp.Tool
	// schemas compiles each tool's input schema when it is first needed, by the tool's name.
	schemas map[string]func() *schema.Schema
	// taskOnly is true of a tool that must be called as an MCP task, which this client cannot do.
	taskOnly map[string]bool
}

func (s *session) listTools(ctx context.Context, base profile.Base) *transport.Failure {
	x := &exchange{request: &transport.Request{Base: base}}
	ctx, cancel := context.WithTimeout(x.attachTo(ctx), s.client.target.Timeout)
	defer cancel()
	list := &toolList{schemas: map[string]func() *schema.Schema{}}
	// Some servers name a next page for ever: with the same cursor, or with a new one and the same tools.
	cursor, followed := "", map[string]bool{}
	for idle := 0; !followed[cursor] && idle < maxIdlePages; idle++ {
		page, err := s.sdk.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
		if err != nil {
			return s.setupFailure(ctx, x, "list the tools", err)
		}
		before := len(list.all)
		list.add(page.Tools)
		if len(list.all) > maxTools {
			return s.setupFailure(ctx, x, "list the tools", fmt.Errorf("the MCP server has more than %d tools", maxTools))
		}
		if len(list.all) > before {
			idle = 0
		}
		followed[cursor] = true
		cursor = page.NextCursor // after the last page it is empty, like the first page's
	}
	s.guard.update(func() { list.taskOnly = maps.Clone(s.guard.taskOnly) })
	list.listed = time.Now()
	s.tools.Store(list)
	return nil
}

// add enters the tools that are not in the list yet.
func (l *toolList) add(tools []*mcp.Tool) {
	for _, tool := range tools {
		if tool != nil && l.schemas[tool.Name] == nil {
			l.all = append(l.all, tool)
			l.schemas[tool.Name] = sync.OnceValue(func() *schema.Schema { return inputSchema(tool) })
		}
	}
}

// inputSchema gives nil for a schema that cannot be compiled. The server then judges the arguments alone.
func inputSchema(tool *mcp.Tool) *schema.Schema {
	text, _ := json.Marshal(tool.InputSchema) // it was decoded from JSON
	if openAPIKeyword.Match(text) {
		return nil
	}
	document, _ := canon.ParseLenient(text, maxDepth)
	if !invertsMatches.Match(text) {
		dropForeignPatterns(document)
	}
	compiled, _ := schema.Compile(document)
	return compiled
}

// openAPIKeyword finds what JSON Schema ignores, and a server that took its schemas from OpenAPI may honor.
// A check without it would refuse a null, or ask for a member that only the server sets.
var openAPIKeyword = regexp.MustCompile(`"(nullable|readOnly)":true`)

// invertsMatches finds the keywords under which a part that allows more can make the whole allow less.
var invertsMatches = regexp.MustCompile(`"(oneOf|not|if|maxContains)":`)

// dropForeignPatterns removes each pattern that Go cannot compile, such as one with a lookahead, so that
// the rest of the schema is still checked. Otherwise a missing argument would be a tool's error, and so a review.
func dropForeignPatterns(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropForeignPatterns(item)
		}
	case map[string]any:
		if pattern, isText := value["pattern"].(string); isText {
			if _, err := regexp.Compile(pattern); err != nil {
				delete(value, "pattern")
			}
		}
		for keyword, member := range value {
			if keyword != "const" && keyword != "enum" { // these hold values, not schemas
				dropForeignPatterns(member)
			}
		}
	}
}

// callable fails for a tool that is not in the list, or that the server would refuse to run for this client.
func (l *toolList) callable(tool string) error {
	if l.schemas[tool] == nil {
		return fmt.Errorf("%w %q. It has: %.500s", ErrUnknownTool, tool, cmp.Or(strings.Join(slices.Sorted(maps.Keys(l.schemas)), ", "), "none"))
	}
	if l.taskOnly[tool] {
		return fmt.Errorf("the MCP server runs the tool %q only as an MCP task, which Writeproof does not support", tool)
	}
	return nil
}

// check says why the server would not take a call.
func (l *toolList) check(r *transport.Request) error {
	if err := l.callable(r.Spec.Tool); err != nil {
		return err
	}
	value, err := canon.ParseLenient(arguments(r), maxDepth)
	if err == nil {
		err = l.schemas[r.Spec.Tool]().Check("arguments", value)
	}
	if err != nil {
		return fmt.Errorf("the arguments do not fit the input schema of the tool %s: %w", r.Spec.Tool, err)
	}
	return nil
}
