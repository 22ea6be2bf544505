package kv

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// flipBit restarts the server with a bad checksum on the message of a stream that has the text "flipped".
func (f *testStore) flipBit(stream string) {
	f.restartServer(func() {
		block := filepath.Join(f.server.Data(), "jetstream", "$G", "streams", stream, "msgs", "1.blk")
		data, err := os.ReadFile(block)
		f.must(err)
		data[bytes.Index(data, []byte("flipped"))] ^= 1
		f.must(os.WriteFile(block, data, 0o600))
	})
}

func TestUnreadableFlowStateIsNotTakenForNone(t *testing.T) {
	f := newTestStore(t)
	ctx := t.Context()
	for _, pair := range [][2]string{{"empty", ""}, {"checksum", "flipped"}, {"whole", "{}"}} {
		_, err := f.SaveFlow(ctx, FlowState, pair[0], []byte(pair[1]), 0)
		f.must(err)
	}
	f.flipBit(f.Flow.name)
	for target, stored := range map[string]bool{"empty": true, "checksum": true, "none": false} {
		v, err := f.LoadFlow(ctx, FlowState, target)
		if err != nil || (v.Data != nil) != stored || (v.Revision != 0) != stored {
			t.Errorf("%s: got %+v, %v", target, v, err)
		}
	}
	f.until("a person to replace the value", func() bool {
		v, err := f.LoadFlow(ctx, FlowState, "checksum")
		f.must(err)
		_, err = f.SaveFlow(ctx, FlowState, "checksum", []byte("{}"), v.Revision)
		return err == nil
	})
}

func TestDamagedBatchIsStoppedAndFreesItsGroup(t *testing.T) {
	f := newTestStore(t)
	ctx := t.Context()
	next := Batch{ID: "next", Target: "blog", Reason: wire.UnknownTarget}
	f.must(errors.Join(f.batches.put(ctx, next.runningKey(), nil, []byte("damaged")), f.batches.put(ctx, "ended.old", nil, nil)))
	running, err := f.RunningBatches(ctx)
	if err != nil || len(running) != 1 || !running[0].Ended || running[0].runningKey() != next.runningKey() {
		t.Fatalf("got %+v, %v", running, err)
	}
	f.must(f.RetireBatch(ctx, running[0]))
	f.must(f.SaveBatch(ctx, &next))
	if old, err := f.LoadBatch(ctx, "old"); err != nil || old == nil || !old.Ended {
		t.Errorf("a batch that has ended is %+v, %v", old, err)
	}

	f.must(f.batches.put(ctx, next.runningKey(), nil, []byte(`{"format": 99}`)))
	if _, err := f.RunningBatches(ctx); !errors.Is(err, task.ErrNewerFormat) {
		t.Errorf("a batch of a newer release gives %v", err)
	}
}

func TestKeyWithADamagedVerdictAndNoRecordIsNeverNew(t *testing.T) {
	f := newTestStore(t)
	key := task.RecordKey("writer", "k")
	f.must(f.Verdicts.put(t.Context(), "writer.blog.confirmed."+task.NewID(key, 1), withRevision(2), []byte("damaged")))
	f.must(f.CheckRecords(t.Context()))
	if _, err := f.Load(t.Context(), key); !task.Unreadable(err) {
		t.Errorf("got %v", err)
	}
}
