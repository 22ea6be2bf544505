package kv

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/writeproof/writeproof/internal/task"
)

// Vanished returns the ids of the tasks that a wait list, a timer or a decision names, and whose key has no
// record. Such a task had no verdict yet, so nothing is left to rebuild it from.
//
// One that has a stored decision was woken, and may have been sent. Its decision is removed, and its key gets
// a record that cannot be read, so that a repeat of its intent goes to a person.
func (r *Restoration) Vanished(ctx context.Context) (ids []string, err error) {
	seen := map[string]bool{}
	for _, stream := range []*Stream{r.Decisions, r.waiters, r.timers} {
		err := stream.eachStored(ctx, func(m *Message) error {
			var named struct {
				Task   string      `json:"task"`
				Action task.Action `json:"action"`
			}
			_ = json.Unmarshal(m.Data, &named) // an unreadable message names no task
			key, ok := task.RecordKeyOf(named.Task)
			if !ok || seen[key] || named.Action == task.TimerFired {
				return nil
			}
			_, err := r.LoadChecked(ctx, key)
			if _, cancelled := errors.AsType[*task.CancelledKey](err); cancelled || task.Unreadable(err) {
				return nil
			} else if !errors.Is(err, task.ErrMissing) {
				return err
			}
			ids = append(ids, named.Task)
			seen[key] = true
			if stream != r.Decisions {
				return nil
			}
			if err := r.MarkLost(ctx, key); err != nil {
				return err
			}
			return stream.remove(ctx, m.Sequence)
		})
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}
