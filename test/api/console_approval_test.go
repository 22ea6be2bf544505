package api_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

const awaitsApproval = "awaiting_approval/approval_required"

var shownField = regexp.MustCompile(`name="shown" value="([^"]+)"`)

// screens are the two ways to look at a task and then approve it. Each looks at once, and returns the approval.
var screens = map[string]func(f *rig.Fixture, v wire.Verdict, text string) (approve func()){
	"the console": func(f *rig.Fixture, v wire.Verdict, text string) func() {
		page := fetchAs(f, reviewer, "/tasks/"+v.Task, nil)
		expectPage(f, page, http.StatusOK, text)
		path, form := approvalForm(v)
		form.Set("shown", shownField.FindStringSubmatch(page.body)[1])
		return func() { fetchAs(f, reviewer, path, form) }
	},
	"review show": func(f *rig.Fixture, v wire.Verdict, text string) func() {
		f.ExpectExit(0, text, "review", "show", v.Task)
		return func() { f.MustRun("review", "approve", v.Task) }
	},
}

func TestApprovalCoversWhatWasOnScreen(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	config := consoleAccess + f.YAML("blog")
	w := f.StartWorker(rig.Setup{Args: []string{"--config", f.WriteFile("writeproof.yaml", config)}})
	reload := func(config string) {
		const done = "configuration reloaded"
		before := strings.Count(w.Log(), done)
		f.WriteFile("writeproof.yaml", config)
		w.Signal(syscall.SIGHUP)
		f.Until("the reload", func() bool { return strings.Count(w.Log(), done) > before })
	}
	// waiting makes a post, and a write to it that awaits approval.
	waiting := func(operation, body string) (v wire.Verdict, edit func(text string)) {
		id := f.API.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"title": "T", "markdown": "first"})).ID
		intent := fmt.Sprintf(`{"key": %q, "operation": %q, "params": {"id": %[1]q}, "approval": true%[3]s}`, id, operation, body)
		return f.ExpectSubmit(intent, awaitsApproval), func(text string) {
			f.API.Edit(sandbox.Posts, id, sandbox.Texts(map[string]string{"markdown": text}))
		}
	}
	expectAfter := func(v wire.Verdict, approve func(), want string, writes int) wire.Verdict {
		t.Helper()
		before := len(f.API.Writes())
		approve()
		next := f.Expect(f.After(v), want)
		f.ExpectWrites(before + writes)
		return next
	}
	const body = `, "body": {"markdown": "the agent's"}`

	for name, look := range screens {
		t.Log(name)
		v, edit := waiting("update_post", body)
		edit("second")
		approve := look(f, v, "second")
		edit("third")
		v = expectAfter(v, approve, awaitsApproval, 0)
		edit("fourth")
		expectAfter(v, look(f, v, "fourth"), "confirmed/written", 1)

		v, _ = waiting("update_post", body)
		reload(strings.ReplaceAll(config, "    idempotency:", "    headers: {Acting-For: somebody-else}\n    idempotency:"))
		approve = look(f, v, "somebody-else")
		reload(config)
		expectAfter(v, approve, awaitsApproval, 0)
	}

	unseen := func(v wire.Verdict) func() { return func() { f.MustRun("review", "approve", v.Task) } }
	v, edit := waiting("delete_post", "")
	edit("second")
	v = expectAfter(v, unseen(v), awaitsApproval, 0)
	rig.Contains(t, "the summary", v.Summary, "the resource has changed")
	expectAfter(v, unseen(v), "confirmed/written", 1)

	var views atomic.Int64
	f.API.Always(sandbox.Read, func(x *sandbox.Exchange) {
		answer := x.Commit()
		answer.Body = []byte(strings.Replace(string(answer.Body), "{", fmt.Sprintf(`{"views": %d,`, views.Add(1)), 1))
		x.Reply(answer)
	})
	v, _ = waiting("delete_post", "")
	expectAfter(v, unseen(v), "confirmed/written", 1)
}
