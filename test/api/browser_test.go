//go:build browser

package api_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/writeproof/writeproof/test/rig"
)

// tab is a page in a Chromium of its own.
type tab struct {
	*rig.Fixture
	ctx context.Context
}

func openBrowser(t *testing.T, f *rig.Fixture, more ...chromedp.ExecAllocatorOption) *tab {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v. Run .ci/install-browser", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 800),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	rig.Check(t, chromedp.Do(ctx))
	return &tab{f, ctx}
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.T.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	rig.Check(b.T, chromedp.Do(ctx, steps...))
}

func evaluate[T any](b *tab, script string) T {
	b.T.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	rig.Check(b.T, err)
	return value
}

func (b *tab) open(path string) {
	b.T.Helper()
	b.do(chromedp.Navigate(b.Worker.URL + path))
}

// until waits for a condition in JavaScript, through any number of page loads.
func (b *tab) until(condition string) {
	b.T.Helper()
	for deadline := time.Now().Add(rig.Patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState == "complete" && `+condition)); holds { // a page that is being left cannot say
			return
		}
	}
	b.T.Fatalf("gave up waiting for %s on:\n%s", condition, b.text())
}

func (b *tab) text() string { return evaluate[string](b, `document.body.innerText`) }

func (b *tab) see(text string) {
	b.T.Helper()
	b.until(fmt.Sprintf(`document.body.innerText.includes(%q)`, text))
}

// awaitElement is for a step that may follow a press, which returns before the next page has loaded.
func (b *tab) awaitElement(selector string) {
	b.T.Helper()
	b.until(fmt.Sprintf(`!!document.querySelector(%q)`, selector))
}

// press moves to a control with the Tab key, as someone without a mouse does, and presses Enter.
func (b *tab) press(label string) {
	b.T.Helper()
	for range 60 {
		b.keys("\t")
		if strings.HasPrefix(evaluate[string](b, `document.activeElement.matches("a, button") ? document.activeElement.innerText : ""`), label) {
			b.keys("\r")
			return
		}
	}
	b.T.Fatalf("Tab does not reach %q on:\n%s", label, b.text())
}

func (b *tab) keys(keys string) {
	b.T.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *tab) fill(name, text string) {
	b.T.Helper()
	b.awaitElement("[name=" + name + "]")
	evaluate[bool](b, fmt.Sprintf(`document.querySelector("[name=%s]").focus() || true`, name))
	b.keys(text)
}

func (b *tab) signIn(path, token string) {
	b.T.Helper()
	b.open(path)
	b.fill("token", token+"\r")
	b.see("Sign out")
}
