package task

import (
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// Gap is the time between a backup and its restore, of which no record is left.
type Gap struct{ From, To time.Time }

// ParkedAs is what a task waited for a person to do.
type ParkedAs struct {
	Status wire.Status `json:"status"`
	Reason wire.Reason `json:"reason"`
}

// Restore carries an unfinished task over a gap in which it may have been sent, and reports whether
// it presumes that it was. The presumed send is as early as it could have been for honored_for, and
// as late as it could have been for settles_in.
func (t *Task) Restore(gap Gap, kind Kind, lookupRequest string, g Guarantees) (presumed bool) {
	if t.Intent.ExpiredAt(gap.From.Add(-g.Margin)) {
		t.skipRevisions(gap)
		return false
	}
	t.presumeSend(gap, kind, lookupRequest, g)
	return true
}

// skipRevisions goes past every revision that the task can have had in a gap, since subscribers keep the
// highest that they have seen. No task gains one every millisecond.
func (t *Task) skipRevisions(gap Gap) {
	t.Revision += int(max(gap.To.Sub(gap.From), time.Second).Milliseconds())
	t.WaitList = List{}
	t.changed = true
}

func (t *Task) presumeSend(gap Gap, kind Kind, lookupRequest string, g Guarantees) {
	t.skipRevisions(gap)
	send := t.nextSend(g, gap.From, gap.To)
	send.Response.Class = Unknown
	if t.Parked() {
		send.ParkedAs = ParkedAs{t.Status, t.Reason}
	}
	t.addSend(t.Sends, send)
	if kind != "" {
		t.Kind, t.LookupRequest = kind, lookupRequest
	}
	t.Note(wire.Evidence{At: gap.To, Step: "write", Outcome: "presumed", Send: send.N, Detail: "a send is presumed, since the record of that time is lost"})

	// Neither dead_letter nor awaiting_approval is true beside a send in doubt, and a decision to
	// discard or decline would say that nothing was changed.
	t.Status, t.Reason, t.Summary = wire.Submitted, "", ""
}

// ParkAgain rules out the presumed send of a restored task, which then waits for a person as it did in the backup.
func (t *Task) ParkAgain(now time.Time) error {
	was := t.LastSend().ParkedAs
	t.Note(wire.Evidence{At: now, Step: "restore", Outcome: "proved_absent"})
	t.ruleOutSends()
	return t.Park(was.Status, was.Reason, "The task was restored from a backup, and has not been written since. It still waits for a person.", now)
}
