package kv

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Earlier releases kept no record of what they removed, so their stores can hold tasks that came back
// after a crash (see removals.go). Such a task looks open, and has not changed for longer than the retention.
// What tells it from a task that is open is that nothing leads to it. An open task always has a stored intent
// or decision that drives it, a timer, a place in a wait list, or an entry in a queue for people, and it
// enters the next of those before it leaves the last.

// firstFormatThatStaysRemoved is that of the first release that recorded its removals.
const firstFormatThatStaysRemoved = 3

// MayHaveReturned reports whether a record that has outlived the retention could be an old revision of a
// task that has been removed.
func MayHaveReturned(t *task.Task) bool {
	return t != nil && t.Format < firstFormatThatStaysRemoved && !t.Status.Final()
}

// RemoveReturned removes the tasks that an earlier release had removed, and that have come back. It does
// nothing once a janitor has been through the store, since the janitor looks out for them too.
func (s *Store) RemoveReturned(ctx context.Context) error {
	state, err := s.removals.State(ctx)
	if err != nil || state.Msgs > 0 {
		return err
	}
	returned, err := s.Returned(ctx)
	if err != nil {
		return err
	}
	for _, t := range returned {
		if err := s.forgetReturned(ctx, t); err != nil {
			return err
		}
		if err := s.Tasks.remove(ctx, t.KVRevision); err != nil {
			return s.Tasks.failed("remove from", err)
		}
	}
	return nil
}

// Returned lists the tasks that an earlier release had removed, and that have come back.
func (s *Store) Returned(ctx context.Context) ([]*task.Task, error) {
	retention, err := s.Retention(ctx)
	if err != nil {
		return nil, err
	}
	search := returnSearch{Store: s}
	for e, err := range s.Records(ctx, Range{}) {
		if err != nil {
			return nil, err
		} else if time.Since(e.StoredAt) < retention {
			break
		}
		if err := search.consider(ctx, e.Task); err != nil {
			return nil, err
		}
	}
	return search.finish(ctx)
}

// returnSearch picks the tasks that nothing leads to. It looks in the order in which a task moves on, so it
// cannot miss one that moves meanwhile without a change to its record.
type returnSearch struct {
	*Store
	suspects []*task.Task
	// decided holds the ids of the tasks that have had a stored decision, and waiting those that have had a
	// timer or a place in a wait list.
	decided, waiting map[string]bool
}

// consider takes a record that has outlived the retention. It may be nil.
func (r *returnSearch) consider(ctx context.Context, t *task.Task) error {
	if !MayHaveReturned(t) || r.named(t) {
		return nil
	}
	if driven, err := r.Holds(ctx, t.Driver); err != nil || driven {
		return err
	}
	if queued, err := r.waitsForPerson(ctx, t); err != nil || queued {
		return err
	}
	r.suspects = append(r.suspects, t)
	return nil
}

// named reports whether a message that was read leads to the task. One that waits for a person may leave
// its timer behind when it ends, so that shows nothing.
func (r *returnSearch) named(t *task.Task) bool {
	return r.decided[t.ID] || r.waiting[t.ID] && !t.Parked()
}

// finish returns the tasks that have come back, of those that were considered since it was last called.
func (r *returnSearch) finish(ctx context.Context) (returned []*task.Task, err error) {
	suspects := r.suspects
	r.suspects = nil
	if len(suspects) == 0 {
		return nil, nil
	}
	if err := r.readNames(ctx); err != nil {
		return nil, err
	}
	for _, t := range slices.DeleteFunc(suspects, r.named) {
		unchanged, err := r.Tasks.at(ctx, t.KVRevision)
		if err != nil {
			return nil, r.Tasks.failed("read", err)
		} else if unchanged != nil {
			returned = append(returned, t)
		}
	}
	return returned, nil
}

// waitsForPerson reports whether a task has an entry in a queue for people. One from an earlier wait does
// not count, since it may have come back too.
func (s *Store) waitsForPerson(ctx context.Context, t *task.Task) (bool, error) {
	queue := s.Reviews
	if t.Status == wire.DeadLetter {
		queue = s.DeadLetters
	}
	m, err := queue.last(ctx, joinKey(t.Agent, t.Target, t.ID))
	return m != nil && t.Parked() && revisionOf(m) >= t.QueueRevision(), queue.failed("read", err)
}

var idAtStart = regexp.MustCompile(`^[0-9a-f]+-[0-9]+`)

// readNames reads the decisions twice, because all moves between these streams start or end with one.
func (r *returnSearch) readNames(ctx context.Context) error {
	r.decided, r.waiting = map[string]bool{}, map[string]bool{}
	for _, stream := range []*Stream{r.Decisions, r.timers, r.waiters, r.Decisions} {
		err := stream.eachStored(ctx, func(m *Message) error {
			var named struct {
				Task   string      `json:"task"`
				Action task.Action `json:"action"`
			}
			_ = json.Unmarshal(m.Data, &named) // an unreadable timer or entry still has the id at the end of its subject
			id := cmp.Or(named.Task, idAtStart.FindString(m.Subject[strings.LastIndexByte(m.Subject, '.')+1:]))
			if stream == r.Decisions && named.Action != task.TimerFired {
				r.decided[id] = true
			} else {
				r.waiting[id] = true
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// forgetReturned removes the entries that have come back with a task. The caller removes its record.
func (s *Store) forgetReturned(ctx context.Context, t *task.Task) error {
	s.log.Warn().Str("task", t.ID).Str("status", string(t.Status)).
		Msg("removing an old revision of a task that had ended and passed its retention: NATS brought it back after a crash")
	return s.Dequeue(ctx, wire.Verdict{Agent: t.Agent, Target: t.Target, Task: t.ID, Revision: t.QueueRevision()})
}
