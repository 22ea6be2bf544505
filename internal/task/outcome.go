package task

import (
	"fmt"

	"github.com/writeproof/writeproof/client/wire"
)

// Outcome is how a parked task ends without a person: it expires, or a recheck confirms it.
//
// The worker that comes to the outcome does not save it, but stores it as a decision. Two workers can
// hold one timer's message and see different things. If one acknowledged the message while the other saved
// the outcome and crashed, nothing would be left to publish the verdict. On a decision they cannot disagree.
type Outcome struct {
	Status   wire.Status     `json:"status"`
	Reason   wire.Reason     `json:"reason"`
	Summary  string          `json:"summary"`
	History  History         `json:"history"`
	Findings Findings        `json:"findings"`
	Evidence []wire.Evidence `json:"evidence"`
}

// Conclusion is the decision that makes the stored task what this finished and unsaved copy of it is.
func (t *Task) Conclusion() Decision {
	return Decision{
		Format: Format, ID: fmt.Sprintf("conclude-%s-%d", t.ID, t.Revision),
		Task: t.ID, Target: t.Target, Revision: t.Revision, Action: Conclude, By: "writeproof",
		Outcome: &Outcome{t.Status, t.Reason, t.Summary, t.History, t.Findings, t.Evidence},
	}
}

func (t *Task) conclude(d Decision) error {
	o := d.Outcome
	t.markApplied(d)
	t.History, t.Findings, t.Evidence, t.Wakes = o.History, o.Findings, o.Evidence, t.Wakes+1
	if err := t.Finish(o.Status, o.Reason, ""); err != nil {
		return err
	}
	t.Summary = o.Summary // Finish has completed it once already
	return nil
}
