package kv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/groupcommit"
	"github.com/writeproof/writeproof/internal/task"
)

// callPrefix starts the keys in the task bucket that name the latest of identical calls: "c.<scope>.<identity>".
const callPrefix = "c."

// ErrNoRoom means that the store is full, and that nothing was stored.
var ErrNoRoom = errors.New("the store is full")

func callKey(name task.CallName) string { return callPrefix + joinKey(name.Scope, name.Identity) }

// LoadCall reads the record of identical calls. One that is not stored names no task. One that is unreadable
// names none either, and comes with an error that says so.
func (s *Store) LoadCall(ctx context.Context, name task.CallName) (task.CallRecord, error) {
	m, err := s.Tasks.last(ctx, callKey(name))
	if m == nil || isTombstone(m) {
		return task.CallRecord{}, s.Tasks.failed("read", err)
	}
	return callOf(m)
}

func callOf(m *Message) (task.CallRecord, error) {
	var record task.CallRecord
	err := task.Unmarshal(m.Data, m.Sequence, &record, &record.Format)
	if err != nil {
		record = task.CallRecord{}
	}
	record.KVRevision = m.Sequence
	if record.BeganSeq == 0 {
		record.BeganSeq = m.Sequence
	}
	return record, err
}

// SaveCall stores a record if it is still the one that was loaded. A new write's is refused while the store
// is full, as its intent would be.
func (s *Store) SaveCall(ctx context.Context, name task.CallName, record *task.CallRecord) error {
	isNewWrite := record.BeganSeq == 0
	if isNewWrite && s.valueRoom.storeIsFull() {
		return ErrNoRoom
	}
	record.Format = task.Format
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	err = s.saveValue(ctx, callKey(name), nil, data, &record.KVRevision)
	if err == nil && isNewWrite {
		record.BeganSeq = record.KVRevision
	}
	return err
}

// CallsSavedAfter yields the records of the other calls in a scope that were last saved after a sequence.
// One that cannot be read counts as begun when it was saved.
func (s *Store) CallsSavedAfter(ctx context.Context, name task.CallName, seq uint64) iter.Seq2[task.CallRecord, error] {
	return func(yield func(task.CallRecord, error) bool) {
		for {
			m, err := s.Tasks.next(ctx, callPrefix+joinKey(name.Scope, "*"), seq+1)
			if err != nil {
				yield(task.CallRecord{}, s.Tasks.failed("read", err))
			}
			if m == nil {
				return
			}
			seq = m.Sequence
			if s.Tasks.key(m.Subject) == callKey(name) {
				continue
			}
			record, _ := callOf(m)
			if !yield(record, nil) {
				return
			}
		}
	}
}

// StoreIntent stores the intent of a call, and returns its sequence. After any error but ErrNoRoom it may be stored.
func (s *Store) StoreIntent(ctx context.Context, agent, target string, intent []byte) (uint64, error) {
	seq, err := s.Intents.write(ctx, &nats.Msg{Subject: s.Intents.subject(joinKey(agent, target)), Header: nats.Header{}, Data: intent})
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	if refused && !errors.Is(err, groupcommit.ErrBatchFailed) && s.valueRoom.storeIsFull() {
		return 0, fmt.Errorf("%w (%s)", ErrNoRoom, refusal.Description)
	}
	return seq, s.Intents.failed("write to", err)
}

// CallerSubject is where one process answers for the callers that wait in it.
func (s *Store) CallerSubject(process string) string {
	return s.ns.Name("writeproof.workers.callers.") + process
}
