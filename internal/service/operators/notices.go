package operators

import (
	"context"
	"errors"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// This file finds the tasks that people are to be told of.

// NextWaiting returns the first task after a sequence of the review queue that still waits, and
// its own sequence. If there is none, it returns nil and the sequence up to which it has looked.
func (s *Service) NextWaiting(ctx context.Context, after uint64) (*wire.Verdict, uint64, error) {
	for {
		entry, seq, err := s.store.NextQueued(ctx, kv.FromReviews, after)
		if err != nil || entry == nil {
			return nil, seq, err
		}
		item, waits, err := s.checkEntry(ctx, *entry)
		if err != nil {
			return nil, after, err
		}
		after = seq
		if waits && !item.Verdict.Status.Active() {
			return &item.Verdict, after, nil
		}
	}
}

// NextBlockingDeadLetter returns the first dead letter after a sequence that has blocked other tasks and is still a
// dead letter, and its own sequence. If there is none, it returns nil and the sequence up to which it has looked.
func (s *Service) NextBlockingDeadLetter(ctx context.Context, after uint64) (*wire.Verdict, uint64, error) {
	for {
		entry, seq, err := s.store.NextWaiter(ctx, task.AllBlockingDeadLetters(), after)
		if entry == nil {
			return nil, seq, err
		}
		item, err := s.Get(ctx, service.Ref{Task: entry.Task})
		if err != nil && !errors.Is(err, service.ErrNoTask) && !task.Unreadable(err) {
			return nil, after, err
		}
		after = seq
		if err == nil && item.Verdict.Status == wire.DeadLetter && !entry.ObsoleteFor(item.Record) {
			return &item.Verdict, after, nil
		}
	}
}
