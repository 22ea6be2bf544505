//go:build unix

package test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

// The server has neither output schemas nor annotations, and the draft is not edited.
func TestDraftReadsBackToolsThatDoNotSayWhatTheyReturn(t *testing.T) {
	t.Parallel()
	server, notes, files := rig.NewToolServer(t, "plain"), map[string]map[string]any{}, map[string]string{}
	server.Add("create_note title* color", nil, func(a map[string]any) any {
		id := fmt.Sprint("n", len(notes))
		notes[id] = map[string]any{"id": id, "title": strings.ReplaceAll(strings.TrimSpace(a["title"].(string)), "darn", "****")}
		return map[string]any{"note_id": id, "api_key": "hush"}
	})
	server.Add("update_note note_id* title", nil, func(a map[string]any) any {
		notes[a["note_id"].(string)]["title"] = a["title"]
		return "Updated."
	})
	server.Add("delete_note note_id*", nil, func(a map[string]any) any {
		notes[a["note_id"].(string)]["deleted"] = true
		return "Deleted."
	})
	server.Add("get_note note_id*", nil, func(a map[string]any) any { return map[string]any{"note": notes[a["note_id"].(string)]} })
	server.Add("list_notes", nil, func(map[string]any) any {
		return map[string]any{"notes": slices.AppendSeq([]map[string]any{}, maps.Values(notes))}
	})
	server.Add("write_file path* content*", nil, func(a map[string]any) any {
		files[a["path"].(string)] = a["content"].(string)
		return "Written."
	})
	server.Add("read_file path*", nil, func(a map[string]any) any {
		if text, ok := files[a["path"].(string)]; ok {
			return text
		}
		return errors.New("no such file")
	})
	// These answer in prose, or not as their names suggest.
	server.Add("create_card title*", nil, func(map[string]any) any { return "Made card 7." })
	server.Add("update_card id* title", nil, func(map[string]any) any { return "Updated." })
	server.Add("get_card id*", nil, func(map[string]any) any { return "Card 7 is blue." })
	server.Add("create_job title*", nil, func(map[string]any) any { return map[string]any{"id": 1} })
	server.Add("get_job id*", nil, func(map[string]any) any { return errors.New("this needs a paid plan") })

	r := rig.New(t)
	r.Start(rig.Setup{Config: []string{r.MustRun("init", "-", "--name", "plain", "--mcp-url", server.URL)}})
	agent, keys := r.NewAgent("writer", "plain"), 0
	intent := func(tool, body string) string {
		keys++
		return fmt.Sprintf(`{"key": "%d", "operation": %q, "body": %s}`, keys, tool, body)
	}

	v := agent.ExpectSubmit(intent("create_note", `{"title": " Tea ", "color": "red"}`), "confirmed/written content=match compared=title unchecked=color")
	rig.Equal(t, "the result", string(v.Result), `{"api_key":"[redacted]","note_id":"n0"}`)
	agent.ExpectSubmit(intent("create_note", `{"title": " Tea ", "color": "red"}`), "conflict/possible_duplicate")
	agent.ExpectSubmit(intent("create_card", `{"title": "Tea"}`), "confirmed/written content=unverified")
	agent.ExpectSubmit(intent("update_card", `{"id": "7", "title": "Tea"}`), "confirmed/written content=unverified")
	agent.ExpectSubmit(intent("create_job", `{"title": "Tea"}`), "confirmed/written content=unverified")

	for _, lost := range [][2]string{
		{"create_note", `{"title": "Milk"}`},
		{"update_note", `{"note_id": "n0", "title": "Coffee"}`},
		{"write_file", `{"path": "a.json", "content": "{\"a\": 1}\n"}`},
	} {
		before := server.Calls(lost[0])
		server.LoseAnswer(lost[0])
		agent.ExpectSubmit(intent(lost[0], lost[1]), "confirmed/recovered content=match")
		rig.Equal(t, "the calls of "+lost[0], server.Calls(lost[0]), before+1)
	}

	v = agent.ExpectSubmit(intent("delete_note", `{"note_id": "n0"}`), "awaiting_approval/approval_required")
	r.MustRun("review", "approve", v.Task)
	r.Expect(agent.After(v), "confirmed/written content=match")
	agent.ExpectSubmit(intent("create_note", `{"title": "darn"}`), "needs_review/content_mismatch diff=title")
}
