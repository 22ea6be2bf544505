package backup

import (
	"cmp"
	"context"
	"slices"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

// orderedTask is an unfinished task of an ordered operation.
type orderedTask struct {
	entries []task.Waiter
	// position is zero if the task headed its line, and otherwise the sequence of its intent.
	position uint64
}

func (r *resumer) noteOrdered(t *task.Task, plan strategies.Plan) {
	if client := r.targets[t.Target]; !t.InLine() && (client == nil || !client.IsOrdered(t.Intent.Operation)) {
		return
	}
	ordered := orderedTask{entries: t.OrderEntries(plan.ResourceKey)}
	if !t.InLine() || t.AwaitsTurn() {
		ordered.position = t.IntentSeq
	}
	r.ordered = append(r.ordered, ordered)
}

// rebuildLines puts the resumed tasks back in their lines, which a backup does not hold. Workers take
// those tasks up in any order, so this must be done before one starts.
func (r *resumer) rebuildLines(ctx context.Context) error {
	if err := r.store.Flush(ctx); err != nil {
		return err
	}
	slices.SortStableFunc(r.ordered, func(a, b orderedTask) int { return cmp.Compare(a.position, b.position) })
	for _, ordered := range r.ordered {
		for _, entry := range ordered.entries {
			if err := r.store.AddWaiter(ctx, entry); err != nil {
				return err
			}
		}
	}
	return nil
}
