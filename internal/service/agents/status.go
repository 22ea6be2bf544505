package agents

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// Wait returns a task's verdict after waiting, for as long as ctx lasts, until the task is final or needs
// a person. It does not wait for a task that visible rejects, and reports that task as missing.
func (s *Service) Wait(ctx context.Context, ref service.Ref, visible func(agent string) bool) (wire.Verdict, error) {
	v, err := s.getVisible(ctx, ref, visible)
	if err != nil || !v.Status.Active() || ctx.Err() != nil {
		return v, err
	}
	s.tasks.WaitUntil(ctx, task.OwnerOf(v), v.Key, service.PollInterval, func() bool {
		v, err = s.getVisible(ctx, ref, visible)
		if err != nil {
			return service.AffectsOneTask(err) // an outage may end before the wait does
		}
		return !v.Status.Active()
	})
	return v, err
}

// getVisible makes its read even if the context has ended, since that is when a wait asks for the last time.
func (s *Service) getVisible(ctx context.Context, ref service.Ref, visible func(agent string) bool) (wire.Verdict, error) {
	if !s.store.Conn.IsConnected() {
		return wire.Verdict{}, nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), service.ReadTimeout)
	defer cancel()
	item, err := s.tasks.Find(ctx, ref)
	if err == nil && !visible(item.Verdict.Agent) {
		return wire.Verdict{}, service.ErrNoTask
	}
	return item.Verdict, err
}

// StatusQuery is an agent's question about one of its keys.
type StatusQuery struct {
	Agent, User, Key string
	// Message is set if the agent gave the whole intent. The answer can then be key_reused, or
	// invalid_intent if the key has no task.
	Message *task.Message
	// SkipQueued leaves a key without a task unfound, although its intent may be stored.
	SkipQueued bool
}

func (q StatusQuery) owner() task.Owner { return task.Owner{Agent: q.Agent, User: q.User} }

// Status answers an agent. It waits, for as long as ctx lasts, while the task is missing, pending
// or submitted. Unlike Wait, it reports a damaged record as an error.
func (s *Service) Status(ctx context.Context, q StatusQuery) (v wire.Verdict, err error) {
	read := s.statusReader(q)
	s.tasks.WaitUntil(ctx, q.owner(), q.Key, service.PollInterval, func() bool {
		v, err = read(context.WithoutCancel(ctx))
		return err == nil && !v.Status.Active() || task.Unreadable(err)
	})
	if errors.Is(err, service.ErrNoTask) && !q.SkipQueued {
		return s.queuedStatus(context.WithoutCancel(ctx), q)
	}
	return v, err
}

// queuedStatus looks for the intent of a key that has no task. That can mean reading the agent's backlog, so it
// comes last, and a wait that ends with a verdict does without it.
func (s *Service) queuedStatus(ctx context.Context, q StatusQuery) (wire.Verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, service.SearchTimeout)
	defer cancel()
	var fingerprint string
	if m := q.Message; m != nil {
		fingerprint = m.Intent.Fingerprint(m.Target)
	}
	item, err := s.tasks.FindQueued(ctx, service.Ref{Agent: q.Agent, User: q.User, Key: q.Key}, fingerprint)
	if err == nil && fingerprint != "" && fingerprint != item.Verdict.Fingerprint {
		return q.Message.KeyReused(fingerprint, item.Record, q.Message.StoredAt), nil
	}
	return item.Verdict, err
}

// statusReader checks a query's intent, and returns a function that reads the current answer.
func (s *Service) statusReader(q StatusQuery) func(context.Context) (wire.Verdict, error) {
	var fingerprint, invalid string
	if m := q.Message; m != nil {
		fingerprint = m.Intent.Fingerprint(m.Target)
		invalid = s.worker.Validate(m.Agent, m.Target, m.Intent, fingerprint)
	}
	return func(ctx context.Context) (wire.Verdict, error) {
		item, err := s.tasks.Load(ctx, q.owner().RecordKey(q.Key))
		switch {
		case errors.Is(err, task.ErrMissing) && invalid != "":
			return q.Message.Invalid(invalid, q.Message.StoredAt), nil
		case errors.Is(err, task.ErrMissing):
			return wire.Verdict{}, service.ErrNoTask
		case err != nil:
			return wire.Verdict{}, err
		case fingerprint != "" && fingerprint != item.Verdict.Fingerprint:
			return q.Message.KeyReused(fingerprint, item.Record, q.Message.StoredAt), nil
		}
		return item.Verdict, nil
	}
}

// Follow delivers the verdicts that match a filter as they are stored. The context bounds only the start.
func (s *Service) Follow(ctx context.Context, f kv.FeedFilter) (*kv.Feed, error) {
	if !s.store.Conn.IsConnected() {
		return nil, ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, service.ReadTimeout)
	defer cancel()
	return s.store.FollowVerdicts(ctx, f)
}
