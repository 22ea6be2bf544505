//go:build services

package services

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// faultyArgument, as the test binary's first argument, makes it run faultyRelay in place of the tests.
const faultyArgument = "faulty"

var writeCall = regexp.MustCompile(`"name":"(create|add|delete|write|edit|move)_`)

// faultyRelay stands between a worker and an MCP server. If the file at path names a fault, the next write meets
// it, and the relay exits. Each write that reaches the server adds a line to a ledger beside that file.
func faultyRelay(path string, command []string) {
	ledger := rig.Must(os.OpenFile(path+ledgerSuffix, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600))
	server := exec.Command(command[0], command[1:]...)
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	toServer, fromServer := rig.Must(server.StdinPipe()), rig.Must(server.StdoutPipe())
	if err := server.Start(); err != nil {
		panic(err)
	}
	var doomed atomic.Value // the id of the call whose answer is lost
	go func() {
		defer toServer.Close()
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			if writeCall.Match(lines.Bytes()) {
				next, _ := os.ReadFile(path) // without the file there is no fault
				_ = os.Remove(path)
				if fault(next) == lostRequest {
					os.Exit(1)
				}
				if fault(next) == lostAnswer {
					doomed.Store(messageID(lines.Bytes()))
				}
				fmt.Fprintln(ledger, "write")
			}
			fmt.Fprintln(toServer, lines.Text())
		}
	}()
	for lines := bufio.NewScanner(fromServer); lines.Scan(); {
		if doomed.Load() == messageID(lines.Bytes()) {
			os.Exit(1)
		}
		fmt.Println(lines.Text())
	}
}

// shippedWrite is one call of a tool, what the network does to it, and the verdict that it must get.
type shippedWrite struct {
	tool, arguments string
	fault           fault
	want            string
}

// runShipped has "worker init" meet a real server, and makes the writes with what it drafts. Only the waits are shortened.
func runShipped(t *testing.T, r *rig.Rig, flags, command []string, writes []shippedWrite) {
	faults := filepath.Join(r.Dir, "fault")
	args := append(append([]string{"init", "-", "--name", "server"}, flags...), "--mcp", "--", rig.Must(os.Executable()), faultyArgument, faults)
	config := strings.NewReplacer("settles_in: 10s", "settles_in: 0s", "    mcp:\n", "    timeout: 12s\n    mcp:\n").Replace(r.MustRun(append(args, command...)...))
	r.Start(rig.Setup{Config: []string{config}})
	agent := r.NewAgent("writer", "server")
	for i, w := range writes {
		before := countLines(r.ReadFile(faults+ledgerSuffix), "write")
		r.WriteFile("fault", string(w.fault))
		v := agent.Submit(fmt.Sprintf(`{"key": "%d", "operation": %q, "body": %s}`, i, w.tool, w.arguments))
		if v.Status == wire.AwaitingApproval {
			r.MustRun("review", "approve", v.Task)
			v = agent.After(v)
		}
		r.Expect(v, w.want)
		rig.Equal(t, fmt.Sprintf("the calls of %s that reached the server", w.tool), countLines(r.ReadFile(faults+ledgerSuffix), "write"), before+1)
	}
}

const (
	written   = "confirmed/written content=match"
	recovered = "confirmed/recovered content=match sends=1"
	sentAgain = "confirmed/written content=match sends=2"
)

func TestMemoryProfileSettlesEachKindOfWrite(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	memory := filepath.Join(r.Dir, "memory.jsonl")
	const tea, cup = `{"name": "tea", "entityType": "drink", "observations": ["hot"]}`, `{"name": "cup", "entityType": "dish", "observations": []}`
	const in, on = `{"from": "tea", "to": "cup", "relationType": "in"}`, `{"from": "desk", "to": "floor", "relationType": "on"}`
	runShipped(t, r, []string{"--env", "MEMORY_FILE_PATH=" + memory}, []string{mcpServer(t, "mcp-server-memory")}, []shippedWrite{
		{"create_entities", `{"entities": [` + tea + `]}`, lostAnswer, recovered},
		{"create_entities", `{"entities": [` + tea + `,` + cup + `]}`, lostRequest, sentAgain},
		{"create_relations", `{"relations": [` + in + `]}`, lostAnswer, recovered},
		{"create_relations", `{"relations": [` + in + `,` + on + `]}`, lostRequest, sentAgain},
		{"add_observations", `{"observations": [{"entityName": "cup", "contents": ["white", "old"]}]}`, lostAnswer, recovered},
		{"add_observations", `{"observations": [{"entityName": "cup", "contents": ["white", "tall"]}]}`, lostRequest, sentAgain},
		{"add_observations", `{"observations": [{"entityName": "pot", "contents": ["black"]}]}`, noFault, "rejected/target_refused"},
		{"delete_observations", `{"deletions": [{"entityName": "cup", "observations": ["old", "never there"]}]}`, lostAnswer, recovered},
		{"delete_relations", `{"relations": [` + on + `]}`, lostAnswer, recovered},
		{"delete_entities", `{"entityNames": ["tea"]}`, lostRequest, sentAgain},
	})
	rig.Equal(t, "the graph", r.ReadFile(memory), `{"type":"entity","name":"cup","entityType":"dish","observations":["white","tall"]}`)
}

func TestFilesystemProfileSettlesEachKindOfWrite(t *testing.T) {
	t.Parallel()
	r, folder := rig.New(t), t.TempDir()
	runShipped(t, r, nil, []string{mcpServer(t, "mcp-server-filesystem"), folder}, []shippedWrite{
		{"create_directory", `{"path": "a/b"}`, lostAnswer, recovered},
		{"create_directory", `{"path": "c"}`, lostRequest, sentAgain},
		{"write_file", `{"path": "a/b/list", "content": "{}"}`, lostAnswer, recovered + " created=true"},
		{"write_file", `{"path": "a/b/list", "content": "  one\n  END\n"}`, lostRequest, sentAgain + " created=false"},
		{"edit_file", `{"path": "a/b/list", "edits": [{"oldText": "END", "newText": "two\nEND"}]}`, lostAnswer, recovered},
		{"edit_file", `{"path": "a/b/list", "edits": [{"oldText": "one", "newText": "1"}, {"oldText": "1", "newText": "first"}]}`, noFault, written},
		// The second edit replaces the end of the first one's text, and more.
		{"edit_file", `{"path": "a/b/list", "edits": [{"oldText": "first", "newText": "first of"}, {"oldText": " of\n  two", "newText": "\n  two"}]}`, noFault, written},
		{"edit_file", `{"path": "a/b/list", "edits": [{"oldText": "two", "newText": "2"}], "dryRun": true}`, noFault, "confirmed/written content=unverified"},
		{"edit_file", `{"path": "a/b/list", "edits": [{"oldText": "nine", "newText": "9"}]}`, noFault, "rejected/target_refused"},
		{"move_file", `{"source": "a/b/list", "destination": "c/list"}`, lostAnswer, recovered},
		// The new text is in the file already, which must not pass for this edit.
		{"edit_file", `{"path": "c/list", "edits": [{"oldText": "END", "newText": "two"}]}`, lostAnswer, "needs_review/outcome_unknown"},
	})
	rig.Equal(t, "the file", r.ReadFile(filepath.Join(folder, "c", "list")), "  first\n  two\ntwo\n")
}
