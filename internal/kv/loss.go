package kv

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// NATS can drop a damaged block of messages at its start without saying so. A task's record is stored
// before its verdict and removed after it, so a verdict without such a record shows the loss.

// ErrLost means that the store has lost records that it had acknowledged.
var ErrLost error = refusal("The store has lost what it acknowledged, so a worker could write twice.\n" +
	`Stop every worker, and run "worker repair" with the same --config and --data or --nats`)

// checkBucket fails with ErrLost if the task bucket is missing from a store that has been set up.
func (s *Store) checkBucket(ctx context.Context) error {
	// The bucket is created first, so it is looked for last: another worker may be setting up just now.
	_, err := s.JS.Stream(ctx, s.ns.Name(wire.VerdictStream))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	} else if err == nil {
		_, err = s.JS.Stream(ctx, s.ns.Name(TaskStream))
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("the bucket %s is missing. %w", TaskBucket, ErrLost)
	}
	return err
}

// LostRecords calls found with the latest verdict of each task within the retention whose record is
// missing or has a lower revision, oldest first. Workers may be running meanwhile.
func (s *Store) LostRecords(ctx context.Context, found func(wire.Verdict) error) error {
	retention, err := s.Retention(ctx)
	if err != nil {
		return err
	}
	pairs := pairing{open: map[[16]byte]pair{}}
	group, scanning := errgroup.WithContext(ctx)
	group.Go(func() error { return s.Verdicts.revisions(scanning, verdictRevision, pairs.addVerdict) })
	group.Go(func() error { return s.Tasks.revisions(scanning, storedRevision, pairs.addRecord) })
	if err := group.Wait(); err != nil {
		return err
	}
	for _, seq := range pairs.unmatched() {
		v, err := s.lostVerdict(ctx, seq, retention)
		if v != nil {
			err = found(*v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lostVerdict looks again at a verdict for which the scan saw no record, and returns it if there is none.
func (s *Store) lostVerdict(ctx context.Context, seq uint64, retention time.Duration) (*wire.Verdict, error) {
	var v wire.Verdict
	m, err := s.Verdicts.at(ctx, seq)
	switch {
	case m == nil:
		return nil, s.Verdicts.failed("read", err)
	case json.Unmarshal(m.Data, &v) != nil:
		key, _ := recordKeyIn(s.Verdicts.key(m.Subject)) // the scan has found it there
		return nil, s.markLost(ctx, hex.EncodeToString(key[:]))
	case time.Since(v.At) > retention:
		return nil, nil
	}
	t, err := s.LoadChecked(ctx, task.RecordKey(v.Agent, v.Key))
	switch {
	case task.Unreadable(err): // it is there, and nobody takes it for missing
		return nil, nil
	case err == nil && (t.ID == v.Task && t.Revision >= v.Revision || t.IntentSeq > v.IntentSeq):
		return nil, nil
	case err != nil && !errors.Is(err, task.ErrMissing):
		return nil, err
	}
	if m, err = s.Verdicts.at(ctx, seq); m == nil { // both have expired meanwhile
		return nil, s.Verdicts.failed("read", err)
	}
	return &v, nil
}

// markLost is for a task of which too little is left to rebuild it. If its key has no record, it gets one that
// cannot be read, so that a repeat of its intent goes to a person.
func (s *Store) markLost(ctx context.Context, recordKey string) error {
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
			switch bare := m.Header.Get(revisionHeader) == ""; {
			case !isTask:
			case bare && r.HeadersOnly:
				firstBare, lastBare = cmp.Or(firstBare, m.Sequence), m.Sequence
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
		Task, Agent, Key string
		Revision         int
	}
	_ = json.Unmarshal(body, &v) // an unreadable verdict shows nothing
	return recordRevision(wire.Verdict{Task: v.Task, Agent: v.Agent, Key: v.Key, Revision: v.Revision})
}

func storedRevision(body []byte) int {
	var record struct{ Revision int }
	head, _, _ := bytes.Cut(body, []byte("\n"))
	_ = json.Unmarshal(head, &record) // an unreadable record is looked at again
	return record.Revision
}

// pairing matches verdicts with records as two scans deliver them. Both streams are in about the same
// order and a finished task's pair is dropped at once, so it stays small.
type pairing struct {
	mu   sync.Mutex
	open map[[16]byte]pair
}

type pair struct {
	// record and verdict are revisions, and verdictSeq is the sequence of the latest verdict.
	record, verdict int
	verdictSeq      uint64
	final           bool
}

func (p *pairing) addRecord(key [16]byte, revision int, _ *Message) {
	p.change(key, func(both *pair) { both.record = revision })
}

func (p *pairing) addVerdict(key [16]byte, revision int, m *Message) {
	subject := m.Subject[:strings.LastIndexByte(m.Subject, '.')]
	final := wire.Status(subject[strings.LastIndexByte(subject, '.')+1:]).Final()
	if revision > 0 {
		p.change(key, func(both *pair) {
			if revision > both.verdict {
				both.verdict, both.verdictSeq, both.final = revision, m.Sequence, final
			}
		})
	}
}

func (p *pairing) change(key [16]byte, change func(*pair)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	both := p.open[key]
	if change(&both); both.final && both.record >= both.verdict {
		delete(p.open, key)
	} else {
		p.open[key] = both
	}
}

// unmatched returns the sequences of the verdicts whose record was missing or older, in order.
func (p *pairing) unmatched() (seqs []uint64) {
	for _, both := range p.open {
		if both.record < both.verdict {
			seqs = append(seqs, both.verdictSeq)
		}
	}
	slices.Sort(seqs)
	return seqs
}
