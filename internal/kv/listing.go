package kv

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Source is a stream that can be listed.
type Source int

// The sources. The last two are the queues for people.
const (
	FromRecords Source = iota
	FromVerdicts
	FromReviews
	FromDeadLetters
)

// Listing says which rows of a source to read.
type Listing struct {
	Source Source
	// Agent, Target and Kind let the server select rows by subject, which it cannot do for records.
	// Kind is a status or wire.RepeatToken, and is for verdicts only.
	Agent, Target, Kind string
	// The listing starts at the sequence From, or else at the time of storing Since, or else at the beginning.
	From  uint64
	Since time.Time
}

// Row is a record, a verdict or a queue entry.
type Row struct {
	Source   Source
	Seq      uint64
	StoredAt time.Time
	// Empty marks a message that holds neither a task nor a verdict, such as a lock among the records.
	// It only tells how far the listing has come.
	Empty bool

	// Verdict is as of the row's time. For a dead letter it has only what the letter tells.
	Verdict wire.Verdict
	// Task is set for a record that can be read, and Intent for a dead letter.
	Task   *task.Task
	Intent []byte
}

func (s *Store) source(source Source) *Stream {
	return [...]*Stream{FromRecords: s.Tasks, FromVerdicts: s.Verdicts, FromReviews: s.Reviews, FromDeadLetters: s.DeadLetters}[source]
}

// Extent is how far a source reaches.
type Extent struct {
	// First is the sequence of its first row, and End the one after its last.
	First, End uint64
	// FirstAt and LastAt are when those two rows were stored.
	FirstAt, LastAt time.Time
}

// Extent costs the same however many rows there are.
func (s *Store) Extent(ctx context.Context, source Source) (Extent, error) {
	state, err := s.source(source).State(ctx)
	return Extent{First: max(state.FirstSeq, 1), End: state.LastSeq + 1, FirstAt: state.FirstTime, LastAt: state.LastTime}, err
}

// FirstSince returns the sequence of a source's first row that was stored at or after a time, or 0 if there is none.
func (s *Store) FirstSince(ctx context.Context, source Source, since time.Time) (uint64, error) {
	return s.source(source).FirstSince(ctx, since)
}

// List yields the rows of a listing in the order of their storing. A task that changes meanwhile may come twice.
func (s *Store) List(ctx context.Context, l Listing) iter.Seq2[Row, error] {
	messages := s.source(l.Source).read(ctx, l.key(), Range{From: l.From, Since: l.Since})
	return convert(messages, func(m *Message) (Row, bool) { return s.rowOf(l.Source, m), true })
}

// key is what the server selects rows by.
func (l Listing) key() string {
	agent, target := cmp.Or(l.Agent, "*"), cmp.Or(l.Target, "*")
	switch l.Source {
	case FromRecords:
		return ""
	case FromVerdicts:
		return joinKey(agent, target, l.Kind, "*")
	}
	return joinKey(agent, target, "*")
}

func (s *Store) rowOf(source Source, m *Message) Row {
	row := Row{Source: source, Seq: m.Sequence, StoredAt: m.Time}
	switch source {
	case FromRecords:
		entry, isTask := s.entryOf(m)
		row.Empty = !isTask
		if isTask {
			row.Task, row.Verdict = entry.Task, recordVerdict(entry)
		}
	case FromVerdicts:
		err := json.Unmarshal(m.Data, &row.Verdict)
		row.Empty = err != nil
	case FromReviews:
		row.Verdict = queueEntryOf(Reviews, m).Verdict
	case FromDeadLetters:
		row.Verdict, row.Intent = queueEntryOf(DeadLetters, m).Verdict, m.Data
	}
	return row
}

// recordVerdict returns a record's verdict, or a stand-in that names the record if it cannot be read.
func recordVerdict(e Entry) wire.Verdict {
	if e.Task != nil {
		return e.Task.Verdict()
	}
	return wire.Verdict{
		Task: task.NewID(e.Slot, 0), Status: wire.NeedsReview, Reason: wire.OutcomeUnknown, Content: wire.Unverified, Next: wire.Review,
		Summary:  fmt.Sprintf("Key %s of the task bucket cannot be read: %v.", taskPrefix+e.Slot, e.Err),
		Compared: []string{}, Skipped: []string{}, Evidence: []wire.Evidence{}, At: e.StoredAt.UTC(),
	}
}

// FindQueued returns the entry with an id from either queue, or nil. Agent and target may be empty,
// which is slower.
func (s *Store) FindQueued(ctx context.Context, agent, target, id string) (*Row, error) {
	for _, source := range []Source{FromReviews, FromDeadLetters} {
		if m, err := s.source(source).last(ctx, joinKey(cmp.Or(agent, "*"), cmp.Or(target, "*"), id)); err != nil {
			return nil, err
		} else if m != nil {
			return new(s.rowOf(source, m)), nil
		}
	}
	return nil, nil
}

// NextQueued returns a queue's first entry after a sequence, and that entry's sequence. If there is
// none, it returns nil and the sequence after which to ask next time.
func (s *Store) NextQueued(ctx context.Context, queue Source, after uint64) (*Row, uint64, error) {
	m, err := s.source(queue).next(ctx, "*.*.*", after+1)
	if err != nil {
		return nil, after, err
	} else if m != nil {
		return new(s.rowOf(queue, m)), m.Sequence, nil
	}
	extent, err := s.Extent(ctx, queue)
	if err == nil && extent.End <= after { // the stream has been replaced
		after = 0
	}
	return nil, after, err
}

// RemoveQueued deletes a queue entry, unless it has been replaced.
func (s *Store) RemoveQueued(ctx context.Context, entry Row) error {
	return s.source(entry.Source).remove(ctx, entry.Seq)
}
