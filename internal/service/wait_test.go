package service_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
	"github.com/writeproof/writeproof/test/rig"
)

// pendingTask is a stored task on a real server with no worker.
type pendingTask struct {
	*service.Tasks
	store *kv.Store
	task  *task.Task
}

func openStore(t testing.TB) *kv.Store {
	t.Helper()
	store, err := kv.SetUp(t.Context(), rig.New(t).Conn, kv.Settings{Replicas: 1, Retention: time.Hour})
	rig.Check(t, err)
	return store
}

func addPending(t testing.TB, store *kv.Store, seq uint64) pendingTask {
	t.Helper()
	in, err := intent.Parse(fmt.Appendf(nil, `{"key": "k%d", "operation": "create_post"}`, seq))
	rig.Check(t, err)
	pending := task.New("writer", "blog", in, in.Fingerprint("blog"), seq, time.Now())
	pending.BumpRevision(time.Now())
	rig.Check(t, store.Save(t.Context(), pending))
	return pendingTask{service.NewTasks(store), store, pending}
}

// finishDuringWait confirms the task just after a wait's first read, and returns what the wait saw last.
func (p pendingTask) finishDuringWait(t testing.TB, firstPause time.Duration, publish bool) (seen wire.Status) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	p.WaitUntil(ctx, p.task.Owner(), p.task.Intent.Key, firstPause, func() bool {
		item, err := p.Get(ctx, service.Ref{Task: p.task.ID})
		rig.Check(t, err)
		seen = item.Verdict.Status
		if seen.Final() {
			return true
		}
		rig.Check(t, p.task.Finish(wire.Confirmed, wire.Written, "So it is."))
		p.task.BumpRevision(time.Now())
		rig.Check(t, p.store.Save(ctx, p.task))
		if publish {
			rig.Check(t, p.store.Publish(ctx, p.task.Verdict()))
		}
		return false
	})
	return seen
}

func TestWaitEndsAlthoughNoVerdictArrives(t *testing.T) {
	t.Parallel()
	seen := addPending(t, openStore(t), 1).finishDuringWait(t, time.Millisecond, false)
	rig.Equal(t, "the status", seen, wire.Confirmed)
}

func TestVerdictEndsAWaitBeforeItsNextPoll(t *testing.T) {
	t.Parallel()
	seen := addPending(t, openStore(t), 1).finishDuringWait(t, 24*time.Hour, true)
	rig.Equal(t, "the status", seen, wire.Confirmed)
}

// BenchmarkWait times a wait for a task that ends at once, with the verdict's signal and without it.
func BenchmarkWait(b *testing.B) {
	store, seq := openStore(b), uint64(0)
	for name, publish := range map[string]bool{"watch and poll": true, "poll alone": false} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				seq++
				addPending(b, store, seq).finishDuringWait(b, service.PollInterval, publish)
			}
		})
	}
}
