//go:build browser

package api_test

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
)

// The steps share one browser and one worker, which take longer to start than a step takes to run.
func TestReviewerWorksFromTheKeyboard(t *testing.T) {
	t.Parallel()
	b := openBrowser(t, startConsole(t))
	b.signIn("/", reviewer)
	for _, step := range []struct {
		name string
		run  func(*tab)
	}{
		{"approve", approve}, {"decline", decline}, {"stale", meetStaleDecision}, {"resolve", resolve}, {"replay", replay},
		{"search", search}, {"pause", pause}, {"markup", meetMarkup}, {"cross-site", postFromAnotherSite}, {"viewer", lookAsViewer},
	} {
		t.Run(step.name, func(t *testing.T) {
			step.run(&tab{b.For(t), b.ctx})
		})
	}
}

func approve(b *tab) {
	b.see("Nothing waits for you")
	v := submitIntent(b.Fixture, postIntent("announce", "launch", "你好, world."), wire.AwaitingApproval)
	b.see("launch") // without a reload
	b.keys("j\r")
	b.see("你好, world.")
	b.keys("d\tLegal agreed.")
	b.press("Approve")
	b.see("You approved it.")
	b.see("It is there, with the same content")
	v = b.Expect(b.After(v), "confirmed/written")
	b.ExpectPosts("launch", 1)
	if !slices.ContainsFunc(v.Evidence, func(e wire.Evidence) bool { return e.By == "Ann" && e.Detail == "Legal agreed." }) {
		b.T.Errorf("the evidence lacks who and why: %+v", v.Evidence)
	}
}

func decline(b *tab) {
	v := submitIntent(b.Fixture, postIntent("announce", "recall", "We recall every unit."), wire.AwaitingApproval)
	b.keys("n")
	b.see("We recall every unit.")
	b.press("Decline")
	b.see("You declined it.")
	b.Expect(b.After(v), "rejected/declined")
	b.ExpectPosts("recall", 0)
}

// The task is back in review when the decision comes, so only the revision can tell that it is stale.
func meetStaleDecision(b *tab) {
	v := submitMismatch(b.Fixture, "stale", "Hello.", "Draft.")
	b.open("/tasks/" + v.Task)
	b.MustRun("review", "resolve", v.Task, "--recheck")
	v = b.Expect(b.After(v), "needs_review/content_mismatch")
	b.see("This page no longer shows it as it is.")
	b.press("Not written")
	b.see("This task has moved on, so your decision was not applied.")
	if now := b.Status("stale"); now.Revision != v.Revision {
		b.T.Errorf("the stale decision has made the task %s", now.Status)
	}
	b.press("Abandon")
	b.Expect(b.After(v), "abandoned/reviewed")
	b.ExpectPosts("stale", 1)
	b.see("You abandoned it.")
}

func resolve(b *tab) {
	b.API.Script(sandbox.Create, sandbox.LoseAnswer())
	there := submitIntent(b.Fixture, postIntent("create_post", "there", "Hello."), wire.NeedsReview)
	b.open("/tasks/" + there.Task)
	b.fill("id", b.API.BySlug(sandbox.Posts, "there")[0].ID+"\r") // Enter in the field must not decide
	b.press("Written")
	b.see("You said that it was written.")
	if v := b.Expect(b.After(there), "confirmed/reviewed"); v.Content != wire.Match {
		b.T.Errorf("the content is %s: the id was not read back", v.Content)
	}
	b.ExpectPosts("there", 1)

	b.API.Script(sandbox.Create, sandbox.LoseRequest())
	lost := submitIntent(b.Fixture, postIntent("create_post", "lost", "Hello."), wire.NeedsReview)
	b.open("/tasks/" + lost.Task)
	b.press("Not written")
	b.Expect(b.After(lost), "confirmed/written")
	b.ExpectPosts("lost", 1)
	b.see("The target accepted it")
}

func replay(b *tab) {
	var dead []wire.Verdict
	for i := range 3 {
		b.API.Script(sandbox.Create, sandbox.Status(http.StatusUnauthorized))
		dead = append(dead, submitIntent(b.Fixture, postIntent("create_post", fmt.Sprint("dead-", i), "Hello."), wire.DeadLetter))
		submitIntent(b.Fixture, postIntent("create_post", fmt.Sprint("alive-", i), "Hello."), wire.Confirmed) // keeps the breaker closed
	}
	other := submitIntent(b.Fixture, postIntent("no_such_operation", "other", "Hello."), wire.DeadLetter)
	b.open("/dead-letters")
	b.press("Replay")
	b.see("Replay 3 dead letters?")
	b.API.Script(sandbox.Create, sandbox.Status(http.StatusUnauthorized))
	late := submitIntent(b.Fixture, postIntent("create_post", "uncounted", "Hello."), wire.DeadLetter)
	b.press("Replay 3")
	b.see("Done: 3 of 3 confirmed")
	for _, v := range dead {
		b.Expect(b.After(v), "confirmed/written")
		b.ExpectPosts(v.Key, 1)
	}

	for _, v := range []wire.Verdict{other, late} {
		b.open("/dead-letters")
		b.press("Discard")
		b.see("Discard 1 dead letter?")
		b.press("Discard 1")
		b.see("1 of 1 dead letter discarded.")
		b.Expect(b.After(v), "rejected/discarded")
		b.ExpectPosts(v.Key, 0)
	}
}

func search(b *tab) {
	v := submitIntent(b.Fixture, postIntent("create_post", "发布-notes", "Hello."), wire.Confirmed)
	submitIntent(b.Fixture, postIntent("create_post", "unrelated", "Hello."), wire.Confirmed)
	b.open("/")
	b.keys("/")
	b.until(`document.activeElement.id == "search"`)
	b.keys(kb.Escape)
	b.until(`document.activeElement == document.body`)
	b.fill("q", "布-NOTES\r")
	b.until(`location.search != "" && document.querySelectorAll("[data-row]").length == 1`)
	b.see("发布-notes")
	b.open("/tasks")
	b.fill("q", v.Task+"\r")
	b.until(fmt.Sprintf(`location.pathname == "/tasks/%s"`, v.Task))
}

func pause(b *tab) {
	b.open("/overview")
	b.press("Pause")
	b.see("Ann paused it")
	b.press("Resume")
	b.until(`!document.body.innerText.includes("paused")`)
	submitIntent(b.Fixture, postIntent("create_post", "resumed", "Hello."), wire.Confirmed)
}

func meetMarkup(b *tab) {
	for _, page := range plantMarkup(b.Fixture) {
		b.open(page)
		if !strings.Contains(b.text(), "<img src=x") || evaluate[bool](b, `document.title == "planted" || !!document.getElementById("planted")`) {
			b.T.Errorf("markup did not stay text on %s", page)
		}
	}
}

// Another port of the same host is the hardest case, since the browser sends the cookie along.
func postFromAnotherSite(b *tab) {
	v := submitIntent(b.Fixture, postIntent("announce", "forged", "Hello."), wire.AwaitingApproval)
	path, form := approvalForm(v)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method="post" action="%s"><input type="hidden" name="revision" value="%s"><button name="action" value="approve">Win a prize</button></form>`,
			html.EscapeString(b.Worker.URL+path), form.Get("revision"))
	}))
	defer site.Close()
	evaluate[string](b, fmt.Sprintf(`location.href = %q`, site.URL))
	b.see("Win a prize")
	b.press("Win a prize")
	b.see("This request came from another site")
	b.wantUntouched(v)
}

func lookAsViewer(b *tab) {
	v := submitIntent(b.Fixture, postIntent("announce", "viewed", "Hello."), wire.AwaitingApproval)
	b.open("/")
	b.press("Sign out")
	b.see("reviewer token")
	b.signIn("/tasks/"+v.Task, viewer)
	b.see("Only a reviewer can decide.")
	evaluate[bool](b, `document.querySelector("fieldset").disabled = false`)
	b.press("Approve")
	b.see("A viewer can look, but not decide.")
	b.wantUntouched(v)
}

func (b *tab) wantUntouched(v wire.Verdict) {
	b.T.Helper()
	if now := b.Status(v.Key); now.Revision != v.Revision {
		b.T.Errorf("the task has become %s", now.Status)
	}
	b.ExpectPosts(v.Key, 0)
}
