package kv

import (
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

func TestErasedRepeatsDoNotComeBackAfterACrash(t *testing.T) {
	f := newTestStore(t)
	ctx := t.Context()
	in := &intent.Intent{Key: "k", User: "ann", Operation: "create_post"}
	erased := task.New("writer", "blog", in, "", 1, time.Now())
	repeat := erased.Verdict()
	repeat.Repeat = true
	repeat.Summary = "private"
	for seq := range uint64(maxAnswers + 10) {
		repeat.IntentSeq = seq + 2
		f.Must(f.Publish(ctx, repeat))
	}
	var footprint Footprint
	for v, err := range f.StoredVerdicts(ctx, "*", "*", "*", Range{}) {
		f.Must(err)
		footprint.Verdicts = append(footprint.Verdicts, v.Seq)
	}

	erased.Erased = true
	f.Must(f.PublishErased(ctx, erased))
	f.Must(f.RemoveFootprint(ctx, footprint))
	f.Crash()

	for v, err := range f.StoredVerdicts(ctx, "*", "*", "*", Range{}) {
		f.Must(err)
		if strings.Contains(string(v.Data), "private") {
			t.Fatalf("the store has %s", v.Data)
		}
	}
}
