package service

import (
	"context"
	"errors"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// SearchTimeout is how long an agent's request may look for a queued intent. It is less than a client waits for a reply.
const SearchTimeout = 2 * time.Second

// ErrStillSearching means that the time ran out before the agent's whole backlog was read.
var ErrStillSearching = errors.New("the key has no task, and its intent has not been found yet among the agent's many queued ones: ask again")

// Find is Get, but for a key without a task it also looks for a queued intent.
func (s *Tasks) Find(ctx context.Context, ref Ref) (Item, error) {
	item, err := s.Get(ctx, ref)
	if ref.Task != "" || !errors.Is(err, ErrNoTask) {
		return item, err
	}
	return s.FindQueued(ctx, ref, "")
}

// FindQueued is for a key that has just been found to have no task. It returns the key's queued intent, which
// must have the fingerprint unless that is empty. If the key has got a task meanwhile, it returns that.
func (s *Tasks) FindQueued(ctx context.Context, ref Ref, fingerprint string) (Item, error) {
	queued, err := s.store.QueuedIntent(ctx, ref.Owner(), ref.Key, fingerprint)
	if err != nil && ctx.Err() != nil {
		return Item{}, ErrStillSearching
	}
	if err != nil {
		return Item{}, err
	}
	// The record is read after the queue, because an intent leaves the queue only once its task is stored.
	item, err := s.Get(ctx, ref)
	if queued == nil || !errors.Is(err, ErrNoTask) {
		return item, err
	}
	v, err := queuedOrCancelled(queued.Message(), err)
	return Item{Verdict: v, Intent: queued.Data}, err
}

// queuedOrCancelled is the verdict on a queued intent, given the error with which its task was found missing.
// It has no task id, since another intent with the same key may yet make the task.
func queuedOrCancelled(m task.Message, missing error) (wire.Verdict, error) {
	cancelled, isCancelled := errors.AsType[*task.CancelledKey](missing)
	if !isCancelled {
		return QueuedVerdict(m), nil
	}
	t := m.Task(m.Intent.Fingerprint(m.Target), cancelled.At)
	err := cancelled.Apply(t)
	v := t.Verdict()
	v.Task = ""
	return v, err
}
