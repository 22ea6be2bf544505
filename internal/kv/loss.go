package kv

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// ErrLost means that the store has lost records that it had acknowledged.
var ErrLost error = Refusal("The store has lost what it acknowledged, so a worker could write twice.\n" +
	`Stop every worker, and run "worker repair" with the same --config and --data or --nats`)

// checkBucket fails with ErrLost if the task bucket is missing from a store that has been set up.
func (s *Store) checkBucket(ctx context.Context) error {
	// The bucket is created first, so it is looked for last: another worker may be setting up just now.
	_, err := s.JS.Stream(ctx, s.ns.Name(wire.VerdictStream))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	if err == nil {
		_, err = s.JS.Stream(ctx, s.ns.Name(TaskStream))
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("the bucket %s is missing. %w", TaskBucket, ErrLost)
	}
	return err
}

// CheckIndex fails with ErrLost if the server lists keys of the task bucket whose values it has dropped, as it does
// when it comes upon a damaged file while it runs. A read takes such a key for damaged, and a write takes it for free.
func (s *Store) CheckIndex(ctx context.Context) error {
	state, err := s.Tasks.State(ctx)
	if err != nil || state.Msgs >= state.NumSubjects {
		return err
	}
	return fmt.Errorf("NATS has dropped %d records from a damaged file. Unless it is embedded, restart it before the repair. %w", state.NumSubjects-state.Msgs, ErrLost)
}

// VerdictAt returns the verdict with a sequence, or nil if it is gone.
func (s *Store) VerdictAt(ctx context.Context, seq uint64) (*StoredVerdict, error) {
	m, err := s.Verdicts.at(ctx, seq)
	if m == nil {
		return nil, s.Verdicts.failed("read", err)
	}
	v, _ := s.storedVerdictOf(m) // the stream takes no other subject
	return &v, nil
}

// Revision is what the headers of a record or a verdict say about its task.
type Revision struct {
	RecordKey [16]byte
	// Number is zero for the answer to an intent that made no task.
	Number int
	// Seq and Final are those of a verdict.
	Seq   uint64
	Final bool
}

// EachRecordRevision calls take for each task's record that is stored now.
func (s *Store) EachRecordRevision(ctx context.Context, take func(Revision)) error {
	return s.Tasks.revisions(ctx, storedRevision, func(key [16]byte, revision int, _ *Message) {
		take(Revision{RecordKey: key, Number: revision})
	})
}

// EachVerdictRevision calls take for each verdict that is stored now, except repeats.
func (s *Store) EachVerdictRevision(ctx context.Context, take func(Revision)) error {
	return s.Verdicts.revisions(ctx, verdictRevision, func(key [16]byte, revision int, m *Message) {
		subject := m.Subject[:strings.LastIndexByte(m.Subject, '.')]
		status := wire.Status(subject[strings.LastIndexByte(subject, '.')+1:])
		take(Revision{RecordKey: key, Number: revision, Seq: m.Sequence, Final: status.Final()})
	})
}

// MarkLost is for a task of which too little is left to rebuild it. If its key has no record, it gets one that
// cannot be read, so that a repeat of its intent goes to a person.
func (s *Store) MarkLost(ctx context.Context, recordKey string) error {
	_, err := s.Tasks.compareAndSet(ctx, taskPrefix+recordKey, nil, []byte("lost"), 0)
	if errors.Is(err, task.ErrConflict) {
		return nil
	}
	return err
}

func withRevision(revision int) nats.Header {
	return nats.Header{revisionHeader: {strconv.Itoa(revision)}}
}

// revisions calls take with the record key and the revision of each message that is about a task. It reads
// only headers, and then the bodies of the messages that the first release stored, which have no revisionHeader.
func (st *Stream) revisions(ctx context.Context, parse func(body []byte) int, take func(key [16]byte, revision int, m *Message)) error {
	state, err := st.State(ctx)
	if err != nil || state.Msgs == 0 {
		return err
	}
	scan := func(r Range, last uint64) (firstBare, lastBare uint64, err error) {
		for m, err := range st.read(ctx, "", r) {
			if err != nil || m.Sequence > last {
				return firstBare, lastBare, err
			}
			key, isTask := recordKeyIn(st.key(m.Subject))
			bare := m.Header.Get(revisionHeader) == ""
			switch {
			case !isTask:
			case bare && r.HeadersOnly:
				firstBare = cmp.Or(firstBare, m.Sequence)
				lastBare = m.Sequence
			case bare:
				take(key, parse(m.Data), m)
			case r.HeadersOnly:
				take(key, revisionOf(m), m)
			}
		}
		return firstBare, lastBare, nil
	}
	firstBare, lastBare, err := scan(Range{HeadersOnly: true}, state.LastSeq)
	if err == nil && lastBare != 0 {
		_, _, err = scan(Range{From: firstBare}, lastBare)
	}
	return err
}

// recordKeyIn finds the record key in the key of a record, t.<key>, or of a verdict, <agent>.<target>.<kind>.<key>-<seq>.
func recordKeyIn(key string) (binary [16]byte, ok bool) {
	last := strings.LastIndexByte(key, '.') + 1
	text, _, isID := strings.Cut(key[last:], "-")
	if len(text) != 2*len(binary) || isID && strings.HasSuffix(key[:last], "."+wire.RepeatToken+".") || !isID && key[:last] != taskPrefix {
		return binary, false
	}
	_, err := hex.Decode(binary[:], []byte(text))
	return binary, err == nil
}

func verdictRevision(body []byte) int {
	var v struct {
		Task, Agent, User, Key string
		Revision               int
		Erased                 bool
	}
	_ = json.Unmarshal(body, &v) // an unreadable verdict shows nothing
	return recordRevision(wire.Verdict{Task: v.Task, Agent: v.Agent, User: v.User, Key: v.Key, Revision: v.Revision, Erased: v.Erased})
}

func storedRevision(body []byte) int {
	var record struct{ Revision int }
	head, _, _ := bytes.Cut(body, []byte("\n"))
	_ = json.Unmarshal(head, &record) // an unreadable record is looked at again
	return record.Revision
}
