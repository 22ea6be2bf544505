package kv

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Part names a stream in a backup.
type Part string

// The parts of a backup.
const (
	IntentPart     Part = "intents"
	DecisionPart   Part = "decisions"
	VerdictPart    Part = "verdicts"
	ReviewPart     Part = "reviews"
	DeadLetterPart Part = "dead_letters"
	BucketPart     Part = "bucket"
)

// Exported is a stored message in the form that a backup has it.
type Exported struct {
	Part    Part        `json:"part"`
	Seq     uint64      `json:"seq"`
	Subject string      `json:"subject,omitempty"`
	Time    time.Time   `json:"time,omitzero"`
	Header  nats.Header `json:"header,omitempty"`
	Data    []byte      `json:"data,omitempty"`
}

// RecordKey returns the key of a task's record, and false for any other message.
func (e Exported) RecordKey() (string, bool) {
	return strings.CutPrefix(e.Subject, KeySubject(taskPrefix))
}

// QueueEntry returns the task and the revision of a review entry or a dead letter.
func (e Exported) QueueEntry() (id string, revision int) {
	return e.Subject[strings.LastIndexByte(e.Subject, '.')+1:], revisionOf(&Message{Header: e.Header})
}

// Work describes an intent or a decision.
func (e Exported) Work() *Work {
	return workOf(&Message{Subject: e.Subject, Sequence: e.Seq, Time: e.Time, Header: e.Header, Data: e.Data})
}

type exportedStream struct {
	*Stream
	part Part
}

// exported lists the streams in an order that makes up for the lack of a snapshot. An intent or a
// decision is removed only after its record and verdict are stored, so one that is missed shows in what
// is read later. And a record is stored before its verdict, so no verdict is ahead of its record.
func (s *Store) exported() []exportedStream {
	return []exportedStream{
		{s.Intents, IntentPart}, {s.Decisions, DecisionPart}, {s.Verdicts, VerdictPart},
		{s.Reviews, ReviewPart}, {s.DeadLetters, DeadLetterPart}, {s.Tasks, BucketPart},
	}
}

// ExportSize is about how many messages Export will give.
func (s *Store) ExportSize() (n int) {
	for _, stream := range s.exported() {
		n += int(stream.CachedInfo().State.Msgs)
	}
	return n
}

// Export calls take for every message that a backup needs, from a store that may be in use. It returns
// the highest sequence that any stream had given out.
func (s *Store) Export(ctx context.Context, take func(Exported) error) (lastSeq uint64, err error) {
	for _, stream := range s.exported() {
		last, err := stream.export(ctx, func(m *Message) error {
			if stream.part == BucketPart && isTombstone(m) {
				return nil
			}
			return take(Exported{Part: stream.part, Seq: m.Sequence, Subject: m.Subject, Time: m.Time.UTC(), Header: m.Header, Data: m.Data})
		})
		if err != nil {
			return 0, fmt.Errorf("back up the %s: %w", stream.part, err)
		}
		lastSeq = max(lastSeq, last)
	}
	return lastSeq, nil
}

// export copies what the stream holds now, and not what comes later, so that it ends under any load.
func (st exportedStream) export(ctx context.Context, take func(*Message) error) (lastSeq uint64, err error) {
	info, err := st.Describe(ctx)
	if st.part == BucketPart {
		info, err = st.listSubjects(ctx, ">")
	}
	if err != nil {
		return 0, err
	}
	lastSeq = info.State.LastSeq
	unseen := info.State.Subjects
	if info.Config.Retention == jetstream.WorkQueuePolicy {
		return lastSeq, st.eachStored(ctx, take)
	}
	for m, err := range st.read(ctx, "", Range{}) {
		if err != nil {
			return 0, err
		}
		if m.Sequence > lastSeq {
			break
		}
		delete(unseen, m.Subject)
		if err := take(m); err != nil {
			return 0, err
		}
	}
	// A value that changed before the scan reached it has moved past the end.
	for subject := range unseen {
		m, err := st.last(ctx, st.key(subject))
		if m != nil {
			err = take(m)
		}
		if err != nil {
			return 0, err
		}
	}
	return lastSeq, nil
}

// Each calls take for every message that the queue holds now, oldest first.
func (q *WorkQueue) Each(ctx context.Context, take func(*Work) error) error {
	return q.stream.eachStored(ctx, func(m *Message) error { return take(workOf(m)) })
}
