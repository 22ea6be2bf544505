package task

import (
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// Gap is the time between a backup and its restore, of which no record is left.
type Gap struct{ From, To time.Time }

// Restore carries an unfinished task over a gap in which it may have been sent, and reports whether
// it presumes that it was. The presumed send is as early as it could have been for honored_for, and
// as late as it could have been for settles_in.
func (t *Task) Restore(gap Gap, kind Kind, lookupRequest string, g Guarantees, retry Retry) (presumed bool) {
	// Subscribers keep the highest revision, and no task had one a millisecond in the gap.
	t.Revision += int(max(gap.To.Sub(gap.From), time.Second).Milliseconds())
	t.changed = true
	if t.Intent.ExpiredAt(gap.From.Add(-g.Margin)) {
		return false
	}
	deadline := gap.To.Add(g.Timeout)
	t.Sends = append(t.Sends, Send{
		N: t.LastSend().N + 1, At: gap.From, Profile: g.Profile, Answer: Answer{Class: Unknown},
		Deadline: deadline, Over: deadline.Add(g.Margin), Settled: deadline.Add(g.Margin + g.SettlesIn),
	})
	if t.Sent++; t.SentAt.IsZero() {
		t.SentAt = gap.From
	}
	if kind != "" {
		t.Kind, t.LookupRequest = kind, lookupRequest
	}
	t.Note(wire.Evidence{At: gap.To, Step: "write", Outcome: "presumed", Send: t.LastSend().N, Detail: "a send is presumed, since the task was restored from a backup"})

	// A person may have discarded or abandoned it in the gap, so only a person has it sent again.
	if t.Status == wire.DeadLetter || t.Status == wire.NeedsReview {
		t.Attempts = max(t.Attempts, retry.Attempts)
	}
	// Neither dead_letter nor awaiting_approval is true beside a send in doubt, and a decision to
	// discard or decline would say that nothing was changed.
	t.Status, t.Reason, t.Summary = wire.Submitted, "", ""
	t.SawNothing()
	return true
}

// DoubtIsPresumed reports whether every send in doubt is one that a restore presumed. Such a send is
// unknown without ever having had an answer.
func (t *Task) DoubtIsPresumed() bool {
	return t.inDoubt() && !slices.ContainsFunc(t.Sends, func(s Send) bool {
		return s.Unaccounted() && (s.Answer.Class != Unknown || !s.AnsweredAt.IsZero())
	})
}

// RuleOutPresumed records that a complete look, begun after settles_in, showed no trace of a presumed send.
func (t *Task) RuleOutPresumed(now time.Time) {
	t.Note(wire.Evidence{At: now, Step: "restore", Outcome: string(ProvedAbsent)})
	t.writeNotThere()
}
