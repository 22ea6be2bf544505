package task

import (
	"cmp"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// AbsentBaseline is the Baseline of a resource that was not there.
const AbsentBaseline = "absent"

// Findings is what lookups and reads have shown about the remote resource.
type Findings struct {
	// AbsentBefore is true if the look before the send found no resource, and Seen if a later observation did.
	AbsentBefore bool          `json:"absent_before,omitempty"`
	Seen         bool          `json:"seen,omitempty"`
	Resource     wire.Resource `json:"resource,omitzero"`
	Comparison   Comparison    `json:"comparison,omitzero"`
	Result       Result        `json:"result,omitzero"`
	Receipt      Receipt       `json:"receipt,omitzero"`
	// Baseline is a digest of what an update's resource held before the send, where that was read.
	Baseline string `json:"baseline,omitempty"`
	// Differed is true if that resource was then seen to lack the update's content. DifferedBasis is the
	// Basis of that comparison, or empty if there was no resource.
	Differed      bool   `json:"differed,omitempty"`
	DifferedBasis string `json:"differed_basis,omitempty"`
	// ReadWorked is true if a tentative read has worked before a send, and can therefore be believed.
	ReadWorked bool `json:"read_worked,omitempty"`
	// ListSnapshot is what a lookup by name or content showed before the send.
	ListSnapshot ListSnapshot `json:"list_snapshot,omitzero"`
	// Unapplied is true if the resource was read after an accepted update or delete, which may still be to come.
	Unapplied bool `json:"unapplied,omitempty"`
	// ObserveFailures counts the lookups and reads that have failed in a row.
	ObserveFailures int `json:"look_failures,omitempty"`
}

// Saw records what the target holds. Like the other Saw methods it does not by itself make the task
// worth saving, so that polling costs no write.
func (t *Task) Saw(resource wire.Resource, c Comparison, result Result) {
	t.Resource, t.Comparison, t.Result, t.Seen = resource, c, cmp.Or(t.Receipt.Result, result), true
}

// SawNothing withdraws what earlier observations said about the remote content.
func (t *Task) SawNothing() {
	if t.Seen {
		t.Result = Result{}
	}
	t.Comparison, t.Seen, t.Unapplied = Comparison{}, false, false
}

// SawBeforeWrite records what the target held just before the next send.
func (t *Task) SawBeforeWrite(absent bool, baseline string) {
	t.AbsentBefore, t.Baseline = absent && len(t.ExcludedIDs) == 0, baseline
}

// SawReadWork records that a tentative read can be believed.
func (t *Task) SawReadWork() { t.ReadWorked = true }

// SawDifference records that an update's resource lacks its content, just before the next send.
func (t *Task) SawDifference(basis string) { t.Differed, t.DifferedBasis = true, basis }

// ForgetDifference withdraws that.
func (t *Task) ForgetDifference() { t.Differed, t.DifferedBasis = false, "" }

// DifferedUnder reports whether a match under that basis is new since the send. One under another basis
// may be due to a change of the compared fields.
func (t *Task) DifferedUnder(basis string) bool {
	return t.Differed && (t.DifferedBasis == "" || t.DifferedBasis == basis)
}

// SawUnapplied records that the target has accepted an update or a delete and does not show it yet.
func (t *Task) SawUnapplied() { t.Unapplied = true }

// SawDeleted records that the resource which the task deletes is gone.
func (t *Task) SawDeleted(id string) {
	t.Resource, t.Comparison = wire.Resource{ID: id}, Comparison{Content: wire.Match}
	t.Result = cmp.Or(t.Receipt.Result, t.Result)
}

// Identify records the id of the task's resource.
func (t *Task) Identify(id string) {
	if id != "" && id != t.Resource.ID {
		t.Resource = wire.Resource{ID: id}
	}
}

// ObservationFailed records a failed lookup or read, which may count toward "retry.attempts". Its problem
// never replaces what the target said of the write, which is what the agent has to act on.
func (t *Task) ObservationFailed(r Response, counts bool) {
	if counts {
		t.ObserveFailures++
	}
	phase := t.Phase()
	isAboutWrite := t.Problem != nil && (phase == Unconfirmed || phase == TurnedDown || phase == InDoubt)
	if r.Problem != nil && !isAboutWrite && phase != Attested && t.LastSend().JobState != JobFailed {
		t.Problem = r.Problem
	}
	t.changed = true
}

// ObservationWorked resets the count of failed lookups and reads.
func (t *Task) ObservationWorked() {
	if t.ObserveFailures > 0 {
		t.ObserveFailures, t.changed = 0, true
	}
}

// Explain sets the problem that the task's verdict will show.
func (t *Task) Explain(p *wire.Problem) { t.Problem = p }

// The evidence of a long history keeps its first and its last entries.
const (
	keepFirst = 8
	keepLast  = 40
)

const omittedStep = "omitted"

// Note adds to the evidence. An observation that shows the same as the previous one adds nothing, so
// that polling costs no write.
func (t *Task) Note(e wire.Evidence) {
	if isObservation(e) && t.lastObservation(e.Step, e.At) == e {
		return
	}
	evidence := slices.Clip(t.Evidence)
	for len(evidence) >= keepFirst+keepLast {
		evidence = omitOne(evidence)
	}
	evidence = append(evidence, e)
	t.Evidence, t.changed = evidence, true
}

// omitOne returns a copy of a long history without one of its entries. The entry after the first keepFirst
// counts those that are left out. People's decisions go last.
func omitOne(evidence []wire.Evidence) []wire.Evidence {
	marker, rest := evidence[keepFirst], evidence[keepFirst+1:]
	if marker.Step != omittedStep {
		marker, rest = wire.Evidence{At: marker.At, Step: omittedStep, Outcome: omittedStep}, evidence[keepFirst:]
	}
	marker.Count++
	oldest := max(slices.IndexFunc(rest[:len(rest)-keepFirst], func(e wire.Evidence) bool { return e.By == "" }), 0)
	return slices.Concat(evidence[:keepFirst], []wire.Evidence{marker}, rest[:oldest], rest[oldest+1:])
}

// lastObservation returns the latest entry for a step, with its time set to at, if nothing but
// observations follow it.
func (t *Task) lastObservation(step string, at time.Time) wire.Evidence {
	for _, e := range slices.Backward(t.Evidence) {
		if !isObservation(e) {
			break
		} else if e.Step == step {
			e.At = at
			return e
		}
	}
	return wire.Evidence{}
}

func isObservation(e wire.Evidence) bool {
	return e.Step == "lookup" || e.Step == "read" || e.Step == "job"
}
