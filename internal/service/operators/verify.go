package operators

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/service"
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
	User      string  `json:"user,omitempty"`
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

// verifyRequest asks a worker for a verification.
type verifyRequest struct {
	Task string
	// Within is how long the worker may take. With zero it has service.CallTimeout.
	Within time.Duration
}

// replyTime is what a caller keeps of its time for the worker's reply to reach it.
const replyTime = time.Second

// ErrNotConfirmed means that a task cannot be verified because it is not confirmed.
var ErrNotConfirmed = errors.New("only a confirmed task can be verified")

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
	if err != nil {
		return Verification{}, err
	}
	if v := item.Verdict; v.Status != wire.Confirmed {
		return Verification{}, fmt.Errorf("%w, and task %s is %s", ErrNotConfirmed, v.Task, v.Status)
	}
	request := verifyRequest{Task: item.Verdict.Task}
	if deadline, ok := ctx.Deadline(); ok {
		request.Within = max(time.Until(deadline)-replyTime, 0)
	}
	found, err := service.Call[Verification](ctx, s.store, verifyCall(item.Verdict.Target), request)
	if errors.Is(err, fleet.ErrNoAnswerer) {
		return verification(item.Verdict, Unknown, "No running worker can read this target: none has its profile."), nil
	} else if err != nil && ctx.Err() == nil {
		return verification(item.Verdict, Unknown, "The worker gave no answer: %v.", err), nil
	}
	return found, err
}

func verification(v wire.Verdict, outcome Outcome, format string, args ...any) Verification {
	return Verification{
		Task: v.Task, Agent: v.Agent, User: v.User, Key: v.Key, Target: v.Target, Operation: v.Operation,
		Outcome: outcome, Detail: fmt.Sprintf(format, args...), Resource: v.Resource, ConfirmedAt: v.At, CheckedAt: time.Now().UTC(),
	}
}
