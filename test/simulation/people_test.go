package simulation

import (
	"fmt"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// cancel asks to cancel a key's task as it is now. The request races whatever a worker is doing.
func (w *world) cancel(key string) {
	if t := w.nats.tasks[task.Owner{Agent: "writer"}.RecordKey(key)]; t != nil {
		d := task.Decision{Format: task.Format, ID: fmt.Sprint(w.Uint64()), Task: t.ID, Target: t.Target, Revision: t.Revision, Action: task.Cancel, By: "writer"}
		w.storeDecision(d)
	}
}

// review is what people do about a verdict. They take their time, and several may look at once.
// What they say of a write is true when they look, but they may name the wrong resource.
func (w *world) review(v wire.Verdict) {
	for i := range pick(w, 1, 1, 1, 2) {
		w.reached["racing decision"] += i
		w.after(w.upTo(200*ms), func() { w.decide(v.Task) })
	}
}

func (w *world) decide(id string) {
	t := w.nats.tasks[id[:32]]
	if t == nil || t.Status.Active() || t.Status.Final() {
		return
	}
	truth := w.writes[t.Fingerprint+t.Intent.Key]
	d := task.Decision{Format: task.Format, ID: fmt.Sprint(w.Uint64()), Task: id, Target: t.Target, Revision: t.Revision, By: pick(w, "first", "second", "third")}
	weary := t.Wakes >= 3
	switch {
	case t.Status == wire.AwaitingApproval && !t.Intent.ExpiresAt.IsZero() && w.scenario.recheck:
		return // nobody comes, so it must expire by itself
	case t.Status == wire.AwaitingApproval:
		d.Action = pick(w, task.Approve, task.Approve, task.Approve, task.Decline)
		w.lookBeforeApproving(&d, truth)
	case t.Status == wire.DeadLetter:
		if d.Action = task.Replay; weary || w.chance(0.15) {
			d.Action = task.Discard
		}
	case weary || w.chance(0.1):
		d.Action, w.abandoned = task.Abandon, true
	case (w.scenario.read || w.scenario.lookup || w.scenario.kind != task.Create) && (w.list == nil || w.list.hasIDs) && w.chance(0.1):
		d.Action, d.ResourceID = task.Written, pick(w, foreignID, unknownID)
		w.reached["wrong id"]++
	case truth == nil || w.chance(0.15):
		d.Action = task.Recheck
	case truth.applied > 0:
		d.Action = task.Written
	case truth.pending > 0:
		d.Action = task.Recheck
	default:
		d.Action = task.NotWritten
	}
	if t.Refuses(d) != nil && t.LateResponse {
		d.ResourceID = ""
		d.Action = task.Wake
	}
	w.after(w.upTo(pick(w, 5*ms, 5*ms, 900*ms)), func() {
		w.storeDecision(d)
		// A person whose decision was refused finds the task still in the queue.
		w.after(4*time.Second, func() {
			if _, queued := w.nats.queued[id]; queued && w.broken == "" {
				w.decide(id)
			}
		})
	})
}
