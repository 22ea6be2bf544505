package task

import (
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// Ground is a reason for which a write may be sent again while an earlier send is unaccounted for.
// The fourth ground, a person's word, is the NotWritten decision.
type Ground string

const (
	// KeyHonored means that honored_for covers the first such send and the whole of the new one.
	KeyHonored Ground = "key_honored"
	// Conditional means that the target will apply only one of the sends.
	Conditional Ground = "conditional"
	// ProvedAbsent means that a complete look, begun after settles_in, showed no trace.
	ProvedAbsent Ground = "proved_absent"
)

// MayResend returns the ground on which an unaccounted send may be repeated now, if there is one.
// The caller has looked for the write where it could, and seen no trace. lookBegan is when that
// look began, or zero if there was none that could have shown the write.
func (t *Task) MayResend(g Guarantees, lookBegan, now time.Time) (Ground, bool) {
	first := slices.IndexFunc(t.Sends, Send.Unaccounted)
	if first < 0 || !t.sentUnder(g) {
		return "", false
	}
	windowEnds := t.Sends[first].At.Add(g.HonoredFor - g.Margin)
	_, settled := t.DoubtEnds()
	switch {
	case g.HonoredFor > 0 && !now.Add(g.Timeout).After(windowEnds):
		return KeyHonored, true
	case g.Conditional:
		return Conditional, true
	case g.Settles && !t.ProvedAbsent && lookBegan.After(settled):
		return ProvedAbsent, true
	}
	return "", false
}

// WillSettle reports whether settles_in holds for every unaccounted send, so that a look after
// that time is worth waiting for.
func (t *Task) WillSettle(g Guarantees) bool { return g.Settles && t.sentUnder(g) }

// sentUnder reports whether the guarantees hold for every unaccounted send. None holds for a task that
// was restored while it waited for a person, who may have declined, discarded or abandoned it since.
func (t *Task) sentUnder(g Guarantees) bool {
	return !slices.ContainsFunc(t.Sends, func(s Send) bool {
		return s.Unaccounted() && (s.Profile != g.Profile || s.RestedAs != Resting{})
	})
}

// Resending records the ground for the next send. ProvedAbsent also accounts for the earlier ones.
func (t *Task) Resending(ground Ground, now time.Time) {
	t.Note(wire.Evidence{At: now, Step: "resend", Outcome: string(ground)})
	if ground == ProvedAbsent {
		t.ProvedAbsent = true
		t.writeNotThere()
	}
}

// Barred says why a task in doubt cannot be sent again on any ground. It is empty if nothing bars it.
func (t *Task) Barred(retry Retry, now time.Time) string {
	switch {
	case t.LastSend().turnedDown():
		return "the target turned down a later send, which says nothing about the earlier one"
	case t.Intent.ExpiredAt(now):
		return "the intent has expired"
	case t.Attempts >= retry.Attempts:
		return "every attempt is used up"
	}
	return ""
}
