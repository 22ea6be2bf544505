package task

import (
	"slices"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
)

// NoResponse is what is known of a send that was claimed, if nothing more is.
const NoResponse = "no response is recorded"

// timeline is the evidence with every claim in it. A send enters the evidence with its response, so one
// that is under way, or that a crash has cut off, is added here at the time of its claim.
func (t *Task) timeline() []wire.Evidence {
	entries := append([]wire.Evidence{}, t.Evidence...)
	for _, s := range t.Sends {
		if s.Response.Class != "" {
			continue
		}
		at := slices.IndexFunc(entries, func(e wire.Evidence) bool { return e.At.After(s.At) || e.Send > s.N })
		if at < 0 {
			at = len(entries)
		}
		entries = slices.Insert(entries, at, wire.Evidence{At: s.At, Step: "write", Outcome: "claimed", Send: s.N, Detail: NoResponse})
	}
	return entries
}

// setAsideStep is the step of the evidence that names the resources of a review which a person has answered with "not written".
const setAsideStep = "review"

// OnWordOf names the person who last said that a send was not written, or is empty if nobody has.
func OnWordOf(evidence []wire.Evidence) string {
	for _, e := range slices.Backward(evidence) {
		if e.Step == "decision" && e.Outcome == string(NotWritten) {
			return e.By
		}
	}
	return ""
}

// Attributed completes a sentence which says that nothing was changed, if only a person's word shows that.
func Attributed(sentence string, evidence []wire.Evidence) string {
	person := OnWordOf(evidence)
	if person == "" {
		return sentence
	}
	attribution := " That rests on the word of " + person + ", who said that an earlier send was not written."
	var setAside []string
	for _, e := range evidence {
		if e.Step == setAsideStep && e.Detail != "" { // an erased task has no details
			setAside = append(setAside, e.Detail)
		}
	}
	if setAside != nil {
		attribution += " These resources may come from this task all the same, and were left as they are: " + strings.Join(setAside, ", ") + "."
	}
	return sentence + attribution
}

// CauseOf says in a few words what became of a send. It is empty if the evidence does not tell.
func (t *Task) CauseOf(s Send) string {
	if s.Response.Class == "" {
		return NoResponse
	}
	for _, e := range slices.Backward(t.Evidence) {
		if e.Step == "write" && e.Send == s.N {
			return e.Detail
		}
	}
	return ""
}
