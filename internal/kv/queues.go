package kv

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Queue is an index of the tasks that wait for people, so that listing them does not read finished
// tasks. Where an entry and the task's record differ, the record is right. Each entry carries its
// revision, and is replaced or removed only by a later one.
type Queue int

const (
	// Reviews holds the verdict of each task that waits for approval or review.
	Reviews Queue = iota
	// DeadLetters holds the bytes of each dead letter and each invalid intent.
	DeadLetters
)

const (
	// revisionHeader gives the task's revision on queue entries, records and verdicts.
	revisionHeader = "Writeproof-Revision"
	// cutHeader gives the full length of an intent that has been cut. Such a one cannot be parsed, so
	// cutFieldsHeader has its key, its user and its operation, as a URL's query.
	cutHeader       = "Writeproof-Cut-From"
	cutFieldsHeader = "Writeproof-Cut-Fields"
	// timerHeader is on the review entries of workers that set timers. The first release sets none.
	timerHeader = "Writeproof-Timers"

	maxDetailRunes = 400
	// headerRoom is for the names of those two, and the headers of a compare-and-set.
	headerRoom = 256
)

// Enqueue puts a task, or an invalid intent, in the queue that its verdict calls for.
func (s *Store) Enqueue(ctx context.Context, v wire.Verdict, rawIntent []byte) (err error) {
	stream := s.Reviews
	key := joinKey(v.Agent, v.Target, v.Task)
	m := &nats.Msg{Header: withUser(withRevision(v.Revision), v.User)}
	if v.Status == wire.DeadLetter || v.Reason == wire.InvalidIntent {
		stream = s.DeadLetters
		m.Subject = s.DeadLetters.subject(key)
		s.fillDeadLetter(m, v, rawIntent)
	} else {
		m.Header.Set(timerHeader, "true")
		m.Header.Set(statusHeader, string(v.Status))
		m.Data, err = Encode(v)
		if err != nil {
			return err
		}
	}
	for expect := uint64(0); ; {
		seq, err := stream.compareAndSet(ctx, key, m.Header, m.Data, expect)
		if err == nil && v.Reason == wire.InvalidIntent {
			s.invalid.add(&Message{Subject: m.Subject, Header: m.Header, Sequence: seq, Time: time.Now()})
			return s.removeExcessInvalid(ctx, v.Agent, time.Time{})
		}
		if !errors.Is(err, task.ErrConflict) {
			return err
		}
		last, err := stream.last(ctx, key)
		if err != nil || last != nil && revisionOf(last) >= v.Revision {
			return err
		}
		expect = 0
		if last != nil {
			expect = last.Sequence
		}
	}
}

func (s *Store) fillDeadLetter(m *nats.Msg, v wire.Verdict, rawIntent []byte) {
	oneLine := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, v.Summary)
	m.Header.Set(wire.ReasonHeader, string(v.Reason))
	m.Header.Set(wire.DetailHeader, fmt.Sprintf("%.*s", maxDetailRunes, oneLine))
	fields := url.Values{"key": {v.Key}, "user": {v.User}, "operation": {v.Operation}}.Encode()
	room := max(0, int(s.Conn.MaxPayload())-m.Size()-len(fields)-headerRoom)
	if v.Reason == wire.InvalidIntent {
		room = min(room, maxInvalidBytes)
	}
	m.Data = rawIntent
	if len(rawIntent) > room {
		m.Data = rawIntent[:room]
		m.Header.Set(cutHeader, strconv.Itoa(len(rawIntent)))
		m.Header.Set(cutFieldsHeader, fields)
	}
}

// Dequeue removes a task's entries from before the verdict's revision.
func (s *Store) Dequeue(ctx context.Context, v wire.Verdict) error {
	for _, stream := range []*Stream{s.Reviews, s.DeadLetters} {
		last, err := stream.last(ctx, joinKey(v.Agent, v.Target, v.Task))
		if err == nil && last != nil && revisionOf(last) < v.Revision {
			err = stream.remove(ctx, last.Sequence)
		}
		if err != nil {
			return stream.failed("remove a task from", err)
		}
	}
	return nil
}

// DeadLetterOf returns the intent that is kept with a task's dead letter, or nil.
func (s *Store) DeadLetterOf(ctx context.Context, v wire.Verdict) ([]byte, error) {
	m, err := s.DeadLetters.last(ctx, joinKey(v.Agent, v.Target, v.Task))
	if m == nil {
		return nil, s.DeadLetters.failed("read", err)
	}
	return m.Data, nil
}

func revisionOf(m *Message) int {
	revision, _ := strconv.Atoi(m.Header.Get(revisionHeader))
	return revision
}

// QueueEntry is one entry of a queue.
type QueueEntry struct {
	// Verdict is as of the time of the entry. For a dead letter it has only what the letter tells.
	Verdict wire.Verdict
	// Intent is nil in the review queue.
	Intent []byte
}

func queueEntryOf(q Queue, m *Message) (e QueueEntry) {
	if q == Reviews {
		_ = json.Unmarshal(m.Data, &e.Verdict) // the subject is enough to find the record
	} else {
		e.Intent = m.Data
		e.Verdict = letterVerdict(m)
	}
	if names := strings.Split(m.Subject, "."); len(names) == 5 {
		e.Verdict.Agent = names[2]
		e.Verdict.Target = names[3]
		e.Verdict.Task = names[4]
	}
	if q == DeadLetters {
		e.Verdict.IntentSeq = task.IntentSeqOf(e.Verdict.Task)
	}
	return e
}

// QueuedForPerson reports whether a task has the entry in a queue for people that its present wait calls for.
func (s *Store) QueuedForPerson(ctx context.Context, t *task.Task) (bool, error) {
	queue := s.Reviews
	if t.Status == wire.DeadLetter {
		queue = s.DeadLetters
	}
	m, err := queue.last(ctx, joinKey(t.Agent, t.Target, t.ID))
	return m != nil && t.Parked() && revisionOf(m) >= t.QueueRevision(), queue.failed("read", err)
}

func letterVerdict(m *Message) wire.Verdict {
	in, _ := intent.Parse(m.Data)
	cut, _ := url.ParseQuery(m.Header.Get(cutFieldsHeader))
	status := wire.DeadLetter
	reason := wire.Reason(m.Header.Get(wire.ReasonHeader))
	if reason == wire.InvalidIntent {
		status = wire.Rejected
	}
	return wire.Verdict{
		Revision: revisionOf(m), Key: cmp.Or(cut.Get("key"), in.Key), Operation: cmp.Or(cut.Get("operation"), in.Operation),
		User: cmp.Or(cut.Get("user"), in.User), Status: status, Reason: reason, Final: status.Final(), Next: status.Next(),
		Created: new(false), Content: wire.Unverified, Summary: m.Header.Get(wire.DetailHeader),
		Compared: []string{}, Skipped: []string{}, Evidence: []wire.Evidence{}, At: m.Time.In(time.UTC),
	}
}
