// Package wire holds what travels between agents and workers: subjects, intents, verdicts, and
// requests with their replies. It imports only the standard library.
package wire

import "strings"

// The streams that agents and subscribers use.
const (
	IntentStream     = "WRITEPROOF_INTENTS"
	VerdictStream    = "WRITEPROOF_VERDICTS"
	DeadLetterStream = "WRITEPROOF_DEADLETTERS"
)

// Headers of a dead letter.
const (
	ReasonHeader = "Writeproof-Reason"
	DetailHeader = "Writeproof-Detail"
)

// RepeatToken stands in a verdict's subject, in place of a status, when the verdict answers a key
// that was seen before.
const RepeatToken = "repeat"

// ErasedToken stands in a verdict's subject, in place of a status, when the verdict tells that its task's
// user has been erased. Such a verdict is marked as a repeat, and takes the place of the task's earlier ones.
const ErasedToken = "erased"

// ValidName reports whether an agent or a target may be called name: [A-Za-z0-9_-]{1,64}.
func ValidName(name string) bool {
	return name != "" && len(name) <= 64 && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
	})
}

// IntentSubject is where an agent publishes its intents for a target.
func IntentSubject(agent, target string) string {
	return "writeproof.intents." + agent + "." + target
}

// VerdictSubject is where a verdict is stored. Kind is a status, RepeatToken or ErasedToken.
// With "*" for any argument the result is a filter.
func VerdictSubject(agent, target, kind, task string) string {
	return "writeproof.verdicts." + agent + "." + target + "." + kind + "." + task
}

// DeadLetterSubject is where the bytes of an intent that could not be carried out are kept.
func DeadLetterSubject(agent, target, task string) string {
	return "writeproof.deadletters." + agent + "." + target + "." + task
}

// StatusSubject is where an agent asks about its tasks.
func StatusSubject(agent string) string { return "writeproof.status." + agent }
