package kv

import (
	"context"
	"encoding/json"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/limit"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// This file is about intents that are stored and may have no task yet, as they are known by their keys.

// cancelledSubject is where the workers are told of a cancelled key. Nothing on it is stored.
const cancelledSubject = "writeproof.workers.cancelled"

// QueuedIntent is a stored intent that can be parsed, and has not been answered as invalid.
type QueuedIntent struct {
	*Work
	Intent *intent.Intent
}

// Message is the intent as the task package knows it.
func (q *QueuedIntent) Message() task.Message {
	return task.Message{Agent: q.Agent, Target: q.Target, Seq: q.Seq, StoredAt: q.StoredAt, Intent: q.Intent}
}

// QueuedBefore reports whether an owner's key is that of a QueuedIntent which is stored before a sequence.
// The target may be "*".
func (s *Store) QueuedBefore(ctx context.Context, owner task.Owner, target, key string, before uint64) (bool, error) {
	found, err := s.findQueued(ctx, keyQuery{owner: owner, target: target, key: key, before: before})
	return found != nil, err
}

// QueuedIntent returns one of an owner's intents with a key, or nil. Unless the fingerprint is empty, the intent
// must have that too. The first call for an agent may have to read its whole backlog. If the context ends
// first, the next call goes on from there.
func (s *Store) QueuedIntent(ctx context.Context, owner task.Owner, key, fingerprint string) (*QueuedIntent, error) {
	if !wire.ValidName(owner.Agent) {
		return nil, nil
	}
	last, err := s.Intents.last(ctx, joinKey(owner.Agent, "*"))
	if last == nil {
		return nil, s.Intents.failed("read", err)
	}
	return s.findQueued(ctx, keyQuery{owner: owner, target: "*", key: key, fingerprint: fingerprint, before: last.Sequence + 1})
}

type keyQuery struct {
	owner                    task.Owner
	target, key, fingerprint string
	before                   uint64
}

func (s *Store) findQueued(ctx context.Context, q keyQuery) (*QueuedIntent, error) {
	index := s.keyIndexes.get(s, joinKey(q.owner.Agent, q.target))
	for seq, err := range index.candidates(ctx, hashKey(q.owner.User, q.key), q.before) {
		if err != nil {
			return nil, err
		}
		found, err := s.queuedAt(ctx, seq, q)
		if found != nil || err != nil {
			return found, err
		}
	}
	return nil, nil
}

// queuedAt returns the intent with a sequence if it is still stored, and is one that the query asks for.
func (s *Store) queuedAt(ctx context.Context, seq uint64, q keyQuery) (*QueuedIntent, error) {
	w, err := s.IntentQueue().At(ctx, seq)
	if w == nil || w.Agent != q.owner.Agent || !wire.ValidName(w.Target) {
		return nil, err
	}
	if err := limit.Reserve(ctx, w.Data); err != nil {
		return nil, err
	}
	in, fault := intent.Parse(w.Data)
	matches := fault == nil && in.Key == q.key && in.User == q.owner.User
	if !matches || q.fingerprint != "" && in.Fingerprint(w.Target) != q.fingerprint {
		return nil, nil
	}
	answer, err := s.Latest(ctx, w.Agent, w.Target, task.MessageID(w.Agent, seq, w.StoredAt))
	if answer != nil || err != nil {
		return nil, err
	}
	return &QueuedIntent{w, in}, nil
}

type cancelNotice struct {
	Owner task.Owner `json:"owner"`
	Key   string     `json:"key"`
}

// AnnounceCancelled tells one running worker that a key without a task has been cancelled. Nothing but speed
// depends on its arrival.
func (s *Store) AnnounceCancelled(owner task.Owner, key string) {
	if data, err := json.Marshal(cancelNotice{owner, key}); err == nil {
		_ = s.Conn.Publish(s.ns.Name(cancelledSubject), data)
	}
}

// OnCancelled calls receive with this worker's share of those keys, one after another, until stop is called.
func (s *Store) OnCancelled(receive func(owner task.Owner, key string)) (stop func(), err error) {
	sub, err := s.Conn.QueueSubscribe(s.ns.Name(cancelledSubject), "writeproof", func(m *nats.Msg) {
		var notice cancelNotice
		if json.Unmarshal(m.Data, &notice) == nil {
			receive(notice.Owner, notice.Key)
		}
	})
	return func() { _ = sub.Unsubscribe() }, err
}
