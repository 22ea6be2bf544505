package kv

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	// unchargedHeader names the agent on an uncharged value.
	unchargedHeader = "Writeproof-Uncharged"
	// cancelledHeader tells a cancelled key from a refused task.
	cancelledHeader = "Writeproof-Cancelled"

	// messageOverhead is about what NATS stores for a message beside its body.
	messageOverhead = 300
	// savedByPacking is about how much larger a refused task's verdict is than its record, which is compressed.
	savedByPacking = 400
)

// uncharged is what a worker knows of the uncharged values.
type uncharged struct {
	// added counts the bytes that this worker has stored or refused.
	added atomic.Int64
	// noCancelling holds the agents that have too many cancelled keys.
	noCancelling atomic.Pointer[map[string]bool]
}

// mark puts the header on a value that is about to be stored.
func (u *uncharged) mark(header nats.Header, agent string, data []byte) {
	header.Set(unchargedHeader, agent)
	u.added.Add(int64(len(data) + messageOverhead))
}

func (u *uncharged) mayCancel(agent string) bool {
	refused := u.noCancelling.Load()
	return refused == nil || !(*refused)[agent]
}

// refusedAtOnce reports whether a task that has never been stored has been ended by its agent's policy. Its
// record replaces no other, so it can be deleted without the janitor.
func refusedAtOnce(t *task.Task) bool {
	return t.KVRevision == 0 && t.Status.Final() && (t.Reason == wire.NotAllowed || t.Reason == wire.QuotaExceeded)
}

// Uncharged is a value that an agent has made the store hold without a token of its quota, and without any
// permission: the answer to an invalid intent or a repeat, a task that its policy refuses, or the cancellation
// of a key that has no task. A header on each names its agent.
type Uncharged struct {
	Cancellation bool
	// Bytes counts a refused task's verdict too.
	Bytes    int64
	StoredAt time.Time

	stream *Stream
	seq    uint64
}

// UnchargedBytes is how many bytes of uncharged values this process has stored or refused.
func (s *Store) UnchargedBytes() int64 { return s.uncharged.added.Load() }

// RefuseCancelling says which agents CancelKey refuses from now on. The map must not be changed afterwards.
func (s *Store) RefuseCancelling(agents map[string]bool) { s.uncharged.noCancelling.Store(&agents) }

// EachUncharged calls take for each uncharged value. It reads the headers of all verdicts and records.
func (s *Store) EachUncharged(ctx context.Context, take func(agent string, v Uncharged)) error {
	for _, stream := range []*Stream{s.Verdicts, s.Tasks} {
		state, err := stream.State(ctx)
		if err != nil {
			return err
		}
		for m, err := range stream.read(ctx, "", Range{HeadersOnly: true}) {
			if err != nil {
				return err
			}
			if m.Sequence > state.LastSeq {
				break
			}
			if agent := m.Header.Get(unchargedHeader); agent != "" {
				take(agent, unchargedOf(stream, m))
			}
		}
	}
	return nil
}

func unchargedOf(stream *Stream, m *Message) Uncharged {
	size, _ := strconv.ParseInt(m.Header.Get(nats.MsgSize), 10, 64) // the server sets it
	v := Uncharged{
		Cancellation: m.Header.Get(cancelledHeader) != "", Bytes: size + messageOverhead, StoredAt: m.Time,
		stream: stream, seq: m.Sequence,
	}
	if stream.isTaskBucket() && !v.Cancellation {
		v.Bytes = 2*v.Bytes + savedByPacking
	}
	return v
}

// RemoveUncharged removes an answer or a refused task before its retention has ended.
func (s *Store) RemoveUncharged(ctx context.Context, v Uncharged) error {
	if v.stream == s.Tasks {
		return s.removeRefused(ctx, v.seq)
	}
	return s.Verdicts.failed("remove from", s.Verdicts.remove(ctx, v.seq))
}

// removeRefused removes a refused task, unless its intent is yet to be acknowledged. The verdict goes first,
// since one without a record shows a loss.
func (s *Store) removeRefused(ctx context.Context, seq uint64) error {
	m, err := s.Tasks.at(ctx, seq)
	if m == nil {
		return s.Tasks.failed("read", err)
	}
	e, _ := s.entryOf(m)
	if e.Task == nil {
		return nil
	}
	if held, err := s.Holds(ctx, task.Driver{Seq: e.Task.IntentSeq}); err != nil || held {
		return err
	}
	if err := s.Verdicts.removeKey(ctx, verdictKey(e.Task.Verdict())); err != nil {
		return err
	}
	return s.Tasks.failed("remove from", s.Tasks.remove(ctx, seq))
}
