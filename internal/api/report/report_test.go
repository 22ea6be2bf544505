package report

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
)

// unruly clears the screen in two ways, turns the text around, hides a letter and fakes a line.
const unruly = "a\x1b[2J\u009b2J\u202eb\U000E0041\r\nc"

func TestLineEscapesWhatActsAndKeepsWhatShows(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		unruly:                `a\x1b[2J\u009b2J\u202eb\U000e0041\r\nc`,
		"stray \xff":          `stray \xff`,
		"é 日本 👩\u200d🔬 \\ \"": "é 日本 👩\u200d🔬 \\ \"",
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestNoFieldOfAVerdictActsOnATerminal(t *testing.T) {
	t.Parallel()
	raw, _ := json.Marshal(unruly)
	v := wire.Verdict{
		Task: unruly, Agent: unruly, Key: unruly, Target: unruly, Operation: unruly, Status: wire.NeedsReview, Reason: unruly,
		Summary: unruly, Resource: wire.Resource{ID: unruly, Version: unruly, URL: unruly}, Compared: []string{unruly},
		Diff:     []wire.Difference{{Field: unruly, Sent: raw, Found: []byte(`"x\ny"`), Note: unruly}},
		Evidence: []wire.Evidence{{Step: unruly, Outcome: unruly, Detail: unruly, By: unruly}},
		Problem:  &wire.Problem{Title: unruly}, Params: raw, Metadata: raw,
	}
	var text, asJSON strings.Builder
	list := func(yield func(wire.Verdict, error) bool) { yield(v, nil) }
	if err := errors.Join(Account(&text, WithIntent(v, []byte(unruly))), Verdicts(&text, list, ""), JSONArray(&asJSON, list)); err != nil {
		t.Fatal(err)
	}
	if all := text.String() + asJSON.String(); strings.ContainsAny(all, "\x1b\u009b\u202e\U000E0041\r") {
		t.Errorf("printed %q", all)
	}
	var back []wire.Verdict
	if err := json.Unmarshal([]byte(asJSON.String()), &back); err != nil || back[0].Key != unruly {
		t.Errorf("escaping changed the JSON: %v: %s", err, &asJSON)
	}
}

func TestDiffShowsWhatDiffers(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ sent, found, want string }{
		{`"Hello. "`, `"Hello."`, "-\"Hello. \"\n+\"Hello.\"\n"},
		{`9007199254740993`, `"9007199254740993"`, "-9007199254740993\n+\"9007199254740993\"\n"},
		{`"a\nb\nc"`, `"a\nB\nc"`, "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n"},
		{`"a\r\nb"`, `"a\nb"`, "@@ -1,2 +1,2 @@\n-a\\r\n+a\n b\n"},
		{`[1,2]`, `[1,3]`, "@@ -1,4 +1,4 @@\n [\n   1,\n-  2\n+  3\n ]\n"},
	} {
		if got := Diff(wire.Difference{Sent: []byte(c.sent), Found: []byte(c.found)}); got != c.want {
			t.Errorf("%s against %s:\n%s\nwant:\n%s", c.sent, c.found, got, c.want)
		}
	}
}

func TestTableLinesUpWideCharacters(t *testing.T) {
	t.Parallel()
	var table Table
	table.Row("日本", "x")
	table.Row("a", "y")
	if got, want := table.String(), "日本  x\na     y\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestListThatFailsHalfwayIsNotValidJSON(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	broken := errors.New("broken")
	err := JSONArray(&out, func(yield func(int, error) bool) { _ = yield(1, nil) && yield(0, broken) })
	if !errors.Is(err, broken) || json.Valid([]byte(out.String())) {
		t.Errorf("got %v and %q", err, &out)
	}
}

func TestNothingCreatedIsSaidOnlyOfATaskThatChangedNothing(t *testing.T) {
	t.Parallel()
	for want, verdicts := range map[string][]wire.Verdict{
		"yes":       {{Status: wire.Confirmed, Sends: 1, Created: new(true)}},
		"not known": {{Status: wire.NeedsReview, Sends: 1}},
		"no": {
			{Status: wire.Pending, Created: new(false)},
			{Status: wire.Rejected, Sends: 1, Created: new(false)},
			{Status: wire.Confirmed, Reason: wire.AlreadyPresent, Sends: 1, Created: new(false)},
		},
		"": {
			{Status: wire.Confirmed, Reason: wire.Written, Sends: 1, Created: new(false)},
			{Status: wire.Abandoned, Sends: 1, Created: new(false)},
			{Status: wire.Submitted, Sends: 1, Created: new(false)},
		},
	} {
		for _, v := range verdicts {
			if got := Created(v); got != want {
				t.Errorf("%s after %d sends: got %q, want %q", State(v), v.Sends, got, want)
			}
		}
	}
}
