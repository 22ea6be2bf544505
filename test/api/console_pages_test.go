package api_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

const markup = `"><img src=x id=planted><script>document.title='planted'</script>`

// plantMarkup puts markup and hidden characters wherever an agent or a target can, and returns the pages that show them.
func plantMarkup(f *rig.Fixture) []string {
	const text = markup + "\u202Egnp.exe\u200B"
	approval := postIntent("announce", text, text)
	approval.Metadata = map[string]any{text: text}
	f.API.Script(sandbox.Create, sandbox.Respond(sandbox.JSON(http.StatusUnprocessableEntity, fmt.Sprintf(`{"detail": %q}`, markup+" "+targetSecret))))
	pages := []string{"/", "/tasks", "/tasks?q=" + url.QueryEscape(text), "/dead-letters", "/dead-letters/list"}
	for _, v := range []wire.Verdict{
		submitIntent(f, approval, wire.AwaitingApproval),
		submitIntent(f, postIntent("create_post", "refused", "Hello."), wire.Rejected),
		submitIntent(f, postIntent(text, "unknown", "Hello."), wire.DeadLetter),
		submitMismatch(f, "differs", "Hello.", text),
	} {
		pages = append(pages, "/tasks/"+v.Task)
	}
	return pages
}

// submitMismatch makes a task whose post reads back with other text.
func submitMismatch(f *rig.Fixture, key, sent, found string) wire.Verdict {
	f.T.Helper()
	f.API.Script(sandbox.Create, func(x *sandbox.Exchange) {
		answer := x.Commit()
		f.API.Edit(sandbox.Posts, f.API.BySlug(sandbox.Posts, key)[0].ID, sandbox.Texts(map[string]string{"markdown": found}))
		x.Reply(answer)
	})
	return submitIntent(f, postIntent("create_post", key, sent), wire.NeedsReview)
}

// submitUpdate makes a task that awaits approval to change a post's text.
func submitUpdate(f *rig.Fixture, key, now, after string) wire.Verdict {
	f.T.Helper()
	held := f.API.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"slug": key, "title": "A title", "markdown": now}))
	in := postIntent("update_post", key, after)
	in.Params, in.IfMatch, in.Approval = map[string]any{"id": held.ID}, held.ETag(), true
	return submitIntent(f, in, wire.AwaitingApproval)
}

func TestMarkupStaysTextAndSecretsStayOut(t *testing.T) {
	t.Parallel()
	f := startConsole(t)
	pages := plantMarkup(f)
	for _, page := range pages {
		a := fetchAs(f, viewer, page, nil)
		expectPage(f, a, http.StatusOK, "&lt;img src=x")
		_, content, _ := strings.Cut(a.body, "<main")
		if strings.Contains(a.body, "<img") || strings.Count(a.body, "<script") != 1 || strings.Contains(a.body, "own-secret") {
			t.Errorf("%s has markup or a secret:\n%s", page, content)
		}
		if strings.ContainsAny(a.body, "\u202E\u200B") && !strings.Contains(page, "?q=") { // a search box holds what was typed
			t.Errorf("%s has a hidden character", page)
		}
		if policy := a.Header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", page, policy)
		}
	}
	expectPage(f, fetchAs(f, viewer, pages[5], nil), http.StatusOK, `<span class="unseen">U+202E</span>`, "change the direction of text", "POST "+f.API.URL+"/posts", "[redacted]")
	if strings.Contains(fetchAs(f, viewer, pages[8], nil).body, "change the direction of text") {
		t.Error("a request without hidden characters has the warning")
	}
}

// longText is 100 KB, with changes far beyond what a record keeps of a value.
func longText() (before, after string) {
	var lines []string
	for i := range 900 {
		lines = append(lines, fmt.Sprintf("第%d条　用户可以随时取消订阅。Clause %d: we refund unused months in full, within thirty days.", i+1, i+1))
	}
	before = strings.Join(lines, "\n")
	for i := 4; i < len(lines); i += 7 {
		lines[i] = strings.NewReplacer("随时", "每年一次", "in full", "as credit").Replace(lines[i])
	}
	return before, strings.Join(lines, "\n") + "\nThe last line is new."
}

func TestDiffsAreWholeAndSayWhenTheyAreNot(t *testing.T) {
	t.Parallel()
	f := startConsole(t)
	before, after := longText()
	whole := []string{"<del>in full</del>", "<ins>as credit</ins>", "<ins>每年一次</ins>", "<ins>The last line is new.</ins>"}
	approval, review := submitUpdate(f, "terms", before, after), submitMismatch(f, "long", before, after)
	expectPage(f, fetchAs(f, viewer, "/tasks/"+approval.Task, nil), http.StatusOK, whole...)
	expectPage(f, fetchAs(f, viewer, "/tasks/"+review.Task, nil), http.StatusOK, whole...)

	for _, resource := range f.API.Resources(sandbox.Posts) {
		f.API.Edit(sandbox.Posts, resource.ID, sandbox.Texts(map[string]string{"markdown": "Edited since."}))
	}
	expectPage(f, fetchAs(f, viewer, "/tasks/"+approval.Task, nil), http.StatusOK, "Expect a conflict", "Edited")
	expectPage(f, fetchAs(f, viewer, "/tasks/"+review.Task, nil), http.StatusOK, "has changed since the worker saw this")
	f.API.Always(sandbox.Read, sandbox.Status(http.StatusBadGateway))
	expectPage(f, fetchAs(f, viewer, "/tasks/"+approval.Task, nil), http.StatusOK, "could not be read")
	if writes := len(f.API.Writes()); writes != 1 {
		t.Errorf("the target has had %d writes, want 1: looking must send nothing", writes)
	}
}

func TestReviewShowsWhatWaitsBehindIt(t *testing.T) {
	t.Parallel()
	f := startConsole(t)
	f.API.Script(sandbox.Create, sandbox.LoseAnswer())
	holder := submitIntent(f, postIntent("create_post", "launch", "Hello."), wire.NeedsReview)
	second := postIntent("create_post", "launch", "Hello again.")
	second.Key = "the-second-try"
	f.Publish(rig.JSON(second))
	f.Until("the second task to wait", func() bool { return f.Status(second.Key).WaitingFor == holder.Task })
	expectPage(f, fetchAs(f, viewer, "/tasks/"+holder.Task, nil), http.StatusOK, "Waiting behind it", second.Key, "If you are wrong there will be two.", "no way to find this write")
	expectPage(f, fetchAs(f, viewer, "/", nil), http.StatusOK, "so the write may be there.")

	openTask(f, reviewer, holder).press("Written", "id", "no-such-post").await("The write was not confirmed.")
}

func TestReviewLinksToItsResourceIfThatIsAWebAddress(t *testing.T) {
	t.Parallel()
	f := startConsole(t)
	v := submitMismatch(f, "launch", "Hello.", "Draft.")
	expectPage(f, fetchAs(f, viewer, "/tasks/"+v.Task, nil), http.StatusOK, `href="https://blog.example/launch"`, "The differences stay.", "We read the target and act")

	f.API.Edit(sandbox.Posts, v.Resource.ID, sandbox.Texts(map[string]string{"link": "javascript:void(0)"}))
	f.MustRun("review", "resolve", v.Task, "--recheck")
	v = f.Expect(f.After(v), "needs_review/content_mismatch")
	if page := fetchAs(f, viewer, "/tasks/"+v.Task, nil); v.Resource.URL != "javascript:void(0)" || strings.Contains(page.body, "Open the resource") {
		t.Errorf("the address %q has become a link", v.Resource.URL)
	}
}

func TestApproverIsToldWhenAnUpdateHasNoVersion(t *testing.T) {
	t.Parallel()
	f := startConsole(t)
	in := postIntent("update_post", "terms", "New terms.")
	in.Params, in.Approval = map[string]any{"id": f.API.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"markdown": "Old terms."})).ID}, true
	expectPage(f, fetchAs(f, viewer, "/tasks/"+submitIntent(f, in, wire.AwaitingApproval).Task, nil), http.StatusOK, "has no if_match", "<del>Old</del>", "<ins>New</ins>")
}

func TestApproverSeesWhatADeleteRemoves(t *testing.T) {
	t.Parallel()
	f := startConsole(t)
	held := f.API.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"slug": "terms", "markdown": "The only copy."}))
	v := submitIntent(f, wire.Intent{Key: "clean-up", Operation: "delete_post", Params: map[string]any{"id": held.ID}, Approval: true}, wire.AwaitingApproval)
	expectPage(f, fetchAs(f, viewer, "/tasks/"+v.Task, nil), http.StatusOK, "What will be deleted", "The only copy.", "DELETE "+f.API.URL)
	f.ExpectPosts("terms", 1)
}

func TestDamagedRecordIsNotBlamedOnTheTarget(t *testing.T) {
	t.Parallel()
	f := startConsole(t)
	v := submitIntent(f, postIntent("announce", "launch", "Hello."), wire.AwaitingApproval)
	_, err := f.JS.Publish(t.Context(), kv.KeySubject("t."+task.Owner{Agent: "writer"}.RecordKey("launch")), []byte("garbage"))
	rig.Check(t, err)
	page := fetchAs(f, reviewer, "/tasks/"+v.Task, nil)
	expectPage(f, page, http.StatusOK, `value="abandon"`)
	for _, untrue := range []string{"The target's error", "We sent the write", `value="approve"`} {
		if strings.Contains(page.body, untrue) {
			t.Errorf("the page has %q", untrue)
		}
	}
}

func TestBadAddressesAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	f := startConsole(t)
	for _, page := range []string{
		"/?from=x", "/tasks?status=done", "/tasks?reason=x", "/tasks?agent=a.b", "/?target=%3E", "/tasks?since=today", "/overview?period=9y",
		"/dead-letters/confirm", "/dead-letters/confirm?action=replay&target=blog&reason=invalid_intent",
	} {
		expectPage(f, fetchAs(f, reviewer, page, nil), http.StatusBadRequest)
	}
	for _, page := range []string{"/nowhere", "/tasks/x", "/tasks/" + strings.Repeat("a", 32) + "-1", "/dead-letters/jobs/x"} {
		expectPage(f, fetchAs(f, reviewer, page, nil), http.StatusNotFound)
	}
	expectPage(f, fetchAs(f, reviewer, "/targets/nobody/pause", url.Values{}), http.StatusNotFound)
}

func BenchmarkPagesWith10000Waiting(b *testing.B) {
	const waiting = 10_000
	f := startConsole(b)
	f.PublishMany(waiting, func(i int) string { return rig.JSON(postIntent("announce", fmt.Sprint("post-", i), "Hello.")) })
	f.UntilCount("the intents to be answered", 0, func() int { return f.Count(wire.IntentStream) })
	for _, page := range []struct{ name, path, shows string }{{"inbox", "/", "post-"}, {"overview", "/overview", "<b>10,000</b> awaiting approval"}} {
		b.Run(page.name, func(b *testing.B) {
			for f := f.For(b); b.Loop(); {
				expectPage(f, fetchAs(f, reviewer, page.path, nil), http.StatusOK, page.shows)
			}
		})
	}
}
