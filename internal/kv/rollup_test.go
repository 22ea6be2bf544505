package kv

import (
	"errors"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

func TestRemovedEntriesStayRemovedAfterACrash(t *testing.T) {
	f := newTestStore(t)
	ctx := t.Context()
	for _, id := range []string{"stays", "goes"} {
		batch := Batch{ID: id, Target: id, Reason: wire.UnknownTarget}
		for revision := 1; revision <= 3; revision++ {
			for _, status := range []wire.Status{wire.NeedsReview, wire.DeadLetter} {
				f.Must(f.Enqueue(ctx, wire.Verdict{Agent: "writer", Target: "blog", Task: id, Revision: revision, Status: status}, nil))
			}
			f.Must(errors.Join(f.SetTimer(ctx, task.Timer{Task: id}), f.SaveBatch(ctx, &batch), f.SaveWorker(ctx, WorkerInfo{ID: id})))
		}
		if id == "goes" {
			f.Must(f.Dequeue(ctx, wire.Verdict{Agent: "writer", Target: "blog", Task: id, Revision: 4}))
			f.Must(errors.Join(f.timers.removeKey(ctx, id), f.RetireBatch(ctx, batch), f.RemoveWorker(ctx, id)))
		}
	}
	f.Crash()
	for stream, want := range map[*Stream]int{f.Reviews: 1, f.DeadLetters: 1, f.timers: 1, f.batches: 2, f.workers: 2} {
		if n := f.Count(stream.name); n != want {
			t.Errorf("%s has %d messages, want %d", stream.name, n, want)
		}
	}
}

func TestValueThatACrashLeftBesideItsSuccessorIsPurged(t *testing.T) {
	f := newTestStore(t)
	for _, value := range []string{"old", "new"} {
		_, err := f.JS.Publish(t.Context(), f.Reviews.subject("writer.blog.id"), []byte(value))
		f.Must(err)
	}
	f.Must(f.SetUpAgain(t.Context()))
	m, err := f.Reviews.next(t.Context(), "writer.blog.id", 0)
	if err != nil || m == nil || string(m.Data) != "new" {
		t.Errorf("the first value is %+v (%v)", m, err)
	}
}
