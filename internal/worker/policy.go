package worker

import (
	"context"

	"github.com/writeproof/writeproof/internal/quota"
	"github.com/writeproof/writeproof/internal/task"
)

// policy is the handler's view of "agents" in the configuration in force.
type policy struct {
	*Worker
	charger *quota.Charger
}

func (p policy) Allows(agent, target, operation string) bool {
	return p.Config().Agents.Allows(agent, target, operation)
}

func (p policy) Quota(agent string) string { return p.Config().Agents.For(agent).Quota.Text }

func (p policy) Charge(ctx context.Context, t *task.Task) (bool, error) {
	allowed := p.Config().Agents.For(t.Agent).Quota
	if allowed.Count == 0 { // a reload has just removed it
		return true, nil
	}
	return p.charger.Charge(ctx, t.Agent, t.Target, t.RecordKey(), t.IntentStoredAt(), allowed)
}
