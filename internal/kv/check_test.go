package kv

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

func TestNoTaskIsMadeBetweenARestartOfNATSAndTheCheck(t *testing.T) {
	f := newTestStore(t)
	create := func(ctx context.Context, key string) error {
		in, err := intent.Parse([]byte(`{"key": "` + key + `", "operation": "create"}`))
		f.must(err)
		return f.Save(ctx, task.New("writer", "blog", in, in.Fingerprint("blog"), 1, time.Now()))
	}
	f.finish("done", false)
	f.must(f.CheckRecords(t.Context()))
	f.crash()
	short, cancel := context.WithTimeout(t.Context(), 4*CheckPoll)
	defer cancel()
	if err := create(short, "new"); !errors.Is(err, context.DeadlineExceeded) || f.count(f.Tasks) != 1 {
		t.Errorf("before the check, got %v", err)
	}
	f.must(f.CheckRecords(t.Context()))
	f.must(create(t.Context(), "new"))

	f.must(f.Tasks.Purge(t.Context()))
	f.crash()
	if err := f.CheckRecords(t.Context()); !errors.Is(err, ErrLost) || !errors.Is(create(t.Context(), "done"), ErrLost) {
		t.Errorf("after a loss, the check gives %v", err)
	}
}
