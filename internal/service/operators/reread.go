package operators

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
)

// This file is the worker's side of a verification: reading the resource again, and judging it.

// maxVerifyReads is how often a verification reads a target that answers with a wait.
const maxVerifyReads = 3

// runVerify verifies a task with this worker's own profile.
func (s *Service) runVerify(ctx context.Context, request verifyRequest) (Verification, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(request.Within, service.CallTimeout))
	defer cancel()
	item, reread, err := s.prepareReread(ctx, request.Task)
	if item.Record == nil {
		return Verification{}, err
	}
	var found Verification
	if err != nil {
		found = verification(item.Verdict, Unknown, "It cannot be read: %v.", err)
	} else {
		found = s.readAndJudge(ctx, item, reread)
	}
	s.worker.Verified(found.Target, string(found.Outcome))
	return found, nil
}

// Comparable reports whether a confirmed task has left anything that a later read can be compared with.
func Comparable(kind task.Kind, v wire.Verdict) bool {
	return kind == task.Delete || v.Digest.Found != ""
}

func (s *Service) readAndJudge(ctx context.Context, item service.Item, reread *target.Reread) Verification {
	v := item.Verdict
	if !Comparable(reread.Kind, v) {
		return verification(v, Unknown, "It was confirmed without a comparison, so there is nothing to check it against.")
	}
	seen, err := s.readAgain(ctx, v.Target, v.User, reread)
	if err != nil && ctx.Err() != nil {
		return verification(v, Unknown, "It was not read: the target did not answer in time.")
	} else if err != nil {
		return verification(v, Unknown, "It was not read: %v.", err)
	}
	found := judge(item.Record, reread, seen)
	found.CheckedAt = found.CheckedAt.Add(-seen.Age) // a cached response is about the time when it was made
	return found
}

// prepareReread returns an item with no task if there is no confirmed task with that id.
func (s *Service) prepareReread(ctx context.Context, id string) (service.Item, *target.Reread, error) {
	item, err := s.Get(ctx, service.Ref{Task: id})
	if err != nil || item.Verdict.Status != wire.Confirmed {
		return service.Item{}, nil, cmp.Or(err, ErrNotConfirmed)
	}
	reread, err := s.rereadOf(item)
	return item, reread, err
}

func (s *Service) rereadOf(item service.Item) (*target.Reread, error) {
	client := s.worker.Target(item.Verdict.Target)
	if client == nil {
		return nil, ErrNoProfile
	}
	return client.Reread(item.Record, item.IntentKept())
}

// readAgain reads under the target's flow control. It waits for the rate, and for a wait that the
// target names, but fails at once if the target is paused or its breaker is open.
func (s *Service) readAgain(ctx context.Context, name, user string, reread *target.Reread) (strategies.Observation, error) {
	deadline, _ := ctx.Deadline()
	for reads := 0; ; {
		release, err := s.worker.AcquireRead(ctx, name, user)
		if held, ok := errors.AsType[*flow.HeldError](err); ok && held.Throttled && held.RetryAt.Before(deadline) {
			if clock.Sleep(ctx, max(time.Until(held.RetryAt), 100*time.Millisecond)) == nil {
				continue
			}
		}
		if err != nil {
			return strategies.Observation{}, err
		}
		seen := reread.Run(ctx)
		release()
		failure := seen.Failure
		if failure == nil {
			return seen, nil
		}
		if failure.Class == task.Throttled {
			s.worker.HoldReads(ctx, name, user, cmp.Or(failure.RetryAfter, time.Second))
		}
		reads++
		if failure.Class != task.Throttled || reads == maxVerifyReads {
			return seen, errors.New(cmp.Or(failure.Detail, string(failure.Class)))
		}
	}
}

// judge says what an observation shows about a confirmed task.
func judge(t *task.Task, reread *target.Reread, seen strategies.Observation) Verification {
	v, there := t.Verdict(), len(seen.Items) > 0
	var digest string
	if there {
		v.Resource, digest = seen.Items[0].Resource, seen.Items[0].Comparison.Digest.Found
	}
	deleted := reread.Kind == task.Delete
	switch {
	case seen.HasAge && seen.Age > time.Since(v.At):
		return verification(v, Unknown, "A cache answered with a copy from before the task was confirmed.")
	case !deleted && there && digest == v.Digest.Found:
		return verification(v, Unchanged, "The compared fields are as they were when the task was confirmed.")
	case !deleted && there && digest == v.Digest.Sent:
		return verification(v, Unchanged, "The compared fields are now as they were sent.")
	case !reread.SameProfile(t):
		return verification(v, Unknown, "The profile has changed since the task was confirmed, so what it reads now cannot be compared.")
	case deleted && there:
		return verification(v, Changed, "The deleted resource is there again.")
	case deleted:
		return verification(v, Unchanged, "The deleted resource is still absent.")
	case there:
		return verification(v, Changed, "The compared fields (%s) are no longer all as they were.", strings.Join(v.Compared, ", "))
	case reread.ByLookup:
		return verification(v, Unknown, "The lookup no longer finds it, and there is no read to tell whether it was edited or deleted.")
	}
	return verification(v, Gone, "The target no longer has the resource.")
}
