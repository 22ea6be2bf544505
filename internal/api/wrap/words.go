package wrap

import (
	"fmt"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service/calls"
)

// This file has what wrap tells a model. Each text says what has happened at the server, and what to do next.

const (
	checkFirst           = "Check with a tool that reads before you try again, or tell the user."
	isPlaceholder        = "The structured content is only a placeholder, and not the server's."
	flaggedOnlyForSchema = "This is flagged as an error only because the server's structured result is missing. Do not repeat the call."
)

// maxDifferences bounds the fields that a mismatch shows. The verdict has them all.
const maxDifferences = 10

func refusalText(o calls.Outcome, id string) string {
	return fmt.Sprintf("Nothing was sent, because %s. If this write is really meant to happen once more, call %s with {\"task\": %q}.",
		strings.TrimSuffix(o.Refusal, "."), repeatToolName, id)
}

func replayText(o calls.Outcome) string {
	text := "This is the result of the same call from earlier. Nothing was sent again."
	if o.Verdict.Content != wire.Match {
		text += " The server accepted that call, and it was not checked."
	}
	return text
}

func recoveryText(o calls.Outcome) string {
	text := "The write was made, and the server's own result is lost. " + o.Verdict.Summary
	if o.Replay {
		text = "The same call from earlier made this write, and nothing was sent again. The server's own result is lost. " + o.Verdict.Summary
	}
	if len(o.Resource) > 0 {
		text += fmt.Sprintf(" A read shows: %.2000s", o.Resource)
	}
	return text
}

func mismatchText(o calls.Outcome) string {
	lines := []string{"The server accepted this call, but a read afterwards does not show what was sent. " + o.Verdict.Summary}
	for _, d := range o.Verdict.Diff[:min(len(o.Verdict.Diff), maxDifferences)] {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s: sent %s, found %s %s", d.Field, d.Sent, d.Found, d.Note)))
	}
	return strings.Join(append(lines, checkFirst), "\n")
}

func approvalText(o calls.Outcome, consoleURL string) string {
	where := `with "worker review"`
	if consoleURL != "" {
		where += ` or in the console, for which "worker console" prints a link`
	}
	return fmt.Sprintf("Nothing was sent yet: this call waits for a person's approval, as task %s. They can decide %s. "+
		"Tell the user. If they approve it, make the same call to get its result. If they decline it, the same call would ask them anew.", o.Verdict.Task, where)
}

func unchangedText(o calls.Outcome) string {
	text := o.Verdict.Summary + serversWords(o)
	if o.Kind == calls.NotSent {
		text += " The call may be made again."
	}
	return text
}

// unknownText is also for an error that is not a tool's, such as an HTTP status.
func unknownText(o calls.Outcome) string {
	if o.Verdict.Status == wire.Rejected {
		return unchangedText(o)
	}
	return "It is not known whether this call took effect. " + o.Verdict.Summary + serversWords(o) + " " + checkFirst
}

// serversWords gives the server's own error, if there was one and the summary lacks it.
func serversWords(o calls.Outcome) string {
	var said string
	if o.Response != nil {
		said = textOf(o.Response.Content)
	}
	if problem := o.Verdict.Problem; said == "" && problem != nil {
		said = problem.Detail
	}
	if said == "" && !o.Verdict.Final {
		said = lastSendsFailure(o.Verdict) // such as an HTTP status, which only a final summary names
	}
	if said == "" || strings.Contains(o.Verdict.Summary, said) {
		return ""
	}
	return " The error was: " + said
}

func lastSendsFailure(v wire.Verdict) string {
	for _, e := range slices.Backward(v.Evidence) {
		if e.Step == "write" {
			return e.Detail
		}
	}
	return ""
}
