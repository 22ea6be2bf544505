package consumer

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/loop"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// servedTimeout is how long a worker has to say that it serves a target.
const servedTimeout = 250 * time.Millisecond

// orphanScanner gives verdicts to messages for targets that no running worker has a profile for.
// Agents can name any target, so it must not create a consumer for each.
type orphanScanner struct {
	*Consumer
	// cursors holds, by queue and target, where the next pass goes on.
	cursors map[[2]string]uint64
	// unservedSince holds, by target, since when no worker has said that it serves it.
	unservedSince map[string]time.Time
}

// loop makes the next pass at once for as long as there is something to remove.
func (s *orphanScanner) loop() loop.Loop {
	removed := false
	return loop.Loop{
		Failure: "cannot look for intents to unknown targets",
		Pass: func(ctx context.Context) (err error) {
			removed, err = s.pass(ctx)
			return err
		},
		Pause: func() time.Duration {
			if removed {
				return 0
			}
			return scanEvery
		},
	}
}

// pass scans a batch of each orphaned target's messages, and reports whether it removed any.
func (s *orphanScanner) pass(ctx context.Context) (bool, error) {
	// Both maps are built anew, so they forget the targets that have no messages left.
	cursors, unservedSince := map[[2]string]uint64{}, map[string]time.Time{}
	defer func() { s.cursors, s.unservedSince = cursors, unservedSince }()
	var removed atomic.Bool
	intents, decisions := s.sources(s.fallback)
	for _, src := range []source{decisions, intents} {
		targets, err := src.Targets(ctx)
		if err != nil {
			return removed.Load(), err
		}
		for _, target := range targets {
			if !s.orphaned(ctx, target, unservedSince) {
				continue
			}
			key := [2]string{src.Name(), target}
			next, more, err := scan(ctx, src, target, s.cursors[key], func(w *kv.Work) error {
				if src.Name() == intents.Name() && s.awaitsWorker(w) {
					return nil
				}
				result, err := s.deliverInPlace(src, deliveryOf(w))
				removed.CompareAndSwap(false, result.Disposition == handler.Ack && err == nil)
				return err
			})
			if err != nil {
				return removed.Load(), err
			} else if more {
				cursors[key] = next
			}
		}
	}
	return removed.Load(), nil
}

// awaitsWorker reports whether an intent is kept for a worker that has its target. A call is not, since it cannot outlive its caller.
func (s *orphanScanner) awaitsWorker(w *kv.Work) bool {
	return s.Absence > 0 && time.Since(w.StoredAt) < s.Absence && !intent.IsCall(w.Data)
}

// orphaned reports whether a target's messages are this scanner's to answer. A target that has been
// served before gets one lease of grace, in which its worker can restart.
func (s *orphanScanner) orphaned(ctx context.Context, target string, unservedSince map[string]time.Time) bool {
	s.mu.Lock()
	ours := s.targets[target] != nil
	s.mu.Unlock()
	if ours || !wire.ValidName(target) {
		return !ours
	}
	ask, cancel := context.WithTimeout(ctx, servedTimeout)
	defer cancel()
	if fleet.Served(ask, s.store, target) {
		return false
	}
	since, known := s.unservedSince[target]
	if !known {
		since = time.Now()
	}
	unservedSince[target] = since
	servedBefore, err := s.store.IntentQueue().HasConsumer(ctx, target)
	return err == nil && (!servedBefore || time.Since(since) > s.fallback.Lease)
}
