package operators

import (
	"context"
	"slices"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// failureSample is how many of a target's oldest intents, and of its oldest decisions, Failing looks at.
const failureSample = 8

// Failing returns those among a target's oldest unfinished tasks whose latest request failed. It shows
// an outage that has met too few tasks to open the breaker.
func (s *Service) Failing(ctx context.Context, target string) (failing []wire.Verdict, err error) {
	for _, queue := range []*kv.WorkQueue{s.store.IntentQueue(), s.store.DecisionQueue()} {
		from := uint64(0)
		for range failureSample {
			m, err := queue.Next(ctx, target, from)
			if err != nil {
				return nil, err
			} else if m == nil {
				break
			}
			from = m.Seq + 1
			item, err := s.tasks.Load(ctx, recordKeyOf(m))
			if err != nil {
				continue // a sample can do without it
			}
			v := item.Verdict
			_, failed := LastFailure(v)
			listed := slices.ContainsFunc(failing, func(f wire.Verdict) bool { return f.Task == v.Task })
			if failed && !listed {
				failing = append(failing, v)
			}
		}
	}
	return failing, nil
}

// recordKeyOf returns where the task of a stored intent or decision is.
func recordKeyOf(m *kv.Work) string {
	if m.Agent != "" {
		in, _ := intent.Parse(m.Data) // an invalid intent has no task, so its key finds none
		return task.Owner{Agent: m.Agent, User: in.User}.RecordKey(in.Key)
	}
	d, _ := personsDecision(m.Data)
	if key, ok := task.RecordKeyOf(d.Task); ok {
		return key
	}
	return task.Owner{}.RecordKey("")
}

// LastFailure returns an active task's latest evidence, and reports whether that is a failed request.
func LastFailure(v wire.Verdict) (e wire.Evidence, failed bool) {
	if !v.Status.Active() || len(v.Evidence) == 0 {
		return e, false
	}
	e = v.Evidence[len(v.Evidence)-1]
	switch e.Step {
	case "write":
		return e, slices.Contains([]task.Class{task.Unsent, task.Unknown, task.Throttled, task.Unauthorized}, task.Class(e.Outcome))
	case "lookup", "read":
		return e, e.Outcome == "failed"
	}
	return e, false
}
