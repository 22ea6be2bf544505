package kv

import (
	"context"
	"encoding/json"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// NextIntent returns a target's first stored intent at or after a sequence, or nil. Its Intent is nil if
// it cannot be parsed.
func (s *Store) NextIntent(ctx context.Context, target string, from uint64) (*task.Message, error) {
	w, err := s.IntentQueue().Next(ctx, target, from)
	return messageOf(w), err
}

// IntentAt is NextIntent for the intent with one sequence.
func (s *Store) IntentAt(ctx context.Context, seq uint64) (*task.Message, error) {
	w, err := s.IntentQueue().At(ctx, seq)
	return messageOf(w), err
}

func messageOf(w *Work) *task.Message {
	if w == nil {
		return nil
	}
	m := &task.Message{Agent: w.Agent, Target: w.Target, Seq: w.Seq, StoredAt: w.StoredAt}
	if in, err := intent.Parse(w.Data); err == nil {
		m.Intent = in
	}
	return m
}

// UnboundDeadLetters returns the ids of a target's tasks that have become dead letters for lack of their
// target or operation, after a sequence. It also returns the sequence that it has got to.
func (s *Store) UnboundDeadLetters(ctx context.Context, target string, after uint64) (ids []string, position uint64, err error) {
	filter := joinKey("*", target, "*")
	last, err := s.DeadLetters.last(ctx, filter)
	if last == nil || last.Sequence <= after {
		return nil, after, s.DeadLetters.failed("read", err)
	}
	for m, err := range s.DeadLetters.read(ctx, filter, Range{From: after + 1, HeadersOnly: true}) {
		if err != nil {
			return nil, after, err
		}
		if v := queueEntryOf(DeadLetters, m).Verdict; v.Reason == wire.UnknownTarget || v.Reason == wire.UnknownOperation {
			ids = append(ids, v.Task)
		}
		if m.Sequence >= last.Sequence {
			break
		}
	}
	return ids, last.Sequence, nil
}

// RepeatedBefore reports whether an intent that was stored before a sequence has been answered as a repeat of a task.
func (s *Store) RepeatedBefore(ctx context.Context, t *task.Task, seq uint64) (bool, error) {
	for from := uint64(0); ; {
		m, err := s.Verdicts.next(ctx, joinKey(t.Agent, t.Target, wire.RepeatToken, t.ID), from)
		if m == nil {
			return false, s.Verdicts.failed("read", err)
		}
		var v wire.Verdict
		decodeErr := json.Unmarshal(m.Data, &v)
		if decodeErr == nil && v.IntentSeq < seq {
			return true, nil
		}
		from = m.Sequence + 1
	}
}
