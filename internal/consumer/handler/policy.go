package handler

import (
	"context"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

// Policy says what agents may do. Every intent passes through the handler, so it holds however an intent came.
type Policy interface {
	Allows(agent, target, operation string) bool
	// Quota is the agent's quota as it is written in the configuration, or empty if it has none.
	Quota(agent string) string
	// Charge takes a new task from its agent's quota, as of when its intent was stored, and reports
	// whether there was room. Charging the same task again costs nothing.
	Charge(ctx context.Context, t *task.Task) (bool, error)
}

// rules gathers what the worker's settings say about an agent's use of an operation.
func (h *Handler) rules(agent, target, operation string) strategies.Rules {
	rules := strategies.Rules{Ordered: h.Order.applies(operation), StaleFor: h.StaleFor, Lease: h.Lease, Retention: h.Retention}
	if h.Policy != nil {
		rules.NotAllowed = !h.Policy.Allows(agent, target, operation)
		rules.Quota = h.Policy.Quota(agent)
	}
	return rules
}
