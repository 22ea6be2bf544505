package kv

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/propagation"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// maxAnswers is how many verdicts are kept on one subject, and so how many answers to the repeats of
// one key. Older ones are dropped, so that an agent in a loop cannot fill the store.
const maxAnswers = 256

// Publish stores a verdict. A final one is stored only if its subject is empty, so it is stored once
// even if the second try comes long after the stream's window for duplicates has closed.
func (s *Store) Publish(ctx context.Context, v wire.Verdict) error {
	madeNoTask := recordRevision(v) == 0
	if madeNoTask && v.Reason == wire.InvalidIntent && !v.Repeat && len(v.Params) > maxInvalidBytes {
		v.Params = nil
	}
	data, err := Encode(v)
	if err != nil {
		return err
	}
	key := verdictKey(v)
	header := withUser(withRevision(recordRevision(v)), v.User)
	if madeNoTask {
		s.uncharged.mark(header, v.Agent, data)
	}
	propagation.TraceContext{}.Inject(ctx, headerCarrier(header))
	if !v.Final || v.Repeat && v.Reason != wire.KeyReused {
		header.Set(jetstream.MsgIDHeader, fmt.Sprint(v.Task, "/", v.Revision, "/", v.IntentSeq))
		return s.Verdicts.put(ctx, key, header, data)
	}
	seq, err := s.Verdicts.compareAndSet(ctx, key, header, data, 0)
	if errors.Is(err, task.ErrConflict) {
		return nil
	}
	if err == nil && v.Reason == wire.KeyReused {
		if oldest := s.reused.add(task.RecordKeyFor(v), seq); oldest != 0 {
			_ = s.Verdicts.remove(ctx, oldest) // or else it goes with the retention
		}
	}
	return err
}

// recordRevision is the lowest revision that the record behind a verdict can have. It is 0 for a repeat,
// and for the answer to an intent that made no task.
func recordRevision(v wire.Verdict) int {
	if v.Repeat || !strings.HasPrefix(v.Task, task.RecordKeyFor(v)) {
		return 0
	}
	return v.Revision
}

// reusedKeys remembers this worker's latest key_reused verdicts for each key. Each has a subject of its
// own, so the stream's limit for one subject does not bound them.
type reusedKeys struct {
	mu   sync.Mutex
	seqs *lru.Cache[string, []uint64]
}

// maxReusedKeys is how many keys reusedKeys remembers.
const maxReusedKeys = 4096

func newReusedKeys() *reusedKeys {
	seqs, _ := lru.New[string, []uint64](maxReusedKeys) // it fails only for a size below one
	return &reusedKeys{seqs: seqs}
}

// add returns the sequence of a verdict to remove, or 0.
func (r *reusedKeys) add(key string, seq uint64) (oldest uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	seqs, _ := r.seqs.Get(key)
	seqs = append(seqs, seq)
	if len(seqs) > maxAnswers {
		oldest = seqs[0]
		seqs = seqs[1:]
	}
	r.seqs.Add(key, seqs)
	return oldest
}

// verdictKey is agent.target.kind.id, where the kind is a status or "repeat".
func verdictKey(v wire.Verdict) string { return strings.SplitN(v.Subject(), ".", 3)[2] }

func joinKey(tokens ...string) string { return strings.Join(tokens, ".") }

// Latest returns the last verdict stored under an id, or nil. Agent and target may be "*".
func (s *Store) Latest(ctx context.Context, agent, target, id string) (*wire.Verdict, error) {
	m, err := s.Verdicts.last(ctx, joinKey(agent, target, "*", id))
	if err != nil || m == nil {
		return nil, err
	}
	var v wire.Verdict
	return &v, json.Unmarshal(m.Data, &v)
}

// StoredVerdict is a message of the verdict stream.
type StoredVerdict struct {
	Seq      uint64
	StoredAt time.Time
	// Kind is the verdict's status, or wire.RepeatToken.
	Agent, Target, Kind, Task string
	// Data is empty in a range with HeadersOnly.
	Data []byte
}

// Decode parses the verdict.
func (v StoredVerdict) Decode() (verdict wire.Verdict, err error) {
	err = json.Unmarshal(v.Data, &verdict)
	return verdict, err
}

func (s *Store) storedVerdictOf(m *Message) (StoredVerdict, bool) {
	key := strings.Split(s.Verdicts.key(m.Subject), ".")
	if len(key) != 4 {
		return StoredVerdict{}, false
	}
	return StoredVerdict{Seq: m.Sequence, StoredAt: m.Time, Agent: key[0], Target: key[1], Kind: key[2], Task: key[3], Data: m.Data}, true
}

// StoredVerdicts yields a range of the verdicts, oldest first. Agent, target and kind may be "*".
func (s *Store) StoredVerdicts(ctx context.Context, agent, target, kind string, r Range) iter.Seq2[StoredVerdict, error] {
	key := joinKey(agent, target, kind, "*")
	if key == "*.*.*.*" {
		key = "" // with a filter, the server would first go through all of its subjects
	}
	return convert(s.Verdicts.read(ctx, key, r), s.storedVerdictOf)
}

// WatchVerdicts calls notify with the task's id and the verdict's JSON whenever any worker publishes a verdict for the agent,
// until stop is called. A notification can be lost, and can come just before its verdict is stored.
func (s *Store) WatchVerdicts(agent string, notify func(taskID string, verdict []byte)) (stop func(), err error) {
	sub, err := s.Conn.Subscribe(s.Verdicts.subject(agent+".*.*.*"), func(m *nats.Msg) {
		notify(m.Subject[strings.LastIndexByte(m.Subject, '.')+1:], m.Data)
	})
	return func() { _ = sub.Unsubscribe() }, err
}

// Stored reports whether the stream holds a verdict on this one's subject.
func (s *Store) Stored(ctx context.Context, v wire.Verdict) (bool, error) {
	m, err := s.Verdicts.last(ctx, verdictKey(v))
	return m != nil, err
}

// Decide stores a decision for a worker to apply.
func (s *Store) Decide(ctx context.Context, d task.Decision) error { return s.decide(ctx, d, d.ID) }

// decide stores a decision, unless one with the same message id was stored in the last few seconds.
func (s *Store) decide(ctx context.Context, d task.Decision, messageID string) error {
	data, err := json.Marshal(d)
	if err != nil {
		return err
	}
	header := nats.Header{}
	if messageID != "" {
		header.Set(jetstream.MsgIDHeader, messageID)
	}
	return s.Decisions.put(ctx, d.Target, header, data)
}

// Holds reports whether an intent or a decision is still stored.
func (s *Store) Holds(ctx context.Context, driver task.Driver) (bool, error) {
	stream := s.Intents
	if driver.Decision {
		stream = s.Decisions
	}
	m, err := stream.at(ctx, driver.Seq)
	return m != nil, err
}

// Encode gives the JSON of a verdict or a reply. It does not escape <, > and &, because the largest
// params would then not fit a message.
func Encode[T any](v T) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// headerCarrier keeps names in lower case, as W3C writes them: NATS headers are case-sensitive.
type headerCarrier nats.Header

func (h headerCarrier) Get(name string) string { return nats.Header(h).Get(name) }
func (h headerCarrier) Set(name, value string) { nats.Header(h).Set(name, value) }
func (h headerCarrier) Keys() []string         { return slices.Collect(maps.Keys(h)) }
