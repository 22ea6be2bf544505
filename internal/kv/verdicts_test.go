package kv

import (
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

func TestAnswersToOneKeyAreBounded(t *testing.T) {
	f := newTestStore(t)
	first := wire.Verdict{Agent: "writer", Target: "blog", Key: "k", Task: task.NewID(task.Owner{Agent: "writer"}.RecordKey("k"), 1), Status: wire.Confirmed, Final: true}
	f.Must(f.Publish(t.Context(), first))
	for seq := range uint64(maxAnswers + 10) {
		repeat := first
		repeat.Repeat = true
		repeat.IntentSeq = seq
		f.Must(f.Publish(t.Context(), repeat))
		repeat.Task = task.MessageID("writer", seq, time.Now())
		repeat.Status = wire.Conflict
		repeat.Reason = wire.KeyReused
		f.Must(f.Publish(t.Context(), repeat))
	}
	stored, err := f.Stored(t.Context(), first)
	f.Must(err)
	if !stored || f.Count(f.Verdicts.name) != 1+2*maxAnswers {
		t.Errorf("%d verdicts are stored, and the task's own: %t", f.Count(f.Verdicts.name), stored)
	}
}
