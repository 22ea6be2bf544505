package maintenance

import (
	"context"
	"errors"
	"time"

	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/maintenance/retention"
	"github.com/writeproof/writeproof/internal/task"
)

// errNotSurveyed ends a pass at a value that is newer than the janitor's survey of the unfinished work.
var errNotSurveyed = errors.New("the value cannot be judged yet")

// survey keeps the result of reading all unfinished work, which takes long when there is a backlog.
type survey[T any] struct {
	result T
	// asOf is a time before the reading began. Before renewAt, another would take over a fifth of the janitor's time.
	asOf, renewAt time.Time
}

// since returns a result that is from after a time, or fails with errNotSurveyed. It also reads again, if
// that is due, when the result that it has would keep a value.
func (s *survey[T]) since(ctx context.Context, earliest time.Time, keeps func(T) bool, read func(context.Context) (T, error)) (T, error) {
	began := time.Now()
	wanted := s.asOf.Before(earliest) || keeps(s.result)
	if wanted && !began.Before(s.renewAt) {
		result, err := read(ctx)
		if err != nil {
			return s.result, err
		}
		*s = survey[T]{result: result, asOf: began, renewAt: began.Add(5 * time.Since(began))}
	}
	if s.asOf.Before(earliest) {
		return s.result, errNotSurveyed
	}
	return s.result, nil
}

func (j *janitor) surveyQueuedKeys(ctx context.Context) (retention.QueuedKeys, error) {
	keys := retention.QueuedKeys{}
	err := j.store.EachIntent(ctx, func(m task.Message, _ bool) { keys.AddIntent(m) })
	return keys, err
}

// The next two surveys read the intents first, since a task begins to wait before its intent is acknowledged.

func (j *janitor) surveyLockUsers(ctx context.Context) (*retention.LockUsers, error) {
	users := retention.NewLockUsers()
	intents := j.store.IntentQueue()
	targets, err := intents.Targets(ctx)
	if err != nil {
		return nil, err
	}
	for _, target := range targets {
		first, err := intents.Next(ctx, target, 0)
		if err != nil {
			return nil, err
		}
		if first != nil {
			users.AddIntent(target, first.Seq)
		}
	}
	return users, j.eachWaitingTask(ctx, users.AddTask, users.AddUnreadable)
}

func (j *janitor) surveyDuplicateUsers(ctx context.Context) (retention.DuplicateUsers, error) {
	users := retention.DuplicateUsers{}
	err := j.store.EachIntent(ctx, func(m task.Message, valid bool) {
		if valid {
			users.AddIntent(m)
		}
	})
	if err != nil {
		return nil, err
	}
	return users, j.eachWaitingTask(ctx, users.AddTask, func(string) {}) // a damaged task goes to a person
}

// eachWaitingTask finds every unfinished task without a stored intent, through the message or the entry that it
// waits by. It may find a task twice, or one that has finished.
func (j *janitor) eachWaitingTask(ctx context.Context, take func(*task.Task), takeUnreadable func(id string)) error {
	// A task enters its next place before it leaves the last, and all moves start or end with a decision.
	places := []kv.Place{kv.InDecisions, kv.InTimers, kv.InWaitLists, kv.InReviews, kv.InDeadLetters, kv.InDecisions}
	return j.store.EachMention(ctx, places, func(m kv.Mention) error {
		recordKey, _ := task.RecordKeyOf(m.Task)
		t, err := j.store.LoadChecked(ctx, recordKey)
		switch {
		case errors.Is(err, task.ErrMissing):
		case task.Unreadable(err):
			takeUnreadable(m.Task)
		case err != nil:
			return err
		default:
			take(t)
		}
		return nil
	})
}
