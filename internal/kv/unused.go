package kv

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// RemoveUnusedConsumers removes the consumers that were made before a time and have no message, unless their
// target is in use. That loses nothing: a worker makes a consumer whenever it finds none.
func (s *Store) RemoveUnusedConsumers(ctx context.Context, madeBefore time.Time, inUse func(target string) bool) error {
	for _, stream := range []*Stream{s.Intents, s.Decisions} {
		var unused []string
		consumers := stream.ListConsumers(ctx)
		for c := range consumers.Info() {
			_, target := address(c.Config.FilterSubject)
			if c.Created.Before(madeBefore) && c.NumPending == 0 && c.NumAckPending == 0 && !inUse(target) {
				unused = append(unused, c.Name)
			}
		}
		if err := consumers.Err(); err != nil {
			return fmt.Errorf("list the consumers of stream %s: %w", stream.name, err)
		}
		for _, name := range unused {
			err := stream.DeleteConsumer(ctx, name)
			if err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
				return stream.failed("remove a consumer of", err)
			}
		}
	}
	return nil
}
