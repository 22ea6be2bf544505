package api_test

import (
	"cmp"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

// consoleCase is a test on a target of its own, which the agent of the same name writes to.
type consoleCase struct {
	// keys are more keys for the target, or with an indent of six spaces more operations.
	keys string
	// profile changes the target's profile.
	profile func(*sandbox.Profile)
	run     func(*rig.Fixture)
}

const noBreaker = "    breaker: {enabled: false}\n"

// runConsoleCases runs cases in parallel through one worker. Each name is that of its target.
func runConsoleCases(t *testing.T, settings string, cases map[string]consoleCase) {
	t.Parallel()
	r := rig.New(t)
	config := []string{"margin: 10ms\n" + settings + consoleAccess}
	var worker *rig.Worker
	for name, c := range cases {
		f := r.Fixture(rig.Case{})
		f.Agent = r.NewAgent(name, name)
		p := sandbox.Profile{Timeout: rig.Timeout, ReadWait: 50 * time.Millisecond, Attempts: 2, Backoff: 10 * time.Millisecond}
		if c.profile != nil {
			c.profile(&p)
		}
		config = append(config, p.YAML(name, f.API.URL)+c.keys)
		t.Run(name, func(t *testing.T) {
			t.Parallel() // This waits for runConsoleCases to return, and so for the worker.
			f.Worker = worker
			c.run(f.For(t))
		})
	}
	worker = r.Start(rig.Setup{Config: config})
}

// patient lets a request be held at a gate for as long as a test needs.
func patient(p *sandbox.Profile) { p.Timeout = rig.Patience }

// screen is a page as a person without the script has it. They follow its links and send its forms.
type screen struct {
	webPage
	f     *rig.Fixture
	token string
}

func openAs(f *rig.Fixture, token, path string) screen {
	f.T.Helper()
	return screen{f: f, token: token}.load(path, nil)
}

func openTask(f *rig.Fixture, token string, v wire.Verdict) screen {
	f.T.Helper()
	return openAs(f, token, "/tasks/"+v.Task)
}

func (s screen) load(path string, form url.Values) screen {
	s.f.T.Helper()
	for s.webPage = fetchAs(s.f, s.token, path, form); s.StatusCode == http.StatusSeeOther; {
		s.webPage = fetchAs(s.f, s.token, s.Header.Get("Location"), nil)
	}
	return s
}

var (
	anyTag      = regexp.MustCompile(`<[^>]*>`)
	hiddenPart  = regexp.MustCompile(`(?s)<p [^>]* hidden>.*?</p>`)
	anyForm     = regexp.MustCompile(`(?s)<form [^>]*action="([^"]*)".*?</form>`)
	hiddenField = regexp.MustCompile(`<input type="hidden" name="(\w+)" value="([^"]*)"`)
	anyButton   = regexp.MustCompile(`<button(?: name="(\w+)" value="(\w+)")?[^>]*>([^<]*)</button>`)
	anyLink     = regexp.MustCompile(`(?s)<a [^>]*href="([^"]*)"[^>]*>(.*?)</a>`)
	rowKey      = regexp.MustCompile(`<span class="name"><b><bdi>(.*?)</bdi>`)
)

func textOf(markup string) string {
	return strings.Join(strings.Fields(html.UnescapeString(anyTag.ReplaceAllString(strings.ReplaceAll(markup, "</b><", "</b> <"), ""))), " ")
}

func (s screen) main() string {
	_, content, _ := strings.Cut(s.body, "<main")
	content, _, _ = strings.Cut("<main"+content, "</main>")
	return hiddenPart.ReplaceAllString(content, "")
}

func (s screen) text() string { return textOf(s.main()) }

// card narrows the overview to the fixture's target.
func (s screen) card() screen {
	_, card, _ := strings.Cut(s.body, `id="target-`+s.f.Target+`"`)
	card, _, _ = strings.Cut(card, "</section>")
	card, _, _ = strings.Cut(card, "<details")
	s.body = "<main " + card
	return s
}

func (s screen) shows(texts ...string) screen {
	s.f.T.Helper()
	for _, text := range texts {
		if !strings.Contains(s.text(), text) {
			s.f.T.Fatalf("%s lacks %q: %.2000s", s.Request.URL, text, s.text())
		}
	}
	return s
}

func (s screen) lacks(texts ...string) screen {
	s.f.T.Helper()
	for _, text := range texts {
		if strings.Contains(s.text(), text) {
			s.f.T.Fatalf("%s says %q: %.2000s", s.Request.URL, text, s.text())
		}
	}
	return s
}

// banner checks the tone of the banner that begins with a title.
func (s screen) banner(tone, title string) screen {
	s.f.T.Helper()
	if !regexp.MustCompile(`class="notice ` + tone + `"[^>]*>(<\w+>)*` + regexp.QuoteMeta(title)).MatchString(s.main()) {
		s.f.T.Fatalf("%s has no %s banner %q: %.2000s", s.Request.URL, tone, title, s.main())
	}
	return s
}

var ownAddress = regexp.MustCompile(`data-address="([^"]+)"`)

func (s screen) reload() screen {
	s.f.T.Helper()
	if own := ownAddress.FindStringSubmatch(s.body); own != nil {
		return s.load(html.UnescapeString(own[1]), nil)
	}
	return s.load(s.Request.URL.RequestURI(), nil)
}

// await reloads the page until it has a text.
func (s screen) await(text string) screen {
	s.f.T.Helper()
	for deadline := time.Now().Add(rig.Patience); !strings.Contains(s.text(), text) && time.Now().Before(deadline); s = s.reload() {
		time.Sleep(100 * time.Millisecond)
	}
	return s.shows(text)
}

// form returns what pressing a button would send. Typed holds names and values.
func (s screen) form(label string, typed ...string) (string, url.Values) {
	s.f.T.Helper()
	for _, form := range anyForm.FindAllStringSubmatch(s.main(), -1) {
		for _, button := range anyButton.FindAllStringSubmatch(form[0], -1) {
			if !strings.HasPrefix(button[3], label) {
				continue
			}
			values := url.Values{cmp.Or(button[1], "button"): {button[2]}}
			for _, field := range hiddenField.FindAllStringSubmatch(form[0], -1) {
				values.Set(field[1], html.UnescapeString(field[2]))
			}
			for pair := range slices.Chunk(typed, 2) {
				values.Set(pair[0], pair[1])
			}
			return html.UnescapeString(form[1]), values
		}
	}
	s.f.T.Fatalf("%s has no button %q: %.2000s", s.Request.URL, label, s.text())
	return "", nil
}

func (s screen) press(label string, typed ...string) screen {
	s.f.T.Helper()
	return s.load(s.form(label, typed...))
}

func (s screen) follow(text string) screen {
	s.f.T.Helper()
	for _, link := range anyLink.FindAllStringSubmatch(s.main(), -1) {
		if strings.Contains(textOf(link[2]), text) {
			path, _, _ := strings.Cut(html.UnescapeString(link[1]), "#")
			return s.load(path, nil)
		}
	}
	s.f.T.Fatalf("%s has no link %q: %.2000s", s.Request.URL, text, s.text())
	return s
}

// rows returns the keys that a list shows.
func (s screen) rows() (keys []string) {
	for _, row := range rowKey.FindAllStringSubmatch(s.main(), -1) {
		keys = append(keys, html.UnescapeString(row[1]))
	}
	return keys
}

func (s screen) lists(keys ...string) screen {
	s.f.T.Helper()
	if got := s.rows(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(keys))) {
		s.f.T.Fatalf("%s lists %q, want %q", s.Request.URL, got, keys)
	}
	return s
}

func submitApproval(f *rig.Fixture, key string) wire.Verdict {
	f.T.Helper()
	return submitIntent(f, postIntent("announce", key, "Hello."), wire.AwaitingApproval)
}

// submitDeadLetter makes a task whose credentials the target refuses once.
func submitDeadLetter(f *rig.Fixture, key string) wire.Verdict {
	f.T.Helper()
	f.API.Script(sandbox.Create, sandbox.Status(http.StatusUnauthorized))
	return submitIntent(f, postIntent("create_post", key, "Hello."), wire.DeadLetter)
}

// submitMany stores intents with the keys key-00, key-01 and so on, and waits for their verdicts.
func submitMany(f *rig.Fixture, n int, operation string) (keys []string) {
	f.T.Helper()
	made := map[string]bool{}
	f.PublishMany(n, func(i int) string {
		key := fmt.Sprintf("key-%02d", i)
		made[key] = true
		return rig.JSON(postIntent(operation, key, "Hello."))
	})
	f.UntilCount("the intents to be answered", 0, func() int { return len(f.Stored(wire.IntentStream, wire.IntentSubject(f.Name, f.Target))) })
	return slices.Sorted(maps.Keys(made))
}

// confirmPath asks about the group that submitDeadLetter adds to.
func confirmPath(f *rig.Fixture, action string) string {
	return fmt.Sprintf("/dead-letters/confirm?action=%s&target=%s&reason=unauthorized", action, f.Target)
}
