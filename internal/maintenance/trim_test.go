package maintenance

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// The limits that package kv puts on one agent's invalid intents.
const (
	maxInvalidLetters = 100
	maxInvalidBytes   = 16 << 10
)

func (f *testStore) enqueueInvalid(s *kv.Store, agent string, seq uint64, size int) {
	in := &intent.Intent{Key: fmt.Sprint("key & ", seq), Raw: make([]byte, size)}
	v := task.Message{Agent: agent, Target: "blog", Seq: seq, Intent: in}.Invalid("it is no JSON", time.Now())
	f.Must(s.Enqueue(f.Context(), v, in.Raw))
}

func (f *testStore) letters(agent string) (rows []kv.Row) {
	for row, err := range f.List(f.Context(), kv.Listing{Source: kv.FromDeadLetters, Agent: agent}) {
		f.Must(err)
		rows = append(rows, row)
	}
	return rows
}

func TestLatestInvalidIntentsAreKeptCutAndForTheRetention(t *testing.T) {
	f := newTestStore(t)
	ctx := t.Context()
	f.Must(f.Enqueue(ctx, wire.Verdict{Agent: "noisy", Target: "blog", Task: "real-1", Status: wire.DeadLetter}, make([]byte, 2*maxInvalidBytes)))
	f.enqueueInvalid(f.Store, "quiet", 2, 10)
	otherWorker := f.otherWorker(config.Storage{})
	for seq := range uint64(120) {
		f.enqueueInvalid(f.Store, "noisy", 100+seq, 2*maxInvalidBytes)
	}
	if n := len(f.letters("noisy")); n != maxInvalidLetters+1 {
		t.Errorf("one worker has left %d letters", n)
	}
	f.enqueueInvalid(otherWorker, "noisy", 300, 10)
	trimming := trimmer{store: f.Store}
	f.Must(trimming.trimInvalid(ctx))
	kept := f.letters("noisy")
	if len(kept) != maxInvalidLetters+1 || len(kept[0].Intent) != 2*maxInvalidBytes || len(f.letters("quiet")) != 1 {
		t.Fatalf("two workers have left %d letters", len(kept))
	}
	if oldest := kept[1]; oldest.Verdict.Key != "key & 121" || len(oldest.Intent) != maxInvalidBytes {
		t.Errorf("the oldest invalid intent is %q, with %d bytes", oldest.Verdict.Key, len(oldest.Intent))
	}

	f.shortenRetention()
	f.Must(trimming.trimInvalid(ctx))
	if n := f.Count(wire.DeadLetterStream); n != 1 {
		t.Errorf("after the retention, %d letters are left beside the real one", n-1)
	}
}

func newSmallStore(t *testing.T) *testStore {
	f := newTestStore(t)
	f.Store = f.otherWorker(config.Storage{MaxSize: config.MinStorage})
	return f
}

func TestRefusalsOfOneAgentTakeOnlyItsShare(t *testing.T) {
	f := newSmallStore(t)
	ctx := t.Context()
	refuse := func(agent string, seq uint64) *task.Task {
		in, err := intent.Parse(fmt.Appendf(nil, `{"key": "%d", "operation": "create", "params": {"p": "%s"}}`, seq, strings.Repeat("x", 15_000)))
		f.Must(err)
		refused := task.New(agent, "blog", in, in.Fingerprint("blog"), seq, time.Now())
		f.Must(refused.Forbid(time.Now()))
		refused.BumpRevision(time.Now())
		repeat := refused.Verdict()
		repeat.Repeat = true
		invalid := task.Message{Agent: agent, Target: "blog", Seq: seq, Intent: in}.Invalid("it has a fault", time.Now())
		f.Must(f.Save(ctx, refused))
		f.Must(errors.Join(f.Publish(ctx, refused.Verdict()), f.Publish(ctx, repeat), f.Publish(ctx, invalid)))
		return refused
	}
	confirmed := f.finish("done", false)
	quiet := refuse("quiet", 1)
	first := refuse("barred", 2)
	var last *task.Task
	for seq := range uint64(30) {
		last = refuse("barred", 3+seq)
	}
	f.Must((&trimmer{store: f.Store}).trimUncharged(ctx))

	if space, err := f.Regulate(ctx); err != nil || space.Used > space.Size/answersShare*9/8 {
		t.Errorf("the store holds %+v, %v", space, err)
	}
	for key, want := range map[string]error{
		task.Owner{Agent: "writer"}.RecordKey(confirmed.Key): nil, quiet.RecordKey(): nil, last.RecordKey(): nil, first.RecordKey(): task.ErrMissing,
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
		return f.CancelKey(t.Context(), task.Owner{Agent: agent}.RecordKey(fmt.Sprint(n)), task.CancelledKey{By: agent, Note: strings.Repeat("x", 1900)})
	}
	for n := range 80 {
		f.Must(cancel("barred", n))
	}
	f.Must((&trimmer{store: f.Store}).trimUncharged(t.Context()))
	if err := cancel("barred", 80); !errors.Is(err, kv.ErrTooManyCancelled) || cancel("writer", 0) != nil || f.Count(kv.TaskStream) != 81 {
		t.Errorf("got %v, and the bucket has %d values", err, f.Count(kv.TaskStream))
	}
}
