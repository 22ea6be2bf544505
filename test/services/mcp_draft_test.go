//go:build services

package services

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// The two commands are "worker init", and then the host entry that it prints.
func TestTwoCommandsProtectTheMemoryServer(t *testing.T) {
	t.Parallel()
	r := rig.NewFolder(t)
	memory := filepath.Join(r.Dir, "memory.jsonl")
	printed := r.MustRun("init", "--name", "memory", "--env", "MEMORY_FILE_PATH="+memory, "--mcp", "--", mcpServer(t, "mcp-server-memory"))
	rig.Contains(t, "the summary", printed, "Drafted 6 operations. Queries: 3.")
	rig.Contains(t, "the summary", printed, "Read back: 6 of 6 operations.\nSettle a lost response by themselves: 6 of 6.\n")
	_, afterBrace, _ := strings.Cut(printed, "{")
	afterBrace, _, _ = strings.Cut(afterBrace, "\n")
	entry := rig.Decode[struct {
		Command string
		Args    []string
	}](t, []byte("{"+afterBrace))

	cmd := exec.Command(entry.Command, entry.Args...)
	cmd.Dir, cmd.Env = t.TempDir(), rig.Environ()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
	rig.Check(t, err)
	defer session.Close()
	call := func(tool, arguments string) string {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "memory_" + tool, Arguments: json.RawMessage(arguments)})
		rig.Check(t, err)
		return rig.JSON(result.StructuredContent)
	}
	write := func(tool, arguments, want string) {
		r.Expect(rig.Decode[wire.Verdict](t, []byte(call(tool, arguments))), want)
	}

	const entities = `{"key": "e", "body": {"entities": [
		{"name": "tea", "entityType": "drink", "observations": ["hot"]}, {"name": "cup", "entityType": "dish", "observations": []}]}}`
	write("create_entities", entities, "confirmed/written content=match")
	write("create_entities", entities, "confirmed/written repeat=true sends=1")
	write("create_relations", `{"key": "r", "body": {"relations": [{"from": "tea", "to": "cup", "relationType": "in"}]}}`, "confirmed/written content=match")
	write("add_observations", `{"key": "o", "body": {"observations": [{"entityName": "cup", "contents": ["white"]}]}}`, "confirmed/written content=match")
	// The server answers this with success, and keeps the entity that it has.
	write("create_entities", `{"key": "x", "body": {"entities": [{"name": "tea", "entityType": "drink", "observations": ["cold"]}]}}`, "content=mismatch diff=entities")
	write("delete_entities", `{"key": "d", "body": {"entityNames": ["tea"]}}`, "awaiting_approval/approval_required sends=0")
	rig.Contains(t, "the query's result", call("read_graph", `{}`), `"observations":["white"]`)

	for text, want := range map[string]int{`"name":"tea"`: 1, `"relationType":"in"`: 1, "white": 1, "cold": 0} {
		rig.Equal(t, "copies of "+text, strings.Count(r.ReadFile(memory), text), want)
	}
}
