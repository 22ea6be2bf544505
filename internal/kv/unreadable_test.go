package kv

import (
	"errors"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

func TestUnreadableFlowStateIsNotTakenForNone(t *testing.T) {
	f := newTestStore(t)
	ctx := t.Context()
	for _, pair := range [][2]string{{"empty", ""}, {"checksum", "flipped"}, {"whole", "{}"}} {
		_, err := f.SaveFlow(ctx, FlowState, pair[0], []byte(pair[1]), 0)
		f.Must(err)
	}
	f.FlipBit(f.Flow.name, "flipped")
	for target, stored := range map[string]bool{"empty": true, "checksum": true, "none": false} {
		v, err := f.LoadFlow(ctx, FlowState, target)
		if err != nil || (v.Data != nil) != stored || (v.Revision != 0) != stored {
			t.Errorf("%s: got %+v, %v", target, v, err)
		}
	}
	f.Until("a person to replace the value", func() bool {
		v, err := f.LoadFlow(ctx, FlowState, "checksum")
		f.Must(err)
		_, err = f.SaveFlow(ctx, FlowState, "checksum", []byte("{}"), v.Revision)
		return err == nil
	})
}

func TestDamagedBatchIsStoppedAndFreesItsGroup(t *testing.T) {
	f := newTestStore(t)
	ctx := t.Context()
	next := Batch{ID: "next", Target: "blog", Reason: wire.UnknownTarget}
	f.Must(errors.Join(f.batches.put(ctx, next.runningKey(), nil, []byte("damaged")), f.batches.put(ctx, "ended.old", nil, nil)))
	running, err := f.RunningBatches(ctx)
	if err != nil || len(running) != 1 || !running[0].Ended || running[0].runningKey() != next.runningKey() {
		t.Fatalf("got %+v, %v", running, err)
	}
	f.Must(f.RetireBatch(ctx, running[0]))
	f.Must(f.SaveBatch(ctx, &next))
	if old, err := f.LoadBatch(ctx, "old"); err != nil || old == nil || !old.Ended {
		t.Errorf("a batch that has ended is %+v, %v", old, err)
	}

	f.Must(f.batches.put(ctx, next.runningKey(), nil, []byte(`{"format": 99}`)))
	if _, err := f.RunningBatches(ctx); !errors.Is(err, task.ErrNewerFormat) {
		t.Errorf("a batch of a newer release gives %v", err)
	}
}
