package profile

import (
	"fmt"

	"github.com/writeproof/writeproof/internal/task"
)

// Coverage counts how far a set of operations can do without a person.
type Coverage struct {
	Operations int `json:"operations"`
	// ReadBack operations check a write that the target has accepted.
	ReadBack int `json:"read_back"`
	// Guessed counts those of them that compare only optional fields, which the target may turn out not to show.
	Guessed int `json:"guessed"`
	// Settling operations can confirm a write whose response was lost, by finding it or by safely sending it again.
	Settling int `json:"settling"`

	// Of the others, each counts towards the step that would make it settle.
	needHonoredFor, needLookup, needRead int
	// needSettlesIn counts those that would send a lost request again if their target had settles_in.
	needSettlesIn int
}

// Add counts an operation.
func (c *Coverage) Add(o *Operation) {
	c.Operations++
	if o.readsBack() {
		c.ReadBack++
		if o.comparesOnlyOptional() {
			c.Guessed++
		}
	}
	repeats := o.guarantees.Conditional || o.isHonored()
	switch {
	case repeats || o.findsLostWrite():
		c.Settling++
	case o.carriesToken():
		c.needHonoredFor++
	case o.Kind == task.Create && o.readsBack():
		c.needLookup++
	default:
		c.needRead++
	}
	if !repeats && !o.guarantees.Settles && o.findsLostWrite() && o.findsByIdentity() {
		c.needSettlesIn++
	}
}

// WithSettlesIn is the coverage once the target has a settles_in.
func (c Coverage) WithSettlesIn() Coverage {
	c.needSettlesIn = 0
	return c
}

// String gives the counts and, if there is one, the step that would raise them most. Each is a line.
func (c Coverage) String() string {
	if c.Operations == 0 {
		return ""
	}
	text := fmt.Sprintf("Read back: %d of %s.", c.ReadBack, countOperations(c.Operations))
	if c.Guessed > 0 {
		text += fmt.Sprintf(" For %d of them the server does not say what it returns; \"worker probe\" shows what is compared.", c.Guessed)
	}
	return fmt.Sprintf("%s\nSettle a lost response by themselves: %d of %d.\n%s", text, c.Settling, c.Operations, c.nextStep())
}

func (c Coverage) nextStep() string {
	most := max(c.needHonoredFor, c.needLookup, c.needRead)
	switch {
	case most == 0 && c.needSettlesIn == 0:
		return ""
	case most == 0:
		return fmt.Sprintf("Next step: if a write shows within some time or never, give that as the target's settles_in (init --settles-in). "+
			"Then %s would also send a lost request again.\n", countOperations(c.needSettlesIn))
	case most == c.needHonoredFor:
		return fmt.Sprintf("Next step: if the target documents how long it honors an idempotency key, give that as honored_for. "+
			"That would settle %d more.\n", most)
	case most == c.needLookup:
		return fmt.Sprintf("Next step: add a lookup to the creates that are read only by the id in their response. That would settle %d more.\n", most)
	}
	return fmt.Sprintf("Next step: where the target can show a write, add a read or a lookup, with compare. That would settle up to %d more.\n", most)
}

func countOperations(n int) string {
	if n == 1 {
		return "1 operation"
	}
	return fmt.Sprintf("%d operations", n)
}

// readsBack reports whether an accepted write can be checked.
func (o *Operation) readsBack() bool {
	if !o.Verifies() {
		return false
	}
	if o.Kind == task.Delete {
		return o.Write.Tool == "" || o.Read.Absent != nil // a tool has no 404
	}
	return o.Lookup != nil || !o.Read.NeedsID() || o.Write.ID != nil || o.knowsID()
}

// looksForLostWrite reports whether a write can be looked for without its response.
func (o *Operation) looksForLostWrite() bool {
	return o.Lookup != nil || o.Read != nil && (!o.Read.NeedsID() || o.knowsID())
}

func (o *Operation) findsLostWrite() bool { return o.readsBack() && o.looksForLostWrite() }

// isHonored reports whether honored_for is long enough to cover a second send.
func (o *Operation) isHonored() bool {
	g := o.guarantees
	return g.HonoredFor > g.Timeout+g.Margin
}

// comparesOnlyOptional reports whether it may turn out that the target shows none of the compared fields.
func (o *Operation) comparesOnlyOptional() bool {
	for _, f := range o.Compare {
		if !f.Optional {
			return false
		}
	}
	return len(o.Compare) > 0
}
