package operators

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
)

// Limits on how many messages one call reads.
const (
	// MaxHistory is the limit of History.
	MaxHistory = 30_000
	maxGrouped = 100_000
	maxBehind  = 500
)

// Counts returns the lengths of the two queues, without reading them.
func (s *Service) Counts(ctx context.Context) (kv.QueueLengths, error) {
	return s.store.QueueLengths(ctx)
}

// History calls count for each verdict stored since a time, except repeats. If there are more than
// MaxHistory it takes the latest, and returns the time of the first of those; otherwise zero.
func (s *Service) History(ctx context.Context, since time.Time, count func(target string, status wire.Status, at time.Time)) (cutAt time.Time, err error) {
	return s.store.VerdictHistory(ctx, since, MaxHistory, count)
}

// Groups counts the dead letters by target and reason, the group with the oldest letter first.
// If there are too many to count, it takes the oldest and reports that it was cut short.
func (s *Service) Groups(ctx context.Context) (groups []kv.DeadLetterGroup, cutShort bool, err error) {
	return s.store.DeadLetterGroups(ctx, maxGrouped)
}
