package simulation

import (
	"slices"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// The checks believe the target's own record of what it applied, never the worker's word.

func (w *world) taskOf(truth *write) *task.Task {
	return w.nats.tasks[task.Owner{Agent: "writer"}.RecordKey(truth.key)]
}

func (w *world) truthOf(fingerprint, key string) *write {
	if truth := w.writes[fingerprint+key]; truth != nil {
		return truth
	}
	return &write{}
}

// checkSend runs as a request leaves a worker.
func (o *operation) checkSend(r *request) {
	t, first, s := o.taskOf(o.truth), o.truth.keyed, o.scenario
	switch {
	case t == nil || len(t.Sends) == 0:
		o.fail("P1: %s is sent with no claim stored", o.truth.key)
	case o.truthOf(t.Fingerprint, o.truth.key) != o.truth:
		o.fail("P5: %s is sent with other content than its task's", o.truth.key)
	case o.truth.applied > 0 && !s.conditional && (first == nil || r.deadline > first.arrived+s.honoredFor):
		o.fail("P1: %s is sent again, and the target may have forgotten its token when it arrives", o.truth.key)
	case o.listed && !o.overruled:
		o.fail("%s is sent although the lookup has a match", o.truth.key)
	case s.kind == task.Create && s.lookup && s.lookupFirst && o.target.seeded && o.address == "right" && !o.overruled:
		o.fail("%s is sent although its resource has long been there", o.truth.key)
	case !o.in.ExpiresAt.IsZero() && o.clock().After(o.in.ExpiresAt):
		o.fail("%s is sent after it expired", o.truth.key)
	case s.approval:
		o.checkApproved(t)
	}
}

// checkApply runs just before the target applies a write.
func (w *world) checkApply(truth *write) {
	s, t := w.scenario, w.taskOf(truth)
	if truth.applied > 0 {
		w.fail("P1: %s is applied twice", truth.key)
	}
	if t == nil {
		return
	}
	if changedNothing(t.Status) {
		w.fail("P3: %s is applied after it was called %s", truth.key, t.Status)
	}
	// Without settles_in, a send that a person has given up on may land at any time.
	if !s.locks || !s.settles && (w.abandoned || s.kind != task.Create) {
		return
	}
	for _, r := range w.target.resources {
		for _, earlier := range r.states {
			switch {
			case earlier.by == nil || earlier.by == truth:
			case s.kind == task.Create && s.lookup && s.lookupFirst && !w.overruled:
				w.fail("%s and %s both create the locked resource", earlier.by.key, truth.key)
			case s.recovery == restore && saidNotWritten(t): // the later update may be known only to the lost system
			case s.replaces && w.taskOf(earlier.by).IntentSeq > t.IntentSeq:
				w.fail("%s overwrites the later update %s", truth.key, earlier.by.key)
			}
		}
	}
}

func changedNothing(s wire.Status) bool {
	return s == wire.Rejected || s == wire.Conflict || s == wire.DeadLetter
}

// checkRecord runs as a record is stored.
func (w *world) checkRecord(old, t *task.Task) {
	last := t.Evidence[len(t.Evidence)-1]
	if w.trace != nil {
		w.log("%s r%d %s %s, after %s %s; sends %+v", t.Intent.Key, t.Revision, t.Status, t.Reason, last.Step, last.Outcome, len(t.Sends))
	}
	w.overruled = w.overruled || len(t.ExcludedIDs) > 0
	if t.WaitingFor != "" {
		w.reached["waiter"]++
	}
	if old != nil {
		switch {
		case t.Revision == old.Revision && t.Parked() && t.Line != old.Line: // a dead letter gets its place in a line
		case t.Revision <= old.Revision:
			w.fail("%s changes without a new revision", t.Intent.Key)
		case t.Fingerprint != old.Fingerprint || t.ID != old.ID:
			w.fail("P5: the content of %s changes", t.Intent.Key)
		case old.Status.Final() && (t.Status != old.Status || t.Reason != old.Reason):
			w.fail("P4: %s goes from %s to %s", t.Intent.Key, old.Status, t.Status)
		case !old.Status.Active() && last.Step == "write":
			w.reached["late answer"]++
		case old.Status == wire.NeedsReview && t.Status == wire.NeedsReview:
			w.fail("%s gets a new revision although nothing has changed", t.Intent.Key)
		case old.Status == wire.NeedsReview && t.Status == wire.Confirmed:
			w.reached["recheck"]++
		}
	}
	if truth := w.truthOf(t.Fingerprint, t.Intent.Key); changedNothing(t.Status) && truth.applied > 0 {
		w.fail("P3: %s is called %s (%s), and was applied", t.Intent.Key, t.Status, t.Reason)
	}
	if old != nil && old.Status.Active() && t.Reason == wire.OutcomeUnknown {
		w.checkTimeline(t)
		for _, send := range t.Sends {
			if send.Unaccounted() && !w.isPresumed(send) && epoch.Add(w.now).Before(send.Deadline) {
				w.fail("%s goes to review while its send may still leave", t.Intent.Key)
			}
		}
	}
}

// checkTimeline runs as a task goes to review. Whoever decides must be able to see every send.
func (w *world) checkTimeline(t *task.Task) {
	const longEvidence = 48 // which drops entries from its middle
	evidence := t.Verdict().Evidence
	for n := 1; n <= t.LastSend().N && len(evidence) < longEvidence; n++ {
		if !slices.ContainsFunc(evidence, func(e wire.Evidence) bool { return e.Send == n }) {
			w.fail("%s goes to review, and its evidence lacks send %d", t.Intent.Key, n)
		}
	}
}

// checkProof runs as a record is stored that may newly ask for approval, or hold a send to be lost.
func (h *holder) checkProof(old, t *task.Task) {
	truth := h.truthOf(t.Fingerprint, t.Intent.Key)
	h.noteApprovals(old, t)
	if old != nil && t.AbsenceProofs() > old.AbsenceProofs() && truth.applied+truth.pending > 0 && h.lookedAt < truth.showsBy {
		h.fail("P1: %s is ruled out by a look from before it had to show", t.Intent.Key)
	}
}

// checkVerdict runs as a verdict is stored.
func (w *world) checkVerdict(v wire.Verdict) {
	w.reached[string(v.Reason)]++
	truth := w.truthOf(v.Fingerprint, v.Key)
	if w.list != nil {
		w.checkClaim(v, truth)
	}
	if v.Reason == wire.Recovered && len(v.Unchecked) > 0 {
		w.reached["unchecked members"]++
	}
	switch {
	case v.Content == wire.Match && !w.hasHeld(truth):
		w.fail("P2: %s is said to match, and the target has not held its content since it was asked for", v.Key)
	case v.Status == wire.Confirmed && (v.Resource.ID == foreignID || v.Resource.ID == unknownID):
		w.fail("%s is confirmed as resource %s", v.Key, v.Resource.ID)
	case v.Reason == wire.VersionChanged && w.target.current() != nil && w.target.current().version == 1:
		w.fail("%s is told that the version has changed, and it has not", v.Key)
	case v.Status == wire.Confirmed && v.Reason != wire.Reviewed && v.Content != wire.Match && (w.scenario.read || w.scenario.lookup):
		w.fail("P2: %s is confirmed with content %s", v.Key, v.Content)
	case v.Status == wire.Confirmed && v.Reason != wire.Reviewed && truth.applied == 0 && !truth.accepted:
		w.checkUnapplied(v, truth)
	}
}

// checkUnapplied runs for a write that is confirmed although the target has neither accepted nor
// applied it. That is right only if a read has shown all of its content.
func (w *world) checkUnapplied(v wire.Verdict, truth *write) {
	switch {
	case v.Content != wire.Match:
		w.fail("P6: %s is confirmed unread, and the target never accepted it", v.Key)
	case len(v.Unchecked) > 0 && (v.Sends == 0 || !w.othersWrote(truth)):
		w.fail("P6: %s is confirmed, and its unchecked members were never written", v.Key)
	}
}

// othersWrote reports whether another write has given the compared fields the same values. After a send,
// no read can tell that from this write's own change.
func (w *world) othersWrote(truth *write) bool {
	return slices.ContainsFunc(w.target.resources[0].states, func(s state) bool { return s.by != nil && s.content == truth.content })
}

// hasHeld reports whether the target has shown what a write asks for at any time since just before it was asked for.
func (w *world) hasHeld(truth *write) bool {
	if w.scenario.kind == task.Delete {
		return w.target.current() == nil
	}
	for _, r := range w.target.resources {
		for i, s := range r.states {
			current := i == len(r.states)-1 || r.states[i+1].readAt >= truth.askedAt-readWait-margin
			if current && !s.deleted && s.content == truth.content {
				return true
			}
		}
	}
	return false
}

// checkEnd runs when nothing more can happen.
func (w *world) checkEnd() {
	w.checkRefusals()
	if w.calls != nil {
		w.checkCalls()
	}
	finals := map[string]int{}
	for _, v := range w.nats.verdicts {
		if v.Final && !v.Repeat {
			finals[v.Task]++
			w.checkFinal(v)
		}
	}
	for _, t := range w.nats.tasks {
		if !t.Status.Final() || finals[t.ID] != 1 {
			w.fail("P4: %s ends as %s with %d final verdicts", t.Intent.Key, t.Status, finals[t.ID])
		}
	}
	for _, m := range w.nats.messages {
		if !m.Decision {
			w.checkAnswered(m)
		}
	}
}

func (w *world) checkFinal(v wire.Verdict) {
	if w.calls != nil && w.nats.tasks[task.RecordKeyFor(v)].ID != v.Task {
		return // the target's record is that of the new try under its key
	}
	if v.Reason == wire.InvalidIntent {
		// Two holders on either side of a change of policy may each reject it, for another reason.
		if t := w.nats.tasks[task.Owner{Agent: v.Agent}.RecordKey(v.Key)]; t != nil && t.IntentSeq == v.IntentSeq && t.Reason != wire.NotAllowed {
			w.fail("P3: intent %d is called invalid, and makes a task", v.IntentSeq)
		}
		return
	}
	proofs := 0
	for _, e := range v.Evidence {
		if e.Step == "resend" {
			w.reached[e.Outcome]++
		}
		if e.Step == "resend" && e.Outcome == "proved_absent" {
			proofs++
		}
	}
	if proofs > w.scenario.maxResends {
		w.fail("P1: %s is sent again %d times on a look alone", v.Key, proofs)
	}
	created := w.scenario.kind == task.Create && w.truthOf(v.Fingerprint, v.Key).applied > 0
	// Absent before and there after is all that the contract asks of true, and only the lock rules out other writers.
	alone := len(w.nats.tasks) == 1 || w.scenario.locks && w.scenario.settles
	if v.Created != nil && *v.Created != created && (created || alone) {
		w.fail("%s says created=%t, and the target says %t", v.Key, *v.Created, created)
	}
}

func (w *world) checkAnswered(m *message) {
	i := slices.IndexFunc(w.nats.verdicts, func(v wire.Verdict) bool { return v.IntentSeq == m.Seq })
	if i < 0 {
		w.fail("P4: intent %d has no verdict", m.Seq)
		return
	}
	v, t := w.nats.verdicts[i], w.nats.tasks[task.Owner{Agent: "writer"}.RecordKey(m.key)]
	if v.Reason == wire.InvalidIntent || w.calls != nil {
		return
	}
	first := w.nats.messages[slices.IndexFunc(w.nats.messages, func(o *message) bool { return o.Seq == t.IntentSeq })]
	if reused := first.content != m.content; reused != (v.Reason == wire.KeyReused) || v.Repeat != (first != m) {
		w.fail("P5: intent %d (other content: %t) is answered with %s %s, repeat=%t", m.Seq, reused, v.Status, v.Reason, v.Repeat)
	}
}
