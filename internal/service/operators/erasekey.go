package operators

import (
	"context"
	"errors"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// This file is the worker's side of an erasure: all that is done about one key.
//
// It can be cut off after any step. A later search finds a key by its record or by its verdicts, so what only the
// record leads to goes before the record, and the verdicts go last.

const eraseCall = "erase"

type keyErasure struct {
	kv.Footprint
	task.Erasure
}

type keyErased struct {
	// Done is false if the key must be looked at again.
	Done bool
	// Cancelled is true if a queued intent was cancelled, and Erased if a record was erased.
	Cancelled, Erased bool
}

func (s *Service) eraseKey(ctx context.Context, request keyErasure) (keyErased, error) {
	result, err := s.tryErasingKey(ctx, request)
	if errors.Is(err, task.ErrConflict) {
		return result, nil
	}
	return result, err
}

func (s *Service) tryErasingKey(ctx context.Context, request keyErasure) (keyErased, error) {
	t, err := s.store.Load(ctx, request.RecordKey)
	cancelled, _ := errors.AsType[*task.CancelledKey](err)
	switch {
	case errors.Is(err, task.ErrMissing) && !request.HasTask:
		return s.eraseWithoutTask(ctx, request, cancelled)
	case errors.Is(err, task.ErrMissing) || task.Unreadable(err):
		return keyErased{}, nil
	case err != nil:
		return keyErased{}, err
	}
	over, err := s.isOver(ctx, t)
	if err != nil || !over {
		return keyErased{}, err
	}
	result := keyErased{Erased: !t.Erased}
	if !t.Erased {
		t, err = s.eraseRecord(ctx, t, request)
	}
	if err == nil {
		err = s.answerQueued(ctx, t, request.Intents)
	}
	if err == nil {
		err = s.store.PublishErased(ctx, t)
	}
	if err == nil {
		err = s.store.RemoveFootprint(ctx, request.Footprint)
	}
	if err != nil {
		return keyErased{}, err
	}
	result.Done = true
	return result, nil
}

// isOver reports whether a task is final, and the workers have nothing left to do for it.
func (s *Service) isOver(ctx context.Context, t *task.Task) (bool, error) {
	if t.Erased {
		return true, nil
	}
	if !t.Status.Final() || t.InFlight(time.Now()) { // a late response would be stored
		return false, nil
	}
	driven, err := s.store.Holds(ctx, t.Driver)
	if err != nil || !driven || t.Driver.Decision {
		return !driven, err
	}
	// Its intent may stay behind a backlog or a pause for long, so that is taken out once the verdict is stored.
	announced, err := s.store.Stored(ctx, t.Verdict())
	if announcement := t.Announcement(); err == nil && !announced && t.Applied(announcement.ID) {
		err = s.store.Decide(ctx, announcement)
	}
	return announced, err
}

func (s *Service) eraseRecord(ctx context.Context, t *task.Task, request keyErasure) (*task.Task, error) {
	// While its intent is stored, a worker could take that up and publish the final verdict again.
	first, _, err := s.queuedIntent(ctx, t.IntentSeq)
	if first != nil && first.RecordKey() == t.RecordKey() {
		err = s.store.IntentQueue().Remove(ctx, t.IntentSeq)
	}
	if err != nil {
		return nil, err
	}
	if err := errors.Join(s.store.RemoveResponse(ctx, t), s.store.ForgetResource(ctx, t)); err != nil {
		return nil, err
	}
	erased, err := t.Erase(request.Erasure)
	if err != nil {
		return nil, err
	}
	return erased, s.store.Save(ctx, erased)
}

// eraseWithoutTask removes what was refused. For a queued intent it makes a cancelled task, to be erased like any other.
func (s *Service) eraseWithoutTask(ctx context.Context, request keyErasure, cancelled *task.CancelledKey) (keyErased, error) {
	for _, seq := range request.Intents {
		m, fault, err := s.queuedIntent(ctx, seq)
		switch {
		case err != nil:
			return keyErased{}, err
		case m == nil:
			continue
		case m.RecordKey() == request.RecordKey:
			return s.cancelQueued(ctx, *m, cancelled, request.Erasure)
		case fault != nil && wire.ValidName(m.Agent) && wire.ValidName(m.Target):
			// Its agent may be waiting. The search finds this verdict, and it is removed in its turn.
			err = s.store.Publish(ctx, m.Invalid(fault.Error(), request.At))
		}
		if err == nil {
			err = s.store.IntentQueue().Remove(ctx, seq)
		}
		if err != nil {
			return keyErased{}, err
		}
	}
	return keyErased{Done: true}, s.store.RemoveFootprint(ctx, request.Footprint)
}

func (s *Service) cancelQueued(ctx context.Context, m task.Message, key *task.CancelledKey, e task.Erasure) (keyErased, error) {
	t, err := m.CancelQueued(key, e)
	if err == nil {
		err = s.store.Save(ctx, t)
	}
	if err != nil {
		return keyErased{}, err
	}
	return keyErased{Cancelled: true}, s.store.Decide(ctx, t.Announcement())
}

// answerQueued answers the queued intents that have an erased task's key, and takes them out of the queue.
func (s *Service) answerQueued(ctx context.Context, t *task.Task, seqs []uint64) error {
	for _, seq := range seqs {
		m, _, err := s.queuedIntent(ctx, seq)
		if err != nil {
			return err
		}
		if m == nil {
			continue
		}
		v := t.Verdict()
		v.Repeat, v.IntentSeq = true, seq
		if fingerprint := m.Intent.Fingerprint(m.Target); fingerprint != t.Fingerprint {
			v = m.KeyReused(fingerprint, t, time.Now().UTC())
		}
		if err := s.store.Publish(ctx, v); err != nil {
			return err
		}
		if err := s.store.IntentQueue().Remove(ctx, seq); err != nil {
			return err
		}
	}
	return nil
}

// queuedIntent returns nil if the intent has left its stream. The fault says why it is invalid.
func (s *Service) queuedIntent(ctx context.Context, seq uint64) (_ *task.Message, fault, err error) {
	w, err := s.store.IntentQueue().At(ctx, seq)
	if w == nil {
		return nil, nil, err
	}
	in, fault := intent.Parse(w.Data)
	return &task.Message{Agent: w.Agent, Target: w.Target, Seq: w.Seq, StoredAt: w.StoredAt, Intent: in}, fault, nil
}
