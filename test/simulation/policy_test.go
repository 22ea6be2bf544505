package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// policyModel is what the history's one agent may do.
type policyModel struct {
	// From forbiddenAt on, unless that is zero, the agent may not use the operation.
	forbiddenAt time.Duration
	// quota is how many tasks the agent may have, or zero for any number. It does not refill.
	quota   int
	charged []string
}

func (w *world) setUpPolicy() {
	switch w.IntN(16) {
	case 0:
		w.scenario.policy.forbiddenAt = 1 + w.upTo(500*ms)
	case 1, 2:
		w.scenario.policy.quota = pick(w, 1, 2)
	}
}

func (w *world) forbidden() bool {
	return w.scenario.policy.forbiddenAt != 0 && w.now >= w.scenario.policy.forbiddenAt
}

func (h *holder) Allows(_, _, _ string) bool { return !h.forbidden() }

func (h *holder) Quota(string) string {
	if h.scenario.policy.quota == 0 {
		return ""
	}
	return "some/d"
}

func (h *holder) Charge(_ context.Context, t *task.Task) (granted bool, err error) {
	p := &h.scenario.policy
	err = h.call(func() {
		if !slices.Contains(p.charged, t.Intent.Key) && len(p.charged) < p.quota {
			p.charged = append(p.charged, t.Intent.Key)
		}
		granted = slices.Contains(p.charged, t.Intent.Key)
	})
	return granted, err
}

// checkPolicy runs as a request leaves a worker.
func (o *operation) checkPolicy() {
	p := o.scenario.policy
	switch {
	case p.quota > 0 && !slices.Contains(p.charged, o.truth.key):
		o.fail("%s is sent, and was not charged to the quota", o.truth.key)
	case p.forbiddenAt != 0 && o.handedAt >= p.forbiddenAt:
		o.fail("%s is sent by a run that began after it was forbidden", o.truth.key)
	}
}

// checkPolicyRefusal runs for each task when nothing more can happen.
func (w *world) checkPolicyRefusal(t *task.Task) {
	switch p := w.scenario.policy; {
	case t.Reason == wire.NotAllowed && p.forbiddenAt == 0:
		w.fail("%s is not allowed, and nothing forbids it", t.Intent.Key)
	case t.Reason == wire.QuotaExceeded && (len(p.charged) < p.quota || slices.Contains(p.charged, t.Intent.Key)):
		w.fail("%s is over a quota that had room for it", t.Intent.Key)
	}
}
