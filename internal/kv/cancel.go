package kv

import (
	"context"
	"errors"
	"net/url"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/internal/task"
)

var (
	errStoreFull = errors.New("the store is full, so a key that has no task cannot be cancelled now")
	// ErrTooManyCancelled is for the agents that were given to RefuseCancelling.
	ErrTooManyCancelled = errors.New("you have cancelled too many keys that had no task: no more can be until the retention has removed some")
)

// CancelKey stores the cancellation of a key that has no task. It fails with task.ErrConflict if the
// key has one by now, or is cancelled already.
func (s *Store) CancelKey(ctx context.Context, recordKey string, c task.CancelledKey) error {
	data, err := c.Encode()
	if err != nil {
		return err
	}
	// The bucket has no limit of its own, so cancellations must stop when intents do.
	intents, err := s.Intents.fresh(ctx)
	if err != nil {
		return err
	}
	if intents.CachedInfo().Config.Metadata[roomKey] == "0" {
		return errStoreFull
	}
	header := nats.Header{cancelledHeader: {"true"}}
	by := url.QueryEscape(c.By)
	s.uncharged.mark(header, by, data) // a refusal counts too, so that the store is weighed again in time
	if !s.uncharged.mayCancel(by) {
		return ErrTooManyCancelled
	}
	_, err = s.Tasks.compareAndSet(ctx, taskPrefix+recordKey, header, data, 0)
	return err
}
