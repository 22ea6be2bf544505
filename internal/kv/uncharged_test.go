package kv

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

func (f *testStore) enqueueInvalid(s *Store, agent string, seq uint64, size int) {
	in := &intent.Intent{Key: fmt.Sprint("key & ", seq), Raw: make([]byte, size)}
	v := task.Message{Agent: agent, Target: "blog", Seq: seq, Intent: in}.Invalid("it is no JSON", time.Now())
	f.must(s.Enqueue(f.Context(), v, in.Raw))
}

func (f *testStore) letters(agent string) (rows []Row) {
	for row, err := range f.List(f.Context(), Listing{Source: FromDeadLetters, Agent: agent}) {
		f.must(err)
		rows = append(rows, row)
	}
	return rows
}

func TestLatestInvalidIntentsAreKeptCutAndForTheRetention(t *testing.T) {
	f := newTestStore(t)
	ctx := t.Context()
	f.must(f.Enqueue(ctx, wire.Verdict{Agent: "noisy", Target: "blog", Task: "real-1", Status: wire.DeadLetter}, make([]byte, 2*maxInvalidBytes)))
	f.enqueueInvalid(f.Store, "quiet", 2, 10)
	otherWorker := f.join(time.Hour)
	for seq := range uint64(120) {
		f.enqueueInvalid(f.Store, "noisy", 100+seq, 2*maxInvalidBytes)
	}
	if n := len(f.letters("noisy")); n != maxInvalidLetters+1 {
		t.Errorf("one worker has left %d letters", n)
	}
	f.enqueueInvalid(otherWorker, "noisy", 300, 10)
	var from uint64
	f.must(f.trimInvalid(ctx, &from))
	kept := f.letters("noisy")
	if len(kept) != maxInvalidLetters+1 || len(kept[0].Intent) != 2*maxInvalidBytes || len(f.letters("quiet")) != 1 {
		t.Fatalf("two workers have left %d letters", len(kept))
	}
	if oldest := kept[1]; oldest.Verdict.Key != "key & 121" || len(oldest.Intent) != maxInvalidBytes {
		t.Errorf("the oldest invalid intent is %q, with %d bytes", oldest.Verdict.Key, len(oldest.Intent))
	}

	f.shortenRetention()
	f.must(f.trimInvalid(ctx, &from))
	if n := f.count(f.DeadLetters); n != 1 {
		t.Errorf("after the retention, %d letters are left beside the real one", n-1)
	}
}

func newSmallStore(t *testing.T) *testStore {
	f := newTestStore(t)
	f.must(f.sizeStore(t.Context(), config.Storage{MaxSize: config.MinStorage}))
	return f
}

func TestRefusalsOfOneAgentTakeOnlyItsShare(t *testing.T) {
	f := newSmallStore(t)
	ctx := t.Context()
	refuse := func(agent string, seq uint64) *task.Task {
		in, err := intent.Parse(fmt.Appendf(nil, `{"key": "%d", "operation": "create", "params": {"p": "%s"}}`, seq, strings.Repeat("x", 15_000)))
		f.must(err)
		refused := task.New(agent, "blog", in, in.Fingerprint("blog"), seq, time.Now())
		f.must(refused.Forbid(time.Now()))
		refused.BumpRevision(time.Now())
		repeat := refused.Verdict()
		repeat.Repeat = true
		invalid := task.Message{Agent: agent, Target: "blog", Seq: seq, Intent: in}.Invalid("it has a fault", time.Now())
		f.must(f.Save(ctx, refused))
		f.must(errors.Join(f.Publish(ctx, refused.Verdict()), f.Publish(ctx, repeat), f.Publish(ctx, invalid)))
		return refused
	}
	confirmed, quiet, first := f.finish("done", false), refuse("quiet", 1), refuse("barred", 2)
	var last *task.Task
	for seq := range uint64(30) {
		last = refuse("barred", 3+seq)
	}
	f.must(f.trimUncharged(ctx))

	if space, err := f.Regulate(ctx); err != nil || space.Used > space.Size/answersShare*9/8 {
		t.Errorf("the store holds %+v, %v", space, err)
	}
	for key, want := range map[string]error{
		task.RecordKey("writer", confirmed.Key): nil, quiet.RecordKey(): nil, last.RecordKey(): nil, first.RecordKey(): task.ErrMissing,
	} {
		if _, err := f.Load(ctx, key); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", key, err, want)
		}
	}
	f.expectLost()
}

func TestAgentWithTooManyCancelledKeysIsRefusedMore(t *testing.T) {
	f := newSmallStore(t)
	cancel := func(agent string, n int) error {
		return f.CancelKey(t.Context(), task.RecordKey(agent, fmt.Sprint(n)), task.CancelledKey{By: agent, Note: strings.Repeat("x", 1900)})
	}
	for n := range 80 {
		f.must(cancel("barred", n))
	}
	f.must(f.trimUncharged(t.Context()))
	if err := cancel("barred", 80); !errors.Is(err, errTooManyCancelled) || cancel("writer", 0) != nil || f.count(f.Tasks) != 81 {
		t.Errorf("got %v, and the bucket has %d values", err, f.count(f.Tasks))
	}
}
