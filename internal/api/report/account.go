package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

// Detail is a verdict with what else is known of its task.
type Detail struct {
	wire.Verdict
	// Intent is set if the intent is valid JSON, and IntentText if it is not.
	Intent     json.RawMessage `json:"intent,omitempty"`
	IntentText string          `json:"intent_text,omitempty"`
	// Screen is what would be sent, and to what, for a task that awaits approval.
	Screen *operators.Screen `json:"to_approve,omitempty"`
	// Waiters are the tasks that wait for this one. MoreWaiters is true if there are too many to list.
	Waiters     []Waiter `json:"waiters,omitempty"`
	MoreWaiters bool     `json:"more_waiters,omitempty"`
}

// Waiter is a task that waits for another.
type Waiter struct {
	Task  string `json:"task"`
	Agent string `json:"agent"`
	User  string `json:"user,omitempty"`
	Key   string `json:"key"`
}

// WithIntent joins a verdict and its intent, which may be nil.
func WithIntent(v wire.Verdict, intent []byte) Detail {
	if text := bytes.TrimPrefix(intent, []byte("\uFEFF")); json.Valid(text) && utf8.Valid(text) {
		return Detail{Verdict: v, Intent: text}
	}
	return Detail{Verdict: v, IntentText: string(intent)}
}

// SetWaiters adds the tasks that wait for this one.
func (d *Detail) SetWaiters(waiting []wire.Verdict, more bool) {
	d.Waiters, d.MoreWaiters = nil, more
	for _, v := range waiting {
		d.Waiters = append(d.Waiters, Waiter{Task: v.Task, Agent: v.Agent, User: v.User, Key: v.Key})
	}
}

// Account tells what happened to a task: where it stands, the steps that led there, how the remote
// content differs, its intent, the tasks that wait for it, and what a person can do next.
func Account(w io.Writer, d Detail) error {
	v := d.Verdict
	var out strings.Builder
	name := "Task " + Line(v.Task)
	if v.Task == "" {
		name = fmt.Sprint("Queued intent ", v.IntentSeq)
	}
	fmt.Fprintf(&out, "%s: %s\n%s\n\n%s", name, State(v), Line(Summary(v)), Indent("  ", facts(v)))
	section := func(title, text string) {
		if text != "" {
			fmt.Fprintf(&out, "\n%s\n%s", title, Indent("  ", text))
		}
	}
	section("What happened", steps(Timeline(v)))
	ours := "sent"
	if v.Sends == 0 {
		ours = "in the intent"
	}
	section("What differs (- "+ours+", + found)", Differences(v.Diff))
	section("Intent", Pretty(append([]byte(d.IntentText), d.Intent...)))
	if d.Screen != nil {
		section("The request that will go out (secrets masked)", request(d.Screen))
		section("At the target now", resourceNow(d.Screen))
		section("What will change (- after this write, + now)", changes(d.Screen))
	}
	section("Waiting for it", waiters(d))
	section("Next", next(v))
	_, err := io.WriteString(w, out.String())
	return err
}

// Summary is a verdict's summary. For a repeat it also says that this is a report of the past.
func Summary(v wire.Verdict) string {
	if !v.Repeat || v.Reason == wire.KeyReused || v.Status.Active() {
		return v.Summary
	}
	return fmt.Sprintf("The key was submitted before, and nothing was sent or checked now for this repeat. The verdict as of %s: %s", stamp(v.At), v.Summary)
}

func facts(v wire.Verdict) string {
	var t Table
	fact := func(name, value string) {
		if value != "" {
			t.Row(name, value)
		}
	}
	fact("Agent", v.Agent)
	fact("User", v.User)
	fact("Key", v.Key)
	fact("Target", v.Target)
	fact("Operation", v.Operation)
	fact("Params", string(v.Params))
	fact("Metadata", string(v.Metadata))
	fact("Revision", strconv.Itoa(v.Revision))
	fact("Changed", stamp(v.At))
	fact("Sends", strconv.Itoa(v.Sends))
	fact("Created", Created(v))
	fact("Content", string(v.Content))
	fact("Compared", strings.Join(v.Compared, ", "))
	fact("Skipped", strings.Join(v.Skipped, ", "))
	fact("Unchecked", strings.Join(v.Unchecked, ", "))
	fact("Resource", v.Resource.ID)
	fact("Version", v.Resource.Version)
	fact("URL", v.Resource.URL)
	fact("Result", string(v.Result))
	fact("Waiting for", v.WaitingFor)
	fact("Waiting for key", v.WaitingForKey)
	fact("Duplicate of", v.DuplicateOf)
	fact("Approvals", approvals(v))
	if v.Problem != nil {
		fact("Problem", v.Problem.Error())
	}
	return t.String()
}

func approvals(v wire.Verdict) string {
	a := v.Approvals
	if a.Required == 0 {
		return ""
	}
	text := fmt.Sprintf("%d of %d", len(a.By), a.Required)
	if len(a.By) > 0 {
		text += ", by " + strings.Join(a.By, ", ")
	}
	if v.Status == wire.AwaitingApproval {
		text += fmt.Sprintf("; %d more needed", a.Missing())
	}
	return text
}

// maxWaitersShown keeps a long line of tasks from pushing the account off the screen.
const maxWaitersShown = 20

func waiters(d Detail) string {
	var t Table
	for _, w := range d.Waiters[:min(len(d.Waiters), maxWaitersShown)] {
		t.Row(w.Task, w.Agent, w.Key)
	}
	switch rest := len(d.Waiters) - maxWaitersShown; {
	case d.MoreWaiters:
		return t.String() + "and more"
	case rest > 0:
		return t.String() + fmt.Sprintf("and %d more", rest)
	}
	return t.String()
}

// Created answers "did the task create something?". It is empty where the verdict's false is no finding:
// every update has it, also one that has made its resource, as writing a file does.
func Created(v wire.Verdict) string {
	changedNothing := v.Sends == 0 || v.Reason == wire.AlreadyPresent ||
		v.Status == wire.Rejected || v.Status == wire.Conflict || v.Status == wire.DeadLetter
	switch {
	case v.Created == nil:
		return "not known"
	case *v.Created:
		return "yes"
	case changedNothing && task.OnWordOf(v.Evidence) != "":
		return "no, on a person's word"
	case changedNothing:
		return "no"
	}
	return ""
}

func steps(evidence []wire.Evidence) string {
	var t Table
	for _, e := range evidence {
		step, outcome := e.Step, e.Outcome
		if e.Send > 0 {
			step += " #" + strconv.Itoa(e.Send)
		}
		if e.HTTPStatus != 0 {
			outcome += fmt.Sprintf(" (HTTP %d)", e.HTTPStatus)
		}
		if e.By != "" {
			outcome += " by " + e.By
		}
		if e.Forced {
			outcome += ", forced"
		}
		if e.Count > 0 {
			outcome = strconv.Itoa(e.Count) + " of the later entries"
		}
		t.Row(e.At.Local().Format("Jan _2 15:04:05.000"), step, outcome, e.Detail)
	}
	return t.String()
}

// Differences shows each field of a diff under its name.
func Differences(diff []wire.Difference) string {
	var out strings.Builder
	for _, d := range diff {
		out.WriteString(Line(d.Field))
		if d.Note != "" {
			out.WriteString(": " + Line(d.Note))
		}
		out.WriteString("\n" + Indent("  ", Diff(d)))
	}
	return out.String()
}

// WithoutStandIns empties a side whose null only stands in for a value that is missing or could not be
// worked out. The difference's note says which.
func WithoutStandIns(d wire.Difference) wire.Difference {
	if d.Note != "" && string(d.Found) == "null" {
		d.Found = nil
	}
	if strings.HasPrefix(d.Note, "what was sent") && string(d.Sent) == "null" {
		d.Sent = nil
	}
	return d
}

// Diff shows the two sides of a field, what was sent after "-" and what was found after "+".
// Text of several lines is compared line by line; anything else is shown as JSON, so that 1 and "1",
// or a trailing space, can be told apart.
func Diff(d wire.Difference) string {
	d = WithoutStandIns(d)
	sent, found := Pretty(d.Sent), Pretty(d.Found)
	var sentText, foundText string
	if json.Unmarshal(d.Sent, &sentText) == nil && json.Unmarshal(d.Found, &foundText) == nil &&
		strings.Contains(sentText, "\n") && strings.Contains(foundText, "\n") {
		sent, found = Lines(sentText), Lines(foundText)
	}
	switch {
	case len(d.Sent)+len(d.Found) == 0:
		return ""
	case len(d.Found) == 0:
		return Indent("-", sent)
	case len(d.Sent) == 0:
		return Indent("+", found)
	}
	if sent == found || !strings.Contains(sent+found, "\n") { // equal where both were cut before they differ
		return Indent("-", sent) + Indent("+", found)
	}
	const fileHeader = "--- sent\n+++ found\n"
	return strings.TrimPrefix(udiff.Unified("sent", "found", sent+"\n", found+"\n"), fileHeader)
}

// next gives commands that name the revision, so that they decide about exactly what was shown.
func next(v wire.Verdict) string {
	var t Table
	offer := func(command, choice, effect string) {
		t.Row(effect, strings.TrimSpace(fmt.Sprintf("worker %s %s --revision %d %s", command, v.Task, v.Revision, choice)))
	}
	switch {
	case v.Status == wire.AwaitingApproval:
		offer("review approve", "", "Let it be sent:")
		offer("review decline", "", "Refuse it:")
	case v.Status == wire.NeedsReview:
		offer("review resolve", "--recheck", "Look again:")
		offer("review resolve", "--written", "It is there:")
		offer("review resolve", "--not-written", "It is not, send again:")
		offer("review resolve", "--abandon", "Close it:")
	case v.Status == wire.DeadLetter:
		offer("dlq replay", "", "Once the cause is fixed:")
		offer("dlq discard", "", "Give it up:")
	case v.WaitingFor != "":
		t.Row("See the task that it waits for:", "worker status "+v.WaitingFor)
		t.Row("Stop this one:", "worker cancel "+v.Task)
	case v.Reason == wire.InvalidIntent:
		return "Correct the intent and submit it again."
	case v.Reason == wire.PossibleDuplicate:
		return `If you do want a second one, submit it under a new key with "allow_duplicate": true.`
	case v.Next == wire.Revise:
		return "If the write is still wanted, submit a new intent under a new key."
	}
	return t.String()
}
