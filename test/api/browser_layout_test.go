//go:build browser

package api_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

var screenshots = flag.String("screenshots", "", "save a picture of every page, wide and narrow, light and dark, in this `folder`")

func TestEveryPageFitsItsScreen(t *testing.T) {
	t.Parallel()
	f := rig.NewFixture(t, rig.Case{})
	notes, _ := startNotesServer(t)
	var slow sandbox.Profile
	oneAtATime(&slow)
	post := startWithProxy(f, consoleProfile(f)+moreOperations+noBreaker, slow.YAML("slow", f.API.URL), notes, consoleAccess+"keep_bodies: true\n")
	b := openBrowser(t, f)
	b.inspect("sign-in", "/")
	b.signIn("/", reviewer)
	lists := map[string]string{"inbox": "/", "dead-letters": "/dead-letters", "tasks": "/tasks", "overview": "/overview?period=1h"}
	for name, path := range lists {
		b.inspect("empty-"+name, path)
	}
	maps.Copy(lists, b.fillEveryPage())
	post("/comments?notify=all", `{"markdown": "Well said."}`)
	lists["call"] = openAs(f, viewer, "/tasks?target=shop").follow("POST /comments").Request.URL.RequestURI()
	for name, path := range lists {
		b.inspect(name, path)
	}

	// These pages come only in answer to a form.
	b.open(lists["confirmed"])
	b.press("Check now")
	b.see("Checked at")
	b.measure("checked")
	b.open(lists["approval"])
	b.fill("note", "Wait for the new prices.")
	openAs(f, colleague, lists["approval"]).press("Decline")
	b.see("This task has moved on.")
	b.measure("moved")
	b.press("Approve")
	b.see("Your note was not recorded")
	b.measure("refused")
	b.open(lists["update"])
	f.Worker.Kill()
	b.see("The worker cannot be reached")
	b.measure("offline")
}

func (b *tab) fillEveryPage() map[string]string {
	page := func(v wire.Verdict) string { return "/tasks/" + v.Task }
	before, after := longText()
	const terms = "# Terms of service\n\nYou can cancel at any time.\nWe refund unused months in full, within 30 days.\nYour data stays yours."
	pages := map[string]string{
		"approval":     page(submitIntent(b.Fixture, postIntent("announce", "春节促销公告", "# 春节促销\n\n全场八折，活动截止到二月十五日。\nPay to \u202Emoc.elpmaxe\u202C now\u200B\u200B."), wire.AwaitingApproval)),
		"update":       page(submitUpdate(b.Fixture, "new-terms", terms, strings.NewReplacer("in full", "as credit", "30", "14").Replace(terms))),
		"update-100kb": page(submitUpdate(b.Fixture, "all-terms", before, after)),
		"mismatch":     page(submitMismatch(b.Fixture, "changelog-2.4", "Exports run in the background & resume.\n\nUpgrade with: app upgrade --to <version>", "Exports run in the background &amp; resume.\n\nUpgrade with: app upgrade --to")),
		"long-key":     page(submitIntent(b.Fixture, postIntent("announce", strings.Repeat("long", 63), strings.Repeat("x", 1450)), wire.AwaitingApproval)),
		"confirmed":    page(submitIntent(b.Fixture, postIntent("create_post", "hello", "Hello."), wire.Confirmed)),
		"invalid":      page(b.Submit(`{"key": "typo", "operation": "create_post", "if_mach": "v1"}`)),
		"not-found":    "/nowhere",
		"letters":      "/dead-letters/list?target=blog&reason=unknown_operation",
		"confirm":      "/dead-letters/confirm?action=replay&target=blog&reason=unknown_operation",
		"tasks-by-key": "/tasks?q=hello",
	}
	b.API.Script(sandbox.Create, sandbox.Respond(sandbox.JSON(http.StatusUnauthorized, `{"title": "Token expired", "detail": "令牌已过期"}`)), sandbox.LoseAnswer())
	pages["dead-letter"] = page(submitIntent(b.Fixture, postIntent("create_post", "roadmap", "What comes next."), wire.DeadLetter))
	holder := submitIntent(b.Fixture, postIntent("create_post", "launch", "We launched."), wire.NeedsReview)
	pages["unknown"] = page(holder)
	waiter := postIntent("create_post", "launch", "We launched today.")
	waiter.Key = "launch-corrected"
	b.Publish(rig.JSON(waiter))

	pages["tool-call"] = page(submitToolCall(b.Fixture))
	pages["waiting"] = page(submitWaiting(b.Fixture, noteOn("new-terms")))
	pages["result"] = page(submitIntent(b.Fixture, postIntent("refund", "order-16", "A refund."), wire.AwaitingApproval))
	pages["two-approvals"] = page(submitIntent(b.Fixture, postIntent("refund", "order-17", "A refund."), wire.AwaitingApproval))
	openAs(b.Fixture, colleague, pages["two-approvals"]).press("Approve")
	openAs(b.Fixture, colleague, pages["result"]).press("Approve").await("You approved it.")
	pages["result"] = openAs(b.Fixture, reviewer, pages["result"]).press("Approve").await("The write is confirmed.").Request.URL.RequestURI()
	other := b.API.Seed(sandbox.Posts, sandbox.Texts(map[string]string{"title": "A title", "markdown": "Another post."}))
	pages["refused-id"] = openTask(b.Fixture, reviewer, submitMismatch(b.Fixture, "pricing", "From $10.", "From 10.")).
		press("Written", "id", other.ID).await("The write was not confirmed.").Request.URL.RequestURI()

	recall := submitIntent(b.Fixture, postIntent("announce", "recall", "We recall every unit."), wire.AwaitingApproval)
	pages["decided"] = openTask(b.Fixture, reviewer, recall).press("Decline", "note", "先问法务。Not before Monday.").Request.URL.RequestURI()

	b.PublishMany(60, func(i int) string {
		return rig.JSON(postIntent([]string{"create_post", "publish", "announce"}[i%3], fmt.Sprint("hello-", i), "Hello."))
	})
	b.UntilCount("the intents to be answered", 0, func() int { return b.Count(wire.IntentStream) })
	pages["progress"] = openAs(b.Fixture, reviewer, pages["confirm"]).press("Replay").await("Done").follow("back among").Request.URL.RequestURI()
	pages["chain-start"] = page(submitApproval(b.Fixture, "step-a"))
	submitWaiting(b.Fixture, postAfter("step-b", "step-a"))
	chainEnd := submitWaiting(b.Fixture, postAfter("step-c", "step-b"))
	openAs(b.Fixture, reviewer, pages["chain-start"]).press("Cancel it")
	pages["chain-end"] = page(b.After(chainEnd))
	submitWaiting(b.Fixture, postAfter("roadmap-note", "roadmap"))
	pages["discard"] = confirmPath(b.Fixture, "discard")

	fetchAs(b.Fixture, reviewer, "/targets/blog/pause", url.Values{"note": {"Database upgrade until 18:00."}})
	slow := *b.Fixture
	slow.Agent = b.NewAgent("writer", "slow")
	blockTarget(&slow)
	slow.Publish(rig.JSON(postFor("kim", "create_post", "at-the-back")))
	pages["backlog"], pages["queued"] = "/backlog?target=slow", "/queued?agent=writer&user=kim&key=at-the-back"
	return pages
}

// inspect fails if the page is wider than a desktop or a phone, hides a part of a text, or has no style.
func (b *tab) inspect(name, path string) {
	b.T.Helper()
	b.open(path)
	b.measure(name)
}

func (b *tab) measure(name string) {
	b.T.Helper()
	evaluate[bool](b, `document.querySelector("details")?.toggleAttribute("open") || true`)
	for _, width := range []int64{1280, 360} {
		b.do(chromedp.EmulateViewport(width, 760))
		if wide := evaluate[int64](b, `document.documentElement.scrollWidth`); wide > width || !evaluate[bool](b, `getComputedStyle(document.body).margin == "0px"`) {
			b.T.Errorf("%s is %d wide on a screen of %d, or has no style", name, wide, width)
		}
		if evaluate[bool](b, `[...document.querySelectorAll("main pre, main .diff, main .groups .why")].some((e) => e.scrollHeight > e.clientHeight + 1 || e.scrollWidth > e.clientWidth + 1)`) {
			b.T.Errorf("%s hides a part of a request, a diff or a cause on a screen of %d", name, width)
		}
		if *screenshots == "" {
			continue
		}
		for _, scheme := range []string{"dark", "light"} {
			b.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
				_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
				return err
			}))
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			rig.Check(b.T, err)
			rig.Check(b.T, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), picture, 0o600))
		}
	}
}
