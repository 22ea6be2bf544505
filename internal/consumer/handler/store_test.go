package handler

import (
	"context"
	"encoding/json"
	"iter"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// fakeStore is a Store, a Backlog and an Outbox in memory. Nothing in it happens by itself: it has no
// sweep, fires no timer, and delivers a message only when a script says so.
type fakeStore struct {
	now time.Time
	seq uint64

	messages   []*fakeMessage
	records    map[string]fakeRecord
	locks      map[string]task.Lock
	duplicates map[string]task.DuplicateList
	waiters    []task.Waiter
	timers     map[string]time.Time
	verdicts   []wire.Verdict
	// letters holds every entry that the queues for people have had, and queued the revisions of those that they still have.
	letters []wire.Verdict
	queued  map[string]int

	// damagedDuplicates makes every duplicate list unreadable, and room is the answer to ReserveRoom.
	damagedDuplicates bool
	room              strategies.Room

	// requests counts the calls that would go to NATS.
	requests int
	// before holds what happens just before the next call of a method, by its name.
	before map[string]func()
}

type fakeMessage struct {
	task.Driver
	// name is what scripts call the message: its own name for an intent, and its task's key for a decision.
	name     string
	data     []byte
	storedAt time.Time
	// due is when it may be delivered again.
	due         time.Time
	seen, acked bool
}

type fakeRecord struct {
	seq  uint64
	data []byte
}

func newFakeStore() *fakeStore {
	return &fakeStore{
		now:     time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC),
		records: map[string]fakeRecord{}, locks: map[string]task.Lock{}, duplicates: map[string]task.DuplicateList{},
		timers: map[string]time.Time{}, queued: map[string]int{}, before: map[string]func(){}, room: strategies.RoomGranted,
	}
}

// request begins each call.
func (s *fakeStore) request(method string) {
	s.requests++
	if interleaved := s.before[method]; interleaved != nil {
		delete(s.before, method)
		interleaved()
	}
}

func (s *fakeStore) nextSeq() uint64 {
	s.seq++
	return s.seq
}

func (s *fakeStore) add(name string, data []byte, decision bool) {
	s.now = s.now.Add(time.Millisecond)
	s.messages = append(s.messages, &fakeMessage{Driver: task.Driver{Decision: decision, Seq: s.nextSeq()}, name: name, data: data, storedAt: s.now})
}

func (s *fakeStore) peek(recordKey string) (*task.Task, error) {
	record, ok := s.records[recordKey]
	if !ok {
		return nil, task.ErrMissing
	}
	return task.Decode(recordKey, record.seq, record.data)
}

func (s *fakeStore) Load(_ context.Context, recordKey string) (*task.Task, error) {
	s.request("Load")
	return s.peek(recordKey)
}

func (s *fakeStore) Save(_ context.Context, t *task.Task) error {
	s.request("Save")
	if s.records[t.RecordKey()].seq != t.KVRevision {
		return task.ErrConflict
	}
	data, err := t.Encode()
	t.KVRevision = s.nextSeq()
	s.records[t.RecordKey()] = fakeRecord{t.KVRevision, data}
	return err
}

func (s *fakeStore) LoadLock(_ context.Context, name string) (task.Lock, error) {
	s.request("LoadLock")
	return s.locks[name], nil
}

func (s *fakeStore) SaveLock(_ context.Context, name string, lock *task.Lock) error {
	s.request("SaveLock")
	if s.locks[name].KVRevision != lock.KVRevision {
		return task.ErrConflict
	}
	lock.KVRevision = s.nextSeq()
	s.locks[name] = *lock
	return nil
}

func (s *fakeStore) LoadDuplicates(_ context.Context, name string) (task.DuplicateList, error) {
	s.request("LoadDuplicates")
	list, stored := s.duplicates[name]
	if stored && s.damagedDuplicates {
		list.Tasks = nil
		return list, &task.DamagedError{KVRevision: list.KVRevision, Cause: &json.SyntaxError{}}
	}
	return list, nil
}

func (s *fakeStore) SaveDuplicates(_ context.Context, name string, list task.DuplicateList) error {
	s.request("SaveDuplicates")
	if s.duplicates[name].KVRevision != list.KVRevision {
		return task.ErrConflict
	}
	list.KVRevision, list.SavedAt = s.nextSeq(), s.now
	s.duplicates[name] = list
	return nil
}

func (s *fakeStore) ReserveRoom(int) strategies.Room { return s.room }

func (s *fakeStore) AddNotice(context.Context, task.Notice) error { return nil }

func (s *fakeStore) EachNotice(context.Context, string, time.Time, func(task.Notice) bool) error {
	return nil // no script has a lookup in a list
}

func (s *fakeStore) SetTimer(_ context.Context, t task.Timer) error {
	s.request("SetTimer")
	s.timers[t.Task] = t.At
	return nil
}

func (s *fakeStore) ClearTimer(_ context.Context, id string) error {
	s.request("ClearTimer")
	delete(s.timers, id)
	return nil
}

func (s *fakeStore) AddWaiter(_ context.Context, w task.Waiter) error {
	s.request("AddWaiter")
	if !slices.Contains(s.waiters, w) {
		s.waiters = append(s.waiters, w)
	}
	return nil
}

func (s *fakeStore) RemoveWaiter(_ context.Context, w task.Waiter) error {
	s.request("RemoveWaiter")
	s.waiters = slices.DeleteFunc(s.waiters, func(other task.Waiter) bool { return other == w })
	return nil
}

func (s *fakeStore) Waiters(_ context.Context, list task.List) iter.Seq2[task.Waiter, error] {
	return func(yield func(task.Waiter, error) bool) {
		s.request("Waiters")
		for _, entry := range slices.Clone(s.waiters) {
			if entry.List != list {
				continue
			}
			s.requests++
			if !yield(entry, nil) {
				return
			}
		}
	}
}

func (s *fakeStore) EachWaiter(ctx context.Context, list task.List, visit func(task.Waiter) error) error {
	for entry := range s.Waiters(ctx, list) {
		if err := visit(entry); err != nil {
			return err
		}
	}
	return nil
}

// queuedIntents yields the intents that have not been acknowledged, oldest first.
func (s *fakeStore) queuedIntents(yield func(*task.Message) bool) {
	for _, m := range s.messages {
		if m.Decision || m.acked {
			continue
		}
		queued := &task.Message{Agent: agent, Target: target, Seq: m.Seq, StoredAt: m.storedAt}
		if in, err := intent.Parse(m.data); err == nil {
			queued.Intent = in
		}
		if !yield(queued) {
			return
		}
	}
}

func (s *fakeStore) NextIntent(_ context.Context, _ string, from uint64) (*task.Message, error) {
	s.request("NextIntent")
	for m := range s.queuedIntents {
		if m.Seq >= from {
			return m, nil
		}
	}
	return nil, nil
}

func (s *fakeStore) IntentAt(_ context.Context, seq uint64) (*task.Message, error) {
	s.request("IntentAt")
	for m := range s.queuedIntents {
		if m.Seq == seq {
			return m, nil
		}
	}
	return nil, nil
}

func (s *fakeStore) QueuedBefore(_ context.Context, _ task.Owner, _, key string, seq uint64) (bool, error) {
	s.request("QueuedBefore")
	for m := range s.queuedIntents {
		if m.Seq < seq && m.Intent != nil && m.Intent.Key == key && s.latest(task.MessageID(agent, m.Seq, m.StoredAt)) == nil {
			return true, nil
		}
	}
	return false, nil
}

func (s *fakeStore) RepeatedBefore(_ context.Context, t *task.Task, seq uint64) (bool, error) {
	s.request("RepeatedBefore")
	return slices.ContainsFunc(s.verdicts, func(v wire.Verdict) bool { return v.Task == t.ID && v.Repeat && v.IntentSeq < seq }), nil
}

func (s *fakeStore) UnboundDeadLetters(_ context.Context, _ string, after uint64) (ids []string, position uint64, err error) {
	s.request("UnboundDeadLetters")
	for _, v := range s.letters[after:] {
		if v.Reason == wire.UnknownOperation && s.queued[v.Task] == v.Revision {
			ids = append(ids, v.Task)
		}
	}
	return ids, uint64(len(s.letters)), nil
}

func (s *fakeStore) Publish(_ context.Context, v wire.Verdict) error {
	s.request("Publish")
	s.verdicts = append(s.verdicts, v)
	return nil
}

func (s *fakeStore) latest(id string) *wire.Verdict {
	for _, v := range slices.Backward(s.verdicts) {
		if v.Task == id {
			return &v
		}
	}
	return nil
}

func (s *fakeStore) Latest(_ context.Context, _, _, id string) (*wire.Verdict, error) {
	s.request("Latest")
	return s.latest(id), nil
}

func (s *fakeStore) Enqueue(_ context.Context, v wire.Verdict, _ []byte) error {
	s.request("Enqueue")
	s.letters = append(s.letters, v)
	s.queued[v.Task] = v.Revision
	return nil
}

func (s *fakeStore) Dequeue(_ context.Context, v wire.Verdict) error {
	s.request("Dequeue")
	if s.queued[v.Task] < v.Revision {
		delete(s.queued, v.Task)
	}
	return nil
}

func (s *fakeStore) Decide(_ context.Context, d task.Decision) error {
	s.request("Decide")
	recordKey, _ := task.RecordKeyOf(d.Task)
	t, err := s.peek(recordKey)
	if err != nil {
		return err
	}
	data, err := json.Marshal(d)
	s.add(t.Intent.Key, data, true)
	return err
}

func (s *fakeStore) Holds(_ context.Context, driver task.Driver) (bool, error) {
	s.request("Holds")
	return slices.ContainsFunc(s.messages, func(m *fakeMessage) bool { return m.Driver == driver && !m.acked }), nil
}
