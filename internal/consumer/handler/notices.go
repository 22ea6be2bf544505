package handler

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

// NoticeStore keeps the notices by which the tasks that write to one list learn of each other.
type NoticeStore interface {
	// AddNotice may store a notice twice.
	AddNotice(ctx context.Context, n task.Notice) error
	// EachNotice calls visit for each of a list's notices since a time, until that returns false.
	EachNotice(ctx context.Context, list string, since time.Time, visit func(task.Notice) bool) error
}

// readOthers reads the notices that a query picks, and then the records of their tasks.
func (h *Handler) readOthers(ctx context.Context, query strategies.OthersQuery) (found strategies.Observation, err error) {
	err = h.Store.EachNotice(ctx, query.List, query.Since, func(n task.Notice) bool {
		if query.Picks(n) {
			found.Others = append(found.Others, strategies.Other{Notice: n})
		}
		found.Partial = len(found.Others) > strategies.MaxOthers
		return !found.Partial
	})
	if err != nil || found.Partial {
		return found, err
	}
	for i, other := range found.Others {
		recordKey, named := task.RecordKeyOf(other.Task)
		if !named {
			continue
		}
		record, err := h.loadRecord(ctx, recordKey)
		if err != nil {
			return found, err
		}
		if record.Task != nil && record.Task.ID == other.Task {
			found.Others[i].Record = record.Task
		}
	}
	return found, nil
}
