package demo

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/tools/sandbox"
)

func TestEachCaseEndsAsItsLedgerShows(t *testing.T) {
	t.Parallel()
	d, err := Start(t.Context(), zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	result, err := d.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}

	type ending struct {
		plainHarm      Harm
		plainResources int
		verdict        string
		sends          int
	}
	want := map[string]ending{
		"lost-answer":       {Duplicate, 2, "confirmed / recovered", 1},
		"changed-body":      {Dropped, 1, "conflict / key_reused", 1},
		"duplicate-content": {"", 1, "confirmed / already_present", 1},
		"new-key":           {Duplicate, 2, "confirmed / already_present", 1},
		"expired-key":       {Duplicate, 2, "confirmed / written", 1},
		"concurrent-key":    {Duplicate, 3, "confirmed / written", 1},
		"two-operations":    {Dropped, 1, "conflict / key_reused", 1},
		"lagging-read":      {Duplicate, 2, "confirmed / recovered", 1},
		"stale-update":      {Overwritten, 1, "conflict / version_changed", 0},
		"high-risk":         {Unapproved, 1, "awaiting_approval / approval_required", 0},
	}
	if len(result.Cases) != len(want) {
		t.Errorf("%d cases, want %d", len(result.Cases), len(want))
	}
	for _, c := range result.Cases {
		got := ending{c.Plain.Harm, c.Plain.Posts + c.Plain.Comments, c.Writeproof.told().text, c.Writeproof.Sends}
		if got != want[c.Name] || c.Writeproof.Harm != "" {
			t.Errorf("%s: %+v with the harm %q, want %+v with none", c.Name, got, c.Writeproof.Harm, want[c.Name])
		}
	}
	proxied := map[string]string{}
	for _, c := range result.Cases {
		if c.Proxy != nil {
			proxied[c.Name] = fmt.Sprintf("%s, %d sent%s", c.Proxy.told().text, c.Proxy.Sends, c.Proxy.Harm)
		}
	}
	wantProxied := map[string]string{"lost-answer": "success (201), 1 sent", "changed-body": "failure (422), 1 sent", "stale-update": "failure (422), 0 sent"}
	if !maps.Equal(proxied, wantProxied) {
		t.Errorf("through the proxy: %q, want %q", proxied, wantProxied)
	}
	var chain []string
	for _, step := range result.Chain.Steps {
		chain = append(chain, string(step.Verdict.Reason))
	}
	if got := strings.Join(chain, " "); got != "recovered written written" || !result.Chain.Whole {
		t.Errorf("the chain ended as %q, and the API holds %s", got, result.Chain.Holds)
	}
	for line := range strings.SplitSeq(Introduction+result.Text(false), "\n") {
		if utf8.RuneCountInString(line) > 100 {
			t.Errorf("wider than 100 columns: %s", line)
		}
	}

	d.Close()
	if _, err := os.Stat(d.dir); !os.IsNotExist(err) {
		t.Errorf("the folder is left: %v", err)
	}
}

func TestPlainClientIsRightWhereTheAPIKeepsItsSide(t *testing.T) {
	t.Parallel()
	for _, s := range scenarios() {
		switch s.name {
		case "lost-answer", "stale-update":
			s.behavior = sandbox.Behavior{Keys: sandbox.Keys{HonoredFor: patience}, EnforceIfMatch: true}
		case "lagging-read":
			s.behavior = sandbox.Behavior{}
		default:
			continue
		}
		api, err := sandbox.Start(s.behavior)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(api.Close)
		if o := s.play(t.Context(), api.API, plainClient{baseURL: api.URL, looksFirst: s.looksFirst}.write); o.Harm != "" || o.Posts != 1 {
			t.Errorf("%s: %+v", s.name, o)
		}
	}
}

func TestWriteThatIsThereAndCalledAFailureIsHarm(t *testing.T) {
	t.Parallel()
	api, w := sandbox.New(sandbox.Behavior{}), write{text: "Hello."}
	api.Seed(sandbox.Posts, sandbox.Texts(w.body()))
	if o := judge(api, []Report{{write: w}}, ""); o.Harm != Unreported {
		t.Errorf("the harm is %q", o.Harm)
	}
}
