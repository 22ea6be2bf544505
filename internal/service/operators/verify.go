package operators

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
)

// Outcome is what has become of a confirmed write.
type Outcome string

// The outcomes. They go by the compared fields alone. For a delete, absence is Unchanged.
const (
	Unchanged Outcome = "unchanged"
	Changed   Outcome = "changed"
	Gone      Outcome = "gone"
	Unknown   Outcome = "unknown"
)

// Lost reports whether the target no longer holds what the task wrote.
func (o Outcome) Lost() bool { return o == Changed || o == Gone }

// Verification is the result of reading a confirmed task's resource again.
type Verification struct {
	Task      string  `json:"task"`
	Agent     string  `json:"agent"`
	Key       string  `json:"key"`
	Target    string  `json:"target"`
	Operation string  `json:"operation"`
	Outcome   Outcome `json:"outcome"`
	// Detail is a sentence for people.
	Detail string `json:"detail"`
	// Resource is as it was read now, or else as the verdict has it.
	Resource    wire.Resource `json:"resource,omitzero"`
	ConfirmedAt time.Time     `json:"confirmed_at"`
	CheckedAt   time.Time     `json:"checked_at"`
	// Later is the latest other task that has since written the same resource. It is looked for only
	// if the outcome is Changed or Gone.
	Later *LaterWrite `json:"later,omitempty"`
}

// ErrNotConfirmed means that a task cannot be verified because it is not confirmed.
var ErrNotConfirmed = errors.New("only a confirmed task can be verified")

// maxVerifyReads is how often a verification reads a target that answers with a wait.
const maxVerifyReads = 3

func verifyCall(target string) string { return "verify." + target }

// Verify has a worker read a confirmed task's resource again. It never writes to the target, and
// changes no verdict. A read that fails gives the outcome Unknown, and is not an error.
func (s *Service) Verify(ctx context.Context, ref service.Ref) (Verification, error) {
	found, err := s.verifyOne(ctx, ref)
	if err != nil || !found.Outcome.Lost() {
		return found, err
	}
	lost := []Verification{found}
	s.explain(ctx, lost)
	return lost[0], nil
}

// verifyOne is Verify without the search for later writes.
func (s *Service) verifyOne(ctx context.Context, ref service.Ref) (Verification, error) {
	item, err := s.Get(ctx, ref)
	if v := item.Verdict; err != nil {
		return Verification{}, err
	} else if v.Status != wire.Confirmed {
		return Verification{}, fmt.Errorf("%w, and task %s is %s", ErrNotConfirmed, v.Task, v.Status)
	}
	found, err := service.Call[Verification](ctx, s.store, verifyCall(item.Verdict.Target), item.Verdict.Task)
	if errors.Is(err, fleet.ErrNoAnswerer) {
		return verification(item.Verdict, Unknown, "No running worker can read this target: none has its profile, or none is new enough."), nil
	} else if err != nil && ctx.Err() == nil {
		return verification(item.Verdict, Unknown, "The worker gave no answer: %v.", err), nil
	}
	return found, err
}

func verification(v wire.Verdict, outcome Outcome, format string, args ...any) Verification {
	return Verification{
		Task: v.Task, Agent: v.Agent, Key: v.Key, Target: v.Target, Operation: v.Operation,
		Outcome: outcome, Detail: fmt.Sprintf(format, args...), Resource: v.Resource, ConfirmedAt: v.At, CheckedAt: time.Now().UTC(),
	}
}

// runVerify verifies a task with this worker's own profile.
func (s *Service) runVerify(ctx context.Context, id string) (Verification, error) {
	item, reread, err := s.prepareReread(ctx, id)
	if item.Record == nil {
		return Verification{}, err
	}
	var found Verification
	if v := item.Verdict; err != nil {
		found = verification(v, Unknown, "It cannot be read: %v.", err)
	} else if reread.Kind != task.Delete && v.Digest.Found == "" {
		found = verification(v, Unknown, "Its content was never compared, so there is nothing to check it against.")
	} else if seen, err := s.readAgain(ctx, v.Target, reread); err != nil {
		found = verification(v, Unknown, "It was not read: %v.", err)
	} else {
		found = judge(item.Record, reread, seen)
		found.CheckedAt = found.CheckedAt.Add(-seen.Age) // a cached response is about the time when it was made
	}
	s.worker.Verified(found.Target, string(found.Outcome))
	return found, nil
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
func (s *Service) readAgain(ctx context.Context, name string, reread *target.Reread) (strategies.Observation, error) {
	deadline, _ := ctx.Deadline()
	for reads := 0; ; {
		release, err := s.worker.AcquireRead(ctx, name)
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
			s.worker.HoldReads(ctx, name, cmp.Or(failure.RetryAfter, time.Second))
		}
		if reads++; failure.Class != task.Throttled || reads == maxVerifyReads {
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
