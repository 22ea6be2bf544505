//go:build services

package services

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// sight is one thing that the official TypeScript client has seen.
type sight struct {
	Step string
	Seen map[string]any
}

// varying finds what differs between two runs of a server: the time of day, and the names that it makes up.
var varying = regexp.MustCompile(`\d+:\d\d:\d\d|[0-9a-f]{32}|[0-9a-f-]{36}`)

// tour has the client take the steps with a server, in an empty folder "files", which is also its root.
func tour(t *testing.T, dir, steps string, server ...string) (sights []sight) {
	files := filepath.Join(dir, "files")
	rig.Check(t, os.RemoveAll(files))
	rig.Check(t, os.Mkdir(files, 0o700))
	client := installed(t, filepath.Join(rig.Root(), "test", "api", "mcpclient", "dist", "tour.js"))
	cmd := exec.CommandContext(t.Context(), "node", append([]string{client, steps}, server...)...)
	cmd.Dir, cmd.Stderr = files, t.Output()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "XDG_STATE_HOME=" + dir, "MEMORY_FILE_PATH=" + filepath.Join(files, "memory.jsonl")}
	output, err := cmd.Output()
	rig.Check(t, err)
	for line := range strings.Lines(varying.ReplaceAllString(string(output), "1")) {
		sights = append(sights, rig.Decode[sight](t, []byte(line)))
	}
	return sights
}

// expectSameWrapped takes the tour directly and through wrap. It gives the verdicts of the second, as "tool state content".
func expectSameWrapped(t *testing.T, steps string, server ...string) (verdicts []string) {
	t.Parallel()
	dir := t.TempDir()
	direct := tour(t, dir, steps, server...)
	wrapped := tour(t, dir, steps, append([]string{rig.Binary(t), "wrap", "--"}, server...)...)
	rig.Equal(t, "the number of things seen", len(wrapped), len(direct))
	for i, got := range wrapped {
		meta, _ := got.Seen["_meta"].(map[string]any)
		if verdict, _ := meta["writeproof/verdict"].(map[string]any); verdict != nil {
			delete(verdict, "evidence") // its times have been blanked
			delete(verdict, "at")
			v := rig.Decode[wire.Verdict](t, rig.Must(json.Marshal(verdict)))
			verdicts = append(verdicts, got.Step+" "+rig.State(v)+" "+string(v.Content))
			delete(meta, "writeproof/verdict")
			if len(meta) == 0 {
				delete(got.Seen, "_meta")
			}
		}
		if tools, isList := got.Seen["tools"].([]any); isList {
			got.Seen["tools"] = slices.DeleteFunc(tools, func(tool any) bool { return tool.(map[string]any)["name"] == "writeproof_repeat" })
			rig.Equal(t, "tools added", len(tools)-len(got.Seen["tools"].([]any)), 1)
		}
		if rig.JSON(got) != rig.JSON(direct[i]) {
			t.Errorf("direct:  %.3000s\nwrapped: %.3000s", rig.JSON(direct[i]), rig.JSON(got))
		}
	}
	return verdicts
}

func expectVerdicts(t *testing.T, got []string, want ...string) {
	t.Helper()
	rig.Equal(t, "the verdicts", strings.Join(got, "; "), strings.Join(want, "; "))
}

func TestWrappedEverythingServerIsTheSame(t *testing.T) {
	verdicts := expectSameWrapped(t, `[
		{"tool": "echo", "arguments": {"message": "第一 <b>\u0000"}},
		{"tool": "echo", "arguments": {}},
		{"tool": "get-annotated-message", "arguments": {"messageType": "error", "includeImage": true}},
		{"tool": "get-env"},
		{"tool": "get-resource-links", "arguments": {"count": 3}},
		{"tool": "get-resource-reference", "arguments": {"resourceType": "Text", "resourceId": 1}},
		{"tool": "get-structured-content", "arguments": {"location": "Chicago"}},
		{"tool": "get-sum", "arguments": {"a": 0.1, "b": 1e21}},
		{"tool": "get-tiny-image"},
		{"tool": "get-roots-list"},
		{"tool": "trigger-long-running-operation", "arguments": {"duration": 0.1, "steps": 2}},
		{"tool": "gzip-file-as-resource", "arguments": {"name": "a.gz", "data": "data:text/plain,a"}},
		{"tool": "trigger-sampling-request", "arguments": {"prompt": "Greet"}},
		{"tool": "trigger-elicitation-request"},
		{"tool": "simulate-research-query", "arguments": {"topic": "tea"}, "asTask": true},
		{"tool": "toggle-subscriber-updates"},
		{"tool": "toggle-simulated-logging"},
		{"method": "resources/list", "params": {}},
		{"method": "resources/read", "params": {"uri": "demo://resource/session/a.gz"}},
		{"method": "resources/subscribe", "params": {"uri": "demo://resource/dynamic/text/1"}},
		{"method": "prompts/get", "params": {"name": "args-prompt", "arguments": {"city": "Oslo"}}},
		{"method": "completion/complete", "params": {"ref": {"type": "ref/prompt", "name": "completable-prompt"}, "argument": {"name": "department", "value": "E"}}},
		{"method": "logging/setLevel", "params": {"level": "error"}}
	]`, mcpServer(t, "mcp-server-everything"))
	var want []string
	for _, tool := range []string{
		"gzip-file-as-resource", "trigger-sampling-request", "trigger-elicitation-request", "simulate-research-query",
		"toggle-subscriber-updates", "toggle-simulated-logging",
	} {
		want = append(want, tool+" confirmed/written unverified")
	}
	expectVerdicts(t, verdicts, want...)
}

func TestWrappedFilesystemServerIsTheSameAndReadBack(t *testing.T) {
	verdicts := expectSameWrapped(t, `[
		{"tool": "create_directory", "arguments": {"path": "notes"}},
		{"tool": "create_directory", "arguments": {"path": "notes"}},
		{"tool": "write_file", "arguments": {"path": "notes/a.txt", "content": "one\r\n第二\n"}},
		{"tool": "edit_file", "arguments": {"path": "notes/a.txt", "edits": [{"oldText": "one", "newText": "1"}]}},
		{"tool": "move_file", "arguments": {"source": "notes/a.txt", "destination": "b.txt"}},
		{"tool": "write_file", "arguments": {"path": "empty.txt", "content": ""}},
		{"tool": "edit_file", "arguments": {"path": "b.txt", "edits": [{"oldText": "1", "newText": "2"}], "dryRun": true}},
		{"tool": "edit_file", "arguments": {"path": "b.txt", "edits": [{"oldText": "not there", "newText": "1"}]}},
		{"tool": "move_file", "arguments": {"source": "empty.txt", "destination": "b.txt"}},
		{"tool": "write_file", "arguments": {"path": "../outside.txt", "content": "a"}},
		{"tool": "write_file", "arguments": {"content": "no path"}},
		{"tool": "read_file", "arguments": {"path": "b.txt"}},
		{"tool": "read_text_file", "arguments": {"path": "missing.txt"}},
		{"tool": "read_media_file", "arguments": {"path": "b.txt"}},
		{"tool": "read_multiple_files", "arguments": {"paths": ["b.txt", "empty.txt"]}},
		{"tool": "list_directory", "arguments": {"path": "."}},
		{"tool": "list_directory_with_sizes", "arguments": {"path": "notes"}},
		{"tool": "directory_tree", "arguments": {"path": "."}},
		{"tool": "search_files", "arguments": {"path": ".", "pattern": "*.txt"}},
		{"tool": "get_file_info", "arguments": {"path": "b.txt"}},
		{"tool": "list_allowed_directories"}
	]`, mcpServer(t, "mcp-server-filesystem"), ".")
	// The rest are a dry run and errors, whose tasks may still be settling when the model gets them.
	expectVerdicts(t, verdicts[:6],
		"create_directory confirmed/written match", "create_directory confirmed/written match", "write_file confirmed/written match",
		"edit_file confirmed/written match", "move_file confirmed/written match", "write_file confirmed/written match")
	rig.Equal(t, "the number of verdicts", len(verdicts), 11)
}

func TestWrappedMemoryServerIsTheSameAndReadBack(t *testing.T) {
	const tea = `{"name": "tea", "entityType": "drink", "observations": ["hot"]}`
	verdicts := expectSameWrapped(t, `[
		{"tool": "create_entities", "arguments": {"entities": [`+tea+`]}},
		{"tool": "create_relations", "arguments": {"relations": [{"from": "tea", "to": "milk", "relationType": "takes"}]}},
		{"tool": "add_observations", "arguments": {"observations": [{"entityName": "tea", "contents": ["green"]}]}},
		{"tool": "create_entities", "arguments": {"entities": [`+tea+`]}},
		{"tool": "delete_observations", "arguments": {"deletions": [{"entityName": "tea", "observations": ["hot"]}]}},
		{"tool": "read_graph"},
		{"tool": "delete_entities", "arguments": {"entityNames": ["tea"]}},
		{"tool": "delete_entities", "arguments": {"entityNames": ["never there"]}}
	]`, mcpServer(t, "mcp-server-memory"))
	expectVerdicts(t, verdicts,
		"create_entities confirmed/written match", "create_relations confirmed/written match", "add_observations confirmed/written match",
		"create_entities confirmed/already_present match", "delete_observations confirmed/written match", "delete_entities confirmed/written match", "delete_entities confirmed/written match")
}
