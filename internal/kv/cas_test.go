package kv

import (
	"context"
	"errors"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/groupcommit"
)

func TestClaimThatAFailedBatchLeftCountsOnlyOnceItIsStoredAgain(t *testing.T) {
	f := newTestStore(t)
	full := &jetstream.APIError{Code: 503, ErrorCode: 10023}
	for key, refusal := range map[string]error{"room": nil, "full": full} {
		writes := 0
		f.Tasks.group.Single = func(ctx context.Context, m *nats.Msg) (uint64, error) {
			writes++
			if writes == 1 { // the batch keeps the message, which then conflicts with itself
				_, err := f.Tasks.publish(ctx, m)
				f.Must(err)
				_, err = f.Tasks.publish(ctx, m)
				return 0, errors.Join(groupcommit.ErrBatchFailed, err)
			}
			if refusal != nil {
				return 0, refusal
			}
			return f.Tasks.publish(ctx, m)
		}
		if _, err := f.Tasks.compareAndSet(t.Context(), key, nil, []byte("claim"), 0); !errors.Is(err, refusal) || writes != 2 {
			t.Errorf("%s: got %v after %d writes", key, err, writes)
		}
	}
}
