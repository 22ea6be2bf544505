//go:build browser

package api_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// gateway is a TLS proxy that serves a worker under /ops/writeproof, and nothing else.
type gateway struct {
	// away makes it answer 502, hangs makes it not answer, and signedOut makes it drop the cookie.
	away, hangs, signedOut atomic.Bool
}

func startBehindGateway(t *testing.T) (*rig.Fixture, *gateway) {
	const prefix = "/ops/writeproof"
	f, g, proxy := rig.NewFixture(t, rig.Case{}), &gateway{}, httptest.NewUnstartedServer(nil)
	public := "https://" + proxy.Listener.Addr().String() + prefix
	worker := startWithSecret(f, consoleProfile(f)+moreOperations+noBreaker, consoleAccess, "public_url: "+public)
	forward := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		if r.SetURL(rig.Must(url.Parse(worker.URL))); g.signedOut.Load() {
			r.Out.Header.Del("Cookie")
		}
	}}
	proxy.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for g.hangs.Load() && r.Context().Err() == nil {
			time.Sleep(50 * time.Millisecond)
		}
		switch {
		case g.away.Load():
			http.Error(w, "The gateway has no worker.", http.StatusBadGateway)
		case strings.HasPrefix(r.URL.Path, prefix+"/"):
			http.StripPrefix(prefix, forward).ServeHTTP(w, r)
		case r.URL.Path != "/favicon.ico":
			t.Errorf("the browser has asked for %s, outside the console", r.URL)
			http.NotFound(w, r)
		}
	})
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	f.Worker = &rig.Worker{URL: public}
	return f, g
}

// The steps share one browser and one worker. All of them go through the gateway, which fails the test
// if a link, a form, a redirect or an update leaves its path.
func TestReviewerKeepsPlaceAndWordsBehindATLSProxy(t *testing.T) {
	t.Parallel()
	f, g := startBehindGateway(t)
	b := openBrowser(t, f, chromedp.IgnoreCertErrors)
	b.signIn("/overview", reviewer)
	for _, step := range []struct {
		name string
		run  func(*tab, *gateway)
	}{
		{"card", typeInACard}, {"double-click", doubleClickPause}, {"refusal", keepARefusalInView}, {"sign-in", signInAgain},
		{"unreachable", loseTheWorker}, {"spaces", copyAKey}, {"times", shareATime}, {"back", goBackDuringAReplay},
		{"stop", stopWhileTheCardChanges}, {"pointer", rowsStayUnderThePointer}, {"n", pressNextAtOnce}, {"enter", pressEnterInAReason},
		{"first approval", followAFirstApproval}, {"finished", loseTheWorkerOnAFinishedTask}, {"row", keepTheRow},
		{"new choices", meetNewChoices},
	} {
		t.Run(step.name, func(t *testing.T) {
			defer func() { g.away.Store(false); g.hangs.Store(false); g.signedOut.Store(false) }()
			step.run(&tab{b.For(t), b.ctx}, g)
		})
	}
}

func (b *tab) hasNote(text string) {
	b.T.Helper()
	b.until(fmt.Sprintf(`document.querySelector("[name=note]")?.value == %q`, text))
}

func (b *tab) back() { evaluate[bool](b, `history.back() || true`) }

func typeInACard(b *tab, _ *gateway) {
	b.open("/overview")
	b.fill("note", "Half a thou")
	v := submitApproval(b.Fixture, "while-typing")
	b.see("1 awaiting approval")
	b.keys("ght.")
	b.hasNote("Half a thought.")
	b.Decide("review decline", v)
}

// The second click comes after the next page has loaded, and lands on its Resume.
func doubleClickPause(b *tab, _ *gateway) {
	click := func(label string, count int64) {
		at := evaluate[[]float64](b, fmt.Sprintf(`((r) => [r.x + 5, r.y + 5])(document.querySelector("[aria-label='%s blog']").getBoundingClientRect())`, label))
		b.do(chromedp.MouseClickXY(at[0], at[1], func(p *input.DispatchMouseEventParams) { p.ClickCount = count }))
	}
	b.open("/overview")
	click("Pause", 1)
	b.see("Ann paused it")
	evaluate[bool](b, `document.addEventListener("submit", (e) => { window.sent = true; e.preventDefault() }) || true`)
	click("Resume", 2)
	rig.Equal(b.T, "whether the second click has sent a form", evaluate[bool](b, `!!window.sent`), false)
	b.open("/overview")
	click("Resume", 1)
	b.hasNote("") // the draft went with the pause
}

func keepARefusalInView(b *tab, _ *gateway) {
	v, gate := submitApproval(b.Fixture, "contested"), holdWrite(b.Fixture)
	b.open("/tasks/" + v.Task)
	b.fill("note", "Not before Monday.")
	b.MustRun("review", "approve", v.Task, "--by", "Bob")
	gate.Await(1)
	b.press("Decline")
	b.see("your decision was not applied")
	gate.Open()
	b.until(`document.querySelector(".title .badge").innerText != "submitted"`)
	b.see("your decision was not applied")
	b.see("Not before Monday.")
	b.do(chromedp.Reload())
	b.until(`document.querySelector("h1").innerText == "contested" && !location.pathname.endsWith("/decision")`)
}

func signInAgain(b *tab, g *gateway) {
	v := submitApproval(b.Fixture, "expired-session")
	b.open("/?status=awaiting_approval")
	b.press("awaiting approval")
	b.see("Your decision")
	asked, long := evaluate[string](b, `location.pathname + location.search`), strings.Repeat("A long note. ", 60)+"End."
	evaluate[bool](b, fmt.Sprintf(`document.querySelector("[name=note]").focus() || document.execCommand("insertText", false, %q)`, long))
	g.signedOut.Store(true)
	b.see("You are signed out.")
	b.press("Sign in again")
	b.see("reviewer token")
	g.signedOut.Store(false)
	b.fill("token", reviewer+"\r")
	b.hasNote(long)
	rig.Equal(b.T, "the page after signing in", evaluate[string](b, `location.pathname + location.search`), asked)
	b.press("Decline")
	b.see(long)
	b.Expect(b.After(v), "rejected/declined")
}

func loseTheWorker(b *tab, g *gateway) {
	v := submitIntent(b.Fixture, postIntent("announce", "on-a-phone", strings.Repeat("Long text. ", 130)), wire.AwaitingApproval)
	b.do(chromedp.EmulateViewport(360, 640))
	defer b.do(chromedp.EmulateViewport(1280, 800))
	b.open("/tasks/" + v.Task)
	b.fill("note", "Checked twice.")
	g.hangs.Store(true)
	b.until(`scrollY > 300 && ((r) => r.height > 0 && r.top >= 0 && r.bottom <= innerHeight)(document.getElementById("offline").getBoundingClientRect())`)
	b.press("Approve")
	g.hangs.Store(false)
	b.until(`document.getElementById("offline").hidden`)
	b.wantUntouched(v)

	// The form is sent before the page has noticed that the worker is away.
	g.away.Store(true)
	evaluate[bool](b, `document.querySelector("#decision form").submit() || true`)
	b.see("The gateway has no worker.")
	g.away.Store(false)
	b.open("/tasks/" + v.Task)
	b.hasNote("Checked twice.")
	b.press("Approve")
	b.see("The write is confirmed.")
}

func copyAKey(b *tab, _ *gateway) {
	b.open("/tasks/" + submitIntent(b.Fixture, postIntent("create_post", "two  spaces", "Hello."), wire.Confirmed).Task)
	rig.Equal(b.T, "the key as it is shown", evaluate[string](b, `document.querySelector("h1").innerText`), "two  spaces")
	b.keys("/")
	b.until(`document.activeElement.id == "search"`)
	b.keys("two  spaces\r")
	b.see("With exactly this key")
}

func shareATime(b *tab, _ *gateway) {
	b.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Europe/Berlin"})
		return err
	}))
	value := func(name string) string { return fmt.Sprintf(`document.querySelector("[name=%s]").value`, name) }
	b.open("/tasks?since=2020-01-15T12:00Z&until=2020-07-15T12:00Z")
	b.see("Europe/Berlin")
	rig.Equal(b.T, "the fields", evaluate[string](b, value("since")+` + " " + `+value("until")), "2020-01-15T13:00 2020-07-15T14:00")
	evaluate[string](b, value("until")+` = "2020-07-16T14:00"`)
	b.fill("q", "x\r")
	b.until(`location.search.includes("q=x") && decodeURIComponent(location.search).endsWith("since=2020-01-15T12:00Z&until=2020-07-16T12:00Z")`)
}

func goBackDuringAReplay(b *tab, _ *gateway) {
	submitDeadLetter(b.Fixture, "letter")
	b.MustRun("targets", "pause", "blog")
	b.open("/dead-letters")
	b.press("Replay")
	b.see("Replayed writes will not go out now.")
	b.press("Replay 1")
	b.see("Replaying…")
	b.back()
	b.see("Nothing new was started.")
	b.MustRun("targets", "resume", "blog")
	b.see("Done: 1 of 1 confirmed")
	b.ExpectPosts("letter", 1)
}

func meetNewChoices(b *tab, _ *gateway) {
	parent, child := submitApproval(b.Fixture, "parent"), postAfter("child", "parent")
	child.Operation = "announce"
	b.open("/tasks/" + submitWaiting(b.Fixture, child).Task)
	b.see("Cancel it")
	b.Decide("review approve", parent)
	b.see("The task now waits for a person.")
	rig.Equal(b.T, "the buttons on the page", evaluate[int](b, `document.querySelectorAll("main button").length`), 0)
	b.press("Load its choices")
	b.see("Decline")
	b.press("Decline")
	b.see("You declined it.")
	b.ExpectPosts("child", 0)
}

func keepTheRow(b *tab, _ *gateway) {
	submitMany(b.Fixture, 30, "announce")
	b.open("/")
	keys := evaluate[[]string](b, `[...document.querySelectorAll("[data-row] b")].map((key) => key.innerText)`)
	isAt := func(row int) {
		b.T.Helper()
		b.until(fmt.Sprintf(`document.activeElement.matches("[data-row]") && document.activeElement.innerText.includes(%q) && scrollY > 0`, keys[row-1]))
	}
	shows := func(row int) {
		b.T.Helper()
		b.until(fmt.Sprintf(`document.querySelector("h1").innerText == %q`, keys[row-1]))
	}
	b.keys(strings.Repeat("j", 25) + "\r")
	shows(25)
	b.back()
	// The browser may first show its old copy of the inbox, which reloads itself and so drops a key.
	b.until(`performance.getEntriesByType("navigation")[0].type != "navigate"`)
	isAt(25)
	b.keys("\r")
	shows(25)
	b.press("Decline")
	b.see("You declined it.")
	b.press("← Inbox")
	isAt(26)
	b.keys("\r")
	shows(26)
	b.keys("n")
	shows(27)
}
