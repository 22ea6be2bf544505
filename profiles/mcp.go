package profiles

import (
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// mcpServers says how the server of each MCP profile is known: by the name that it gives itself, and by a tool.
var mcpServers = []struct {
	profile, name, tool string
	// structured is true if that tool must have an output schema. Earlier versions give plain text, which the profile cannot read.
	structured bool
}{
	{profile: "mcp-filesystem", name: "secure-filesystem-server", tool: "read_text_file", structured: true},
	{profile: "mcp-memory", name: "memory-server", tool: "open_nodes"},
	{profile: "mcp-github", name: "github-mcp-server"}, // its user picks the tools
}

// ForMCPServer finds the profile for an MCP server, from the name that it gives itself and its tools.
func ForMCPServer(name string, tools []*mcp.Tool) (Profile, bool) {
	for _, server := range mcpServers {
		isItsTool := func(t *mcp.Tool) bool { return t.Name == server.tool && (t.OutputSchema != nil || !server.structured) }
		if server.name == name && (server.tool == "" || slices.ContainsFunc(tools, isItsTool)) {
			all := List()
			return all[slices.IndexFunc(all, func(p Profile) bool { return p.Name == server.profile })], true
		}
	}
	return Profile{}, false
}
