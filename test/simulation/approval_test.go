package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// screen is what a person had before them: the address of the request, and the content of the resource.
type screen struct{ address, content string }

// approvalModel is the truth about what people have approved, and about the edits that others make meanwhile.
type approvalModel struct {
	// screens holds what each decision's person saw, by the decision's id.
	screens  map[string]screen
	edits    int
	editedAt time.Duration
}

const noResource = "no resource"

func (w *world) currentContent() string {
	if current := w.target.current(); current != nil {
		return current.content
	}
	return noResource
}

// addressNow is where the profile has the target.
func (w *world) addressNow() string {
	if s := w.scenario; s.movesAt <= w.now && w.now < s.movesBack {
		return "wrong"
	}
	return "right"
}

// editAtRandom has somebody else edit the resource a few times.
func (w *world) editAtRandom() {
	for range pick(w, 0, 1, 1, 2, 3) {
		w.after(w.upTo(pick(w, 200*ms, 900*ms)), w.edit)
	}
}

// edit may also undo an earlier one. It leaves the resource alone once a write is on its way, since the
// guarantees assume that.
func (w *world) edit() {
	current := w.target.current()
	for _, truth := range w.writes {
		if truth.applied+truth.pending > 0 {
			return
		}
	}
	if current == nil {
		return
	}
	next := state{content: pick(w, "old", "edited", "edited again"), version: current.version + 1, readAt: w.now, listedAt: w.now}
	w.target.resources[0].states = append(w.target.resources[0].states, next)
	w.approvals.edits++
	w.approvals.editedAt = w.now
	w.log("somebody edits the resource to %q", next.content)
}

// snapshot is that of a resource with this content. A delete compares no field.
func (w *world) snapshot(content string) task.Snapshot {
	if content == noResource {
		return task.AbsentSnapshot()
	}
	parts := task.Snapshot{task.ComparedPart: "none", "content": content}
	if w.scenario.kind == task.Update {
		parts[task.ComparedPart] = content
	}
	if w.scenario.volatile {
		parts["clock"] = fmt.Sprint(w.now.Truncate(time.Second))
	}
	return parts
}

// lookBeforeApproving has a person open the task's page, or approve unseen what the task began to wait with.
func (w *world) lookBeforeApproving(d *task.Decision, truth *write) {
	if truth == nil {
		return
	}
	seen := truth.asked
	if w.chance(0.5) {
		seen = screen{w.addressNow(), noResource}
		if seen.address == "right" {
			seen.content = w.currentContent()
		}
		d.Shown.Request = seen.address
		if w.scenario.kind != task.Create && w.scenario.read {
			d.Shown.Resource = w.snapshot(seen.content)
		}
	}
	if w.approvals.screens == nil {
		w.approvals.screens = map[string]screen{}
	}
	w.approvals.screens[d.ID] = seen
}

// noteApprovals runs as a record is stored that may newly ask for approval, or have one.
func (h *holder) noteApprovals(old, t *task.Task) {
	truth := h.truthOf(t.Fingerprint, t.Intent.Key)
	if t.Status == wire.AwaitingApproval && (old == nil || old.Status != t.Status) {
		truth.asked = screen{h.address, h.currentContent()}
		if h.lookedAt != -1 {
			truth.asked.content = h.lastRead
		}
		h.checkAskedAgain(t, truth)
	}
	if old != nil && len(t.Approvers) > len(old.Approvers) {
		if truth.approved == nil {
			truth.approved = map[string]screen{}
		}
		truth.approved[t.Approvers[len(t.Approvers)-1]] = h.approvals.screens[t.Decisions[len(t.Decisions)-1]]
	}
}

// checkAskedAgain catches a task that asks again for no cause, as it then would for ever.
func (h *holder) checkAskedAgain(t *task.Task, truth *write) {
	if !strings.Contains(t.Summary, "the resource has changed") {
		return
	}
	h.reached["edit during an approval"]++
	if s := h.scenario; s.alone && h.approvals.edits == 0 && truth.applied == 0 && s.movesBack == 0 {
		h.fail("%s needs approval again, and nobody has changed its resource", truth.key)
	}
}

// checkApproved runs as a request leaves a worker. Enough people must have seen that request, and the
// resource as it is.
func (o *operation) checkApproved(t *task.Task) {
	s, a := o.scenario, o.approvals
	// No worker can know of an edit after its read, and it takes two edits around one pause for a clock.
	unknowable := o.lookedAt != -1 && o.lookedAt <= a.editedAt || a.edits > 1 && slices.Contains(t.Volatile, "content")
	coversResource := s.edits && o.truth.applied == 0 && o.address == "right" && !unknowable
	covering := 0
	for _, seen := range o.truth.approved {
		if seen.address == o.address && (!coversResource || seen.content == o.currentContent()) {
			covering++
		}
	}
	if covering < s.approvals {
		o.fail("%s is sent to the %s address and a resource with %q, and people have approved %v", o.truth.key, o.address, o.currentContent(), o.truth.approved)
	}
	if len(t.Volatile) > 0 {
		o.reached["volatile resource"]++
	}
}
