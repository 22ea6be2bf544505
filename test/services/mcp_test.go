//go:build services

package services

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

const mcpWrites = 200

var noteName = regexp.MustCompile(`note-(\d+)`)

// noteNumber finds the number of the note that a message is about.
func noteNumber(message []byte) (n int, found bool) {
	m := noteName.FindSubmatch(message)
	if m == nil {
		return 0, false
	}
	n, err := strconv.Atoi(string(m[1]))
	return n, err == nil
}

// mcpServer is the path of a program that .ci/install-services takes from npm.
func mcpServer(t testing.TB, name string) string {
	return installed(t, filepath.Join(rig.Root(), "test", "services", "mcpservers", "node_modules", ".bin", name))
}

// writeNotes submits the notes, and kills the worker twice while it writes them. Then it checks each
// verdict against copies, which says how often the server has applied a note's write.
func writeNotes(r *rig.Rig, config string, meanwhile func(done int), copies func(note string) int) {
	setup := rig.Setup{Config: []string{"lease: 3s\nmargin: 500ms\n" + config}}
	worker, agent := r.Start(setup), r.NewAgent("writer", "notes")
	agent.PublishMany(mcpWrites, func(n int) string {
		return fmt.Sprintf(`{"key": "note-%d", "operation": "add", "body": {"name": "note-%[1]d", "text": "第 %[1]d 条"}}`, n)
	})
	for done := 20; done <= mcpWrites; done += 20 {
		r.UntilCount(fmt.Sprint(done, " verdicts"), done, func() int { return min(r.Count(wire.VerdictStream), done) })
		if done == 60 || done == 140 {
			worker.Kill()
			worker = r.Start(setup)
		}
		meanwhile(done)
	}
	agent.Drain()
	worker.Stop()

	reasons, resent := map[wire.Reason]int{}, 0
	inReview := map[string]bool{}
	for _, v := range agent.Verdicts() {
		reasons[v.Reason]++
		resent += min(v.Sends-1, 1)
		// If a fault has also hit the read before an unclear send, a match says nothing about the unchecked members.
		lacksProof := v.Reason == wire.OutcomeUnknown && len(v.Unchecked) > 0
		if lacksProof {
			inReview[v.Key] = true
		}
		if n := copies(v.Key); n != 1 || v.Status != wire.Confirmed && !lacksProof || v.Content != wire.Match {
			r.T.Errorf("%s was applied %d times, and its verdict is %s", v.Key, n, rig.JSON(v))
		}
	}
	rig.Equal(r.T, "the number of final verdicts", len(agent.Finals()), mcpWrites-len(inReview))
	if len(inReview) > mcpWrites/50 {
		r.T.Errorf("%d writes went to review", len(inReview))
	}
	r.T.Logf("%d writes, %d of them sent again: verdicts %v", mcpWrites, resent, reasons)
	if reasons[wire.Recovered] < 5 || resent < 3 {
		r.T.Errorf("the faults did not bite: %d were sent again, and the reasons are %v", resent, reasons)
	}
}

// The timeout also limits each start of the server, so it leaves room for Node.js on a busy machine.
const memoryConfig = `targets:
  notes:
    mcp:
      command: [%q, %q, %q]
      env: {MEMORY_FILE_PATH: %q}
    timeout: 20s
    retry: {backoff: 200ms, max_backoff: 1s}
    operations:
      add:
        settles_in: 1s
        max_resends: 3
        write:
          tool: create_entities
          arguments: '{entities: [{name: $body.name, entityType: "note", observations: [$body.text]}]}'
          id: $body.name
          deduplicated: .entities == []
        read: {tool: open_nodes, arguments: "{names: [$id]}", absent: ".entities == []", wait: 500ms}
        compare: {observations: {sent: ".entities[0].observations", remote: ".entities[0].observations"}}
`

// The official memory server, over standard input and output. It ignores a name that it has, so its
// file alone would hide a second call. The relay's ledger shows it.
func TestMemoryServerGetsEachWriteOnceThroughLossesAndKills(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	memory := filepath.Join(r.Dir, "memory.jsonl")
	config := fmt.Sprintf(memoryConfig, rig.Must(os.Executable()), relayArgument, mcpServer(t, "mcp-server-memory"), memory)
	writeNotes(r, config, func(int) {}, func(note string) int {
		text := "第 " + strings.TrimPrefix(note, "note-") + " 条"
		held := strings.Count(r.ReadFile(memory), fmt.Sprintf(`"name":%q,"entityType":"note","observations":[%q]`, note, text))
		return held + countLines(r.ReadFile(memory+ledgerSuffix), "ignored "+note)
	})
}

func countLines(text, line string) int {
	return len(slices.DeleteFunc(strings.Split(text, "\n"), func(l string) bool { return l != line }))
}

// Each write adds a line to its own file, so one that is applied twice shows.
const filesConfig = `targets:
  notes:
    mcp: {url: %q}
    timeout: 8s
    concurrency: 4
    retry: {backoff: 200ms, max_backoff: 1s}
    operations:
      add:
        settles_in: 1s
        max_resends: 3
        write:
          tool: edit_file
          arguments: '{path: (%[2]q + $id), edits: [{oldText: "END", newText: "\($body.text)\nEND"}]}'
          id: $body.name
        read: {tool: read_text_file, arguments: '{path: (%[2]q + $id)}', absent: '.content == "END"', wait: 500ms}
        compare: {text: {sent: ".edits[0].newText", remote: .content}}
`

// The official filesystem server, which mcp-proxy serves over HTTP with sessions. A restart ends every session.
func TestServerWithSessionsGetsEachWriteOnceThroughLossesAndKills(t *testing.T) {
	t.Parallel()
	r, h, address := rig.New(t), newHome(t), rig.FreeAddress(t)
	for n := range mcpWrites {
		h.write(fmt.Sprint("notes/note-", n), "END")
	}
	h.env = append(h.env, "PATH="+filepath.Dir(rig.Must(exec.LookPath("node"))))
	host, port, _ := strings.Cut(address, ":")
	start := func() (kill func()) {
		return h.serve(answers("http://"+address+"/ping"), mcpServer(t, "mcp-proxy"),
			"--host", host, "--port", port, "--server", "stream", "--no-modern", "--", mcpServer(t, "mcp-server-filesystem"), h.path("notes"))
	}
	kill := start()

	// A call's JSON-RPC id differs at each send, so the plan tells first sends by their note.
	var sent sync.Map
	proxy := startProxy(t, "http://"+address, func(body []byte, _ int) fault {
		n, found := noteNumber(body)
		faults := []fault{lostAnswer, lostRequest, lostAnswer, badGateway}
		if !found || !strings.Contains(string(body), "edit_file") || n%20 >= len(faults) {
			return noFault
		}
		if _, again := sent.LoadOrStore(n, true); again {
			return noFault
		}
		return faults[n%20]
	})
	writeNotes(r, fmt.Sprintf(filesConfig, proxy.url+"/mcp", h.path("notes")+"/"), func(done int) {
		if done == 40 || done == 100 {
			kill()
			kill = start()
		}
	}, func(note string) int {
		return countLines(r.ReadFile(h.path("notes/"+note)), "第 "+strings.TrimPrefix(note, "note-")+" 条")
	})
	if n := proxy.sessions(); n < 3 {
		t.Errorf("the worker used %d sessions, though the server was restarted twice", n)
	}
}
