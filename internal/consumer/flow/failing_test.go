package flow

import (
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/task"
)

func TestTargetFailsUntilWhatFailedWorks(t *testing.T) {
	const read, write = false, true
	var f Failing
	for i, step := range []struct {
		class          task.Class
		write, failing bool
	}{
		{task.Refused, write, false},
		{task.Unsent, read, true},
		{task.OK, read, false},
		{task.Unsent, read, true},
		{task.Unknown, write, true},
		{task.OK, read, true},
		{task.Refused, write, true},
		{task.OK, write, false},
	} {
		f = f.after(task.Response{Class: step.class}, step.write, time.Now())
		if f.IsZero() == step.failing {
			t.Fatalf("after step %d the failure is %+v", i, f)
		}
	}
}
