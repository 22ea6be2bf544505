package kv

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/internal/task"
)

// When a message fails its checksum, NATS answers a read with "not found", but still counts the message
// in a compare-and-set. A writer would then create, conflict, read nothing and try again for ever. So a
// conflict with a value that cannot be read is noted, and reads of that key give an empty value, which
// every caller takes for a damaged one.

// noteUnreadable is called after a write has conflicted with a value that a read did not find.
func (st *Stream) noteUnreadable(key string, conflict error) {
	var seq uint64
	if refusal, ok := errors.AsType[*jetstream.APIError](conflict); ok {
		if _, err := fmt.Sscanf(refusal.Description, "wrong last sequence: %d", &seq); err == nil && seq != 0 {
			st.unreadable.Store(key, seq)
		}
	}
}

// standIn is called after a read has found nothing. It returns an empty message if the key has been
// noted and the server still lists it. The value may also just have been removed.
func (st *Stream) standIn(ctx context.Context, key string) (*Message, error) {
	seq, noted := st.unreadable.Load(key)
	if !noted {
		return nil, nil
	}
	info, err := st.listSubjects(ctx, key)
	if err != nil {
		return nil, err
	}
	m, err := orNil(st.GetLastMsgForSubject(ctx, st.subject(key)))
	if err == nil && m == nil && len(info.State.Subjects) > 0 {
		return &Message{Subject: st.subject(key), Sequence: seq.(uint64)}, nil
	}
	st.unreadable.Delete(key)
	return m, err
}

// LoadChecked is Load for a record that should exist. It asks the server whether one that it cannot find is
// still listed, and so is damaged and not missing. NATS can neither remove nor lastingly replace such a record.
func (s *Store) LoadChecked(ctx context.Context, recordKey string) (*task.Task, error) {
	m, err := s.Tasks.lastChecked(ctx, taskPrefix+recordKey)
	return taskOf(recordKey, m, err)
}

// lastChecked is last for a key whose lack of a value is acted on without a write, which would have shown the damage.
func (st *Stream) lastChecked(ctx context.Context, key string) (*Message, error) {
	st.unreadable.LoadOrStore(key, uint64(0)) // the first conflict gives the sequence
	m, err := st.last(ctx, key)
	if m == nil || !m.Time.IsZero() {
		st.unreadable.Delete(key)
	}
	return m, err
}
