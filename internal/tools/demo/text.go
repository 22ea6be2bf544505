package demo

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/writeproof/writeproof/internal/api/report"
)

// Introduction says what is about to be run.
const Introduction = `Ten things that go wrong when an agent writes to an API. Each is played twice against a sandbox API:
by a plain client, which sends an Idempotency-Key and retries, and through a real Writeproof worker.
"API holds" is read from the sandbox's own ledger.
`

const (
	labelWidth  = 20
	columnWidth = 41
	width       = 98
)

var harmWords = map[Harm]string{
	Duplicate:   "duplicated",
	Dropped:     "write silently lost",
	Unreported:  "written, but not reported",
	Overwritten: "colleague's edit lost",
	Unapproved:  "out without approval",
}

// Style says whether text may use colour.
type Style bool

const (
	bold  = "1"
	faint = "2"
	red   = "31"
	green = "32"
)

func (s Style) paint(code, text string) string {
	if !s || code == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

type cell struct{ code, text string }

func (s Style) row(label string, plain, writeproof cell) string {
	return s.paint(faint, fmt.Sprintf("%-*s", labelWidth, "    "+label)) +
		s.paint(plain.code, fmt.Sprintf("%-*s", columnWidth, plain.text)) + s.paint(writeproof.code, writeproof.text) + "\n"
}

// Text shows both clients side by side, within 100 columns.
func (r Result) Text(s Style) string {
	rule := s.paint(faint, strings.Repeat("─", width)) + "\n"
	var out strings.Builder
	out.WriteString("\n" + s.row("", cell{bold, "PLAIN CLIENT"}, cell{bold, "WRITEPROOF"}) + rule)
	for i, c := range r.Cases {
		if i > 0 {
			out.WriteString("\n")
		}
		fmt.Fprintf(&out, "%s %s\n", s.paint(bold, fmt.Sprintf("%2d  %s.", i+1, c.Title)), c.Story)
		out.WriteString(s.row("agent is told", c.Plain.told(), c.Writeproof.told()))
		out.WriteString(s.row("API holds", c.Plain.held(), c.Writeproof.held()))
	}
	plain, writeproof := r.Harmed()
	total := func(n int) cell { return cell{bold, fmt.Sprintf("%d of %d cases", n, len(r.Cases))} }
	return out.String() + rule + s.row("went wrong in", total(plain), total(writeproof)) + r.proxyText(s) + r.Chain.Text(s)
}

// told is the last report, which in each case is the one about the write in question.
func (o Outcome) told() cell {
	if len(o.Reports) == 0 {
		return cell{text: "nothing"}
	}
	return cell{text: o.Reports[len(o.Reports)-1].Says}
}

func (o Outcome) held() cell {
	var things []string
	if o.Posts > 0 {
		things = append(things, report.Count(o.Posts, "post"))
	}
	if o.Comments > 0 {
		things = append(things, report.Count(o.Comments, "comment"))
	}
	text := cmp.Or(strings.Join(things, ", "), "nothing")
	if o.Harm != "" {
		return cell{red, "✗ " + text + ": " + harmWords[o.Harm]}
	}
	if n := len(o.Reports); n > 0 && !o.Reports[n-1].Success && len(things) > 0 {
		text += ", unchanged"
	}
	return cell{green, "✓ " + text}
}

// Text lists the commands to try.
func (t Tour) Text(s Style) string {
	var out strings.Builder
	out.WriteString("\n" + s.paint(bold, "The worker keeps running until Ctrl-C.") + " Try these in another terminal:\n")
	for _, step := range t.Steps {
		fmt.Fprintf(&out, "\n  %s\n%s", s.paint(faint, "# "+step.About), report.Indent("  ", report.Lines(strings.Join(step.Commands, "\n"))))
	}
	fmt.Fprintf(&out, "\n%s Something waits in each of its queues:\n\n  %s\n", s.paint(bold, "Or open the console."), t.Console)
	return out.String()
}
