package target

import (
	"context"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/mcptarget"
)

// ErrUnknownTool means that an MCP server does not list the tool of an operation's write.
var ErrUnknownTool = mcptarget.ErrUnknownTool

// WithCommands has the client share the processes of MCP commands with the other clients of a worker.
func WithCommands(commands *mcptarget.Commands) Option {
	return func(c *Client) { c.commands = commands }
}

// ListTools starts a session with an MCP server, lists its tools, and ends the session.
func ListTools(ctx context.Context, t *profile.Target) ([]*mcp.Tool, error) {
	return ListToolsFor(ctx, t, "")
}

// ListToolsFor is ListTools for an end user, whom a target with user_token needs.
func ListToolsFor(ctx context.Context, t *profile.Target, user string) ([]*mcp.Tool, error) {
	_, tools, err := describeServer(ctx, t, user)
	return tools, err
}

// DescribeServer is ListTools, and also gives the name that the server gives itself.
func DescribeServer(ctx context.Context, t *profile.Target) (name string, tools []*mcp.Tool, err error) {
	return describeServer(ctx, t, "")
}

func describeServer(ctx context.Context, t *profile.Target, user string) (name string, tools []*mcp.Tool, err error) {
	if t.MCP == nil {
		return "", nil, fmt.Errorf("%s is not an MCP server", t.Name)
	}
	base, err := t.Base()
	if err != nil {
		return "", nil, err
	}
	server := mcptarget.New(t, zerolog.Nop(), new(mcptarget.Commands))
	defer server.Close()
	if t.UserToken != nil && user != "" {
		server, t = server.ForUser(user)
	}
	tools, err = server.Tools(ctx, base)
	if err != nil {
		return "", nil, (&Client{target: t}).cleanError(err)
	}
	return server.ServerName(ctx, base), tools, nil
}
