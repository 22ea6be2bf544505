//go:build browser

package api_test

import (
	"fmt"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// These are steps of TestReviewerKeepsPlaceAndWordsBehindATLSProxy, about pages that change under their reader.

// mouse is a pointer that stays where it was put, whatever happens to the page.
type mouse struct {
	*tab
	x, y float64
}

func (b *tab) pointAt(selector string) mouse {
	b.T.Helper()
	b.awaitElement(selector)
	at := evaluate[[]float64](b, fmt.Sprintf(`((r) => [r.x + r.width / 2, r.y + r.height / 2])(document.querySelector(%q).getBoundingClientRect())`, selector))
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, at[0], at[1]))
	return mouse{b, at[0], at[1]}
}

func (m mouse) button(event input.DispatchMouseEventType) {
	m.T.Helper()
	m.do(chromedp.MouseEvent(event, m.x, m.y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
}

// updateNow saves a test the wait for the page's next update.
func (b *tab) updateNow() { evaluate[bool](b, `!!refresh()`) }

// The card changes while the button is held down. The target then puts off each write, so the replay goes on.
func stopWhileTheCardChanges(b *tab, _ *gateway) {
	for i := range 3 {
		submitDeadLetter(b.Fixture, fmt.Sprint("stopped-", i))
	}
	b.MustRun("targets", "pause", "blog")
	b.API.Always(sandbox.Create, askToWait("1"))
	b.open("/dead-letters/confirm?action=replay&target=blog&reason=unauthorized")
	b.press("Replay 3")
	pointer := b.pointAt("button.stop")
	b.see("blog is paused") // the page before this one says so too
	pointer.button(input.DispatchMouseEventTypeMousePressed)
	b.MustRun("targets", "resume", "blog")
	b.until(`!document.body.innerText.includes("blog is paused")`)
	pointer.button(input.DispatchMouseEventTypeMouseReleased)
	b.see("stopped by Ann")
	b.API.Hook(nil)
	b.see("3 confirmed")
}

func rowsStayUnderThePointer(b *tab, _ *gateway) {
	first, second, third := submitApproval(b.Fixture, "row-1"), submitApproval(b.Fixture, "row-2"), submitApproval(b.Fixture, "row-3")
	b.open("/")
	pointer := b.pointAt("#row-" + second.Task)
	b.Decide("review decline", first)
	b.updateNow()
	b.until(`document.querySelectorAll(".gone").length == 1`)
	pointer.button(input.DispatchMouseEventTypeMousePressed)
	pointer.button(input.DispatchMouseEventTypeMouseReleased)
	b.until(`document.querySelector("h1").innerText == "row-2"`)

	b.pointAt(".brand")
	b.press("← Inbox")
	b.until(fmt.Sprintf(`document.activeElement.id == "row-%s"`, second.Task))
	b.Decide("review decline", second)
	b.updateNow()
	b.until(`!!document.activeElement.closest(".gone")`)
	b.keys("j")
	b.updateNow()
	b.until(fmt.Sprintf(`document.activeElement.id == "row-%s" && !document.querySelector(".gone")`, third.Task))
	b.Decide("review decline", third)
}

func pressNextAtOnce(b *tab, _ *gateway) {
	first, second := submitApproval(b.Fixture, "quick-1"), submitApproval(b.Fixture, "quick-2")
	b.open("/tasks/" + first.Task)
	// The browser takes no keys from a test while a page loads, so the page sends both itself.
	evaluate[bool](b, `document.querySelector("[value=decline]").click() || document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "n", bubbles: true}))`)
	b.until(`document.querySelector("h1").innerText == "quick-2"`)
	b.Expect(b.Status("quick-1"), "rejected/declined")
	b.Decide("review decline", second)
}

func pressEnterInAReason(b *tab, _ *gateway) {
	b.open("/overview")
	b.fill("note", "Upgrade\r until six.")
	b.press("Pause")
	b.see("Upgrade until six.")
	b.press("Resume")
	b.hasNote("")
}

func followAFirstApproval(b *tab, _ *gateway) {
	v := submitIntent(b.Fixture, postIntent("refund", "two-people", "Hello."), wire.AwaitingApproval)
	b.open("/tasks/" + v.Task)
	b.press("Approve")
	b.see("Nothing is sent until")
	b.MustRun("review", "approve", v.Task, "--by", "Bob")
	b.see("The write is confirmed.")
	b.until(`!document.body.innerText.includes("Nothing is sent until")`)
}

func loseTheWorkerOnAFinishedTask(b *tab, g *gateway) {
	b.open("/tasks/" + submitIntent(b.Fixture, postIntent("create_post", "finished", "Hello."), wire.Confirmed).Task)
	g.away.Store(true)
	b.see("The worker cannot be reached")
	g.away.Store(false)
	b.updateNow()
	b.until(`document.getElementById("offline").hidden`)
	rig.Equal(b.T, "the title", evaluate[string](b, `document.title`), "finished · Writeproof")
}
