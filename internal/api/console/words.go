package console

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

// statusWords and reasonWords keep the API's words, so that a page and a log can be matched.
func statusWords(s wire.Status) string { return spaced(string(s)) }
func reasonWords(r wire.Reason) string { return spaced(string(r)) }

func spaced(name string) string { return strings.ReplaceAll(name, "_", " ") }

var causeWords = map[wire.Cause]string{
	wire.CauseHostNotFound:      "its host name was not found",
	wire.CauseConnectionRefused: "the connection was refused",
	wire.CauseNoConnection:      "no connection could be made",
	wire.CauseBadCertificate:    "its certificate was not accepted",
	wire.CauseHandshakeFailed:   "the TLS handshake failed",
	wire.CauseConnectionBroke:   "the connection broke before an answer",
	wire.CauseAnswerUnreadable:  "the answer could not be read",
}

// plainCause words a failed request without the network library's own text. A failure that has no
// cause is told by its detail.
func plainCause(cause wire.Cause, detail string) string { return cmp.Or(causeWords[cause], detail) }

// failureWords says how a target began to fail.
func failureWords(f flow.Failing) string {
	words := cmp.Or(causeWords[f.Cause], classWords[f.Class], "there was no clear answer")
	if f.HTTPStatus != 0 {
		return fmt.Sprintf("%s (HTTP %d)", words, f.HTTPStatus)
	}
	return words
}

var classWords = map[task.Class]string{
	task.Throttled:    "a request was turned away for now",
	task.Unauthorized: "our credentials were refused",
	task.Unsent:       "nothing reached the target",
}

// plainError is plainCause for the error of a read.
func plainError(err error) string {
	if failed, ok := errors.AsType[*operators.ReadError](err); ok {
		return plainCause(failed.Cause, failed.Detail)
	}
	return err.Error()
}

// summary is a verdict's summary, with plain words for the failures that it quotes. The timeline has them in full.
func summary(v wire.Verdict) string {
	text := v.Summary
	for _, e := range slices.Backward(v.Evidence) {
		if e.Cause != "" {
			text = strings.Replace(text, e.Detail, plainCause(e.Cause, e.Detail), 1)
		}
	}
	return text
}

// event is one line of a timeline.
type event struct {
	wire.Evidence
	// Strategy names what made the finding, and Says is the finding.
	Strategy, Says string
	// Tone is "good", "bad", "unsure", "person" or empty.
	Tone string
}

var strategyNames = map[string]string{
	"admit": "Task state", "give_up": "Task state", "status": "Task state", "omitted": "A long history", task.EraseStep: "Erasure",
	"approval": "Human confirmation", "decision": "Human confirmation", "review": "Human confirmation", "lock": "Resource lock",
	"lookup": "Lookup", "read": "Read-back", "write": "Attempt", "resend": "Ground for sending again",
	"dependency": "Dependency", "job": "Job", "policy": "Policy", "restore": "Restore", "result": "Result", "caller": "Task state",
}

type finding struct{ says, tone string }

// findings has the words for each step and outcome. Lookups and reads share theirs. A step alone stands for all its other outcomes.
// The words must hold for every way to an outcome, and the detail names the way: "throttled" is also an access token
// that has run out, and "unauthorized" a token that could not be had.
var findings = map[string]finding{
	"admit admitted":        {"The intent was stored as a task", ""},
	"admit invalid_intent":  {"The intent is invalid", "bad"},
	"admit key_reused":      {"The key belongs to a task with other content", "bad"},
	"policy not_allowed":    {"The agent is not allowed this operation", "bad"},
	"policy quota_exceeded": {"The agent had used up its quota", "bad"},
	"approval required":     {"A person must approve it first", "unsure"},
	"lock waiting":          {"It waited for its resource", "unsure"},
	"dependency confirmed":  {"A task that it depends on was confirmed", ""},
	"dependency failed":     {"A dependency failed", "bad"},
	"give_up":               {"The worker gave up", "bad"},
	"status confirmed":      {"It ended as confirmed", ""},
	"status rejected":       {"It ended as rejected", "bad"},
	"status conflict":       {"It ended as a conflict", "bad"},
	"status abandoned":      {"It ended as abandoned", "unsure"},
	"status needs_review":   {"It went to review", "unsure"},
	"status dead_letter":    {"It became a dead letter", "bad"},
	"review set_aside":      {"These resources were set aside, and left as they are", "unsure"},
	"caller left":           {"The caller stopped waiting", "unsure"},
	"erase erased":          {"erased its user", "person"},
	"result failed":         {"Its result was left out", "unsure"},

	"observe absent":   {"It was not found", ""},
	"observe found":    {"The resource is there", ""},
	"observe match":    {"It is there, with the same content", "good"},
	"observe mismatch": {"It is there, with other content", "unsure"},
	"observe several":  {"Several resources match", "unsure"},
	"observe failed":   {"The look failed, so it shows nothing", "bad"},

	"observe inconclusive": {"It cannot tell whether the write is there", "unsure"},

	"job running": {"The target's job is running", ""},
	"job done":    {"The target's job is done", "good"},
	"job failed":  {"The target's job failed, or could not be read", "bad"},

	"write claimed":      {"It was sent, or was about to be: it may have been applied", "unsure"},
	"write ok":           {"The target accepted it", "good"},
	"write deduplicated": {"The target's dedup flag says that it created nothing", "unsure"},
	"write throttled":    {"The target turned it away for now", "unsure"},
	"write unauthorized": {"It failed for lack of valid credentials", "bad"},
	"write stale":        {"A precondition failed, or the resource is there already", "unsure"},
	"write refused":      {"The target refused it", "bad"},
	"write unknown":      {"No clear answer: it may have been applied", "unsure"},
	"write unsent":       {"Nothing reached the target", "bad"},
	"write presumed":     {"It may have been sent", "unsure"},

	"resend key_honored":    {"The target still honors the token", ""},
	"resend conditional":    {"The write is conditional, so only one send can apply", ""},
	"resend proved_absent":  {"A complete search after settles_in showed no trace", ""},
	"restore proved_absent": {"A search after the restore showed no trace", ""},
	"restore body_regained": {"Its intent is known again", ""},

	"decision approve":     {"approved it", "person"},
	"decision decline":     {"declined it", "person"},
	"decision written":     {"said that it was written", "person"},
	"decision not_written": {"said that it was not written", "person"},
	"decision recheck":     {"asked for another look", "person"},
	"decision abandon":     {"abandoned it", "person"},
	"decision replay":      {"replayed it", "person"},
	"decision discard":     {"discarded it", "person"},
	"decision cancel":      {"asked to cancel it", "person"},
	"decision refused":     {"That decision was refused", "bad"},
	"decision wake":        {"woke the task", ""},
}

func eventOf(e wire.Evidence) event {
	step := e.Step
	if step == "lookup" || step == "read" {
		step = "observe"
	}
	f := cmp.Or(findings[step+" "+e.Outcome], findings[step], finding{says: spaced(e.Outcome)})
	if e.Forced {
		f.says += ", and forced that whatever the target holds"
	}
	if e.Count > 0 {
		f.says = "From here on, " + number(e.Count) + " of the entries are left out. The latest are kept, and decisions before any other"
	}
	strategy := cmp.Or(strategyNames[e.Step], spaced(e.Step))
	if e.Step == "decision" && !task.Action(e.Outcome).ByPerson() {
		strategy = strategyNames[report.StatusStep]
	}
	return event{e, strategy, f.says, f.tone}
}

func timeline(v wire.Verdict) (events []event) {
	for _, e := range report.Timeline(v) {
		line := eventOf(e)
		if e.Step == report.StatusStep {
			line.Says += " (" + reasonWords(v.Reason) + ")"
			line.Detail = ""
		}
		// A record of format 1 has a dead letter's cause only in its summary.
		if e.Step == report.StatusStep && v.Status == wire.DeadLetter && report.LastEvidence(v).Step != "give_up" {
			line.Detail = v.Summary
		}
		events = append(events, line)
	}
	return events
}

func storedEvents(decisions []task.Decision) (events []event) {
	for _, d := range decisions {
		events = append(events, eventOf(d.Evidence(time.Time{})))
	}
	return events
}
