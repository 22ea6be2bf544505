package maintenance

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// fixture has a janitor for which every task is old enough, and streams that forget nothing by themselves.
type fixture struct {
	*testStore
	retention time.Duration
	janitor   janitor
}

func setUpJanitor(t *testing.T) *fixture {
	s := newTestStore(t)
	return &fixture{testStore: s, janitor: janitor{store: s.Store}}
}

// pass has the janitor survey the unfinished work afresh, however lately it did.
func (f *fixture) pass() {
	f.janitor.queuedKeys.renewAt = time.Time{}
	f.janitor.lockUsers.renewAt = time.Time{}
	f.janitor.duplicateUsers.renewAt = time.Time{}
	f.Must(f.janitor.removeOlderThan(f.Context(), f.retention))
}

func (f *fixture) store(key string, seq uint64, status wire.Status, change func(*task.Task)) *task.Task {
	in, err := intent.Parse([]byte(`{"key": "` + key + `", "operation": "create"}`))
	f.Must(err)
	t := task.New("writer", "blog", in, in.Fingerprint("blog"), seq, time.Now())
	change(t)
	t.Status = status
	t.BumpRevision(time.Now())
	f.Must(f.Save(f.Context(), t))
	return t
}

// kept makes a pass and reports whether the task is still there.
func (f *fixture) kept(t *task.Task) bool {
	f.pass()
	return f.has(t)
}

func TestOnlyFinishedTasksOfAgeAreRemoved(t *testing.T) {
	f := setUpJanitor(t)
	waiting := f.store("a", 1, wire.NeedsReview, func(*task.Task) {})
	finished := f.store("b", 1, wire.Confirmed, func(*task.Task) {})
	f.retention = time.Hour
	if !f.kept(finished) {
		t.Error("a task was removed before its time")
	}
	f.retention = 0
	if f.kept(finished) || !f.kept(waiting) {
		t.Error("want the finished task gone and the unfinished one kept")
	}
}

func TestTaskOutlivesWhatCouldWriteOrAnnounceItAgain(t *testing.T) {
	f := setUpJanitor(t)
	ctx := t.Context()
	_, err := f.JS.Publish(ctx, wire.IntentSubject("writer", "blog"), []byte(`{"key": "queued", "operation": "create"}`))
	f.Must(err)
	f.Must(f.Decide(ctx, task.Decision{ID: "d", Target: "blog"}))
	tasks := []*task.Task{
		f.store("queued", 1, wire.Confirmed, func(*task.Task) {}),
		f.store("decided", 1, wire.Rejected, func(t *task.Task) { t.Driver = task.Driver{Decision: true, Seq: 1} }),
		f.store("announced", 1, wire.Confirmed, func(*task.Task) {}),
	}
	f.Must(f.Publish(ctx, tasks[2].Verdict()))
	if f.kept(f.store("free", 1, wire.Confirmed, func(*task.Task) {})) {
		t.Error("tasks that are still needed keep a later one")
	}
	for _, needed := range tasks {
		if !f.kept(needed) {
			t.Errorf("%s was removed while a message depends on it", needed.Intent.Key)
		}
	}

	f.Must(errors.Join(f.Intents.Purge(ctx), f.Decisions.Purge(ctx), f.Verdicts.Purge(ctx)))
	for _, unneeded := range tasks {
		if f.kept(unneeded) {
			t.Errorf("%s is kept with nothing depending on it", unneeded.Intent.Key)
		}
	}
}

// lockAfterRetention finishes a write under a lock, with intent sequence 5, and makes a pass.
func (f *fixture) lockAfterRetention(kind task.Kind, name string) task.Lock {
	holder := f.store(name, 5, wire.Confirmed, func(t *task.Task) {
		t.UseLock(name)
		t.Record(t.Claim(kind, "", task.Guarantees{}, time.Now()).N, task.Response{Class: task.OK}, task.Retry{}, false, time.Now())
	})
	f.Must(f.SaveLock(f.Context(), name, &task.Lock{Task: holder.ID}))
	if f.kept(holder) {
		f.Errorf("the holder of %s is kept", name)
	}
	return f.lock(name)
}

func (f *fixture) lock(name string) task.Lock {
	lock, err := f.LoadLock(f.Context(), name)
	f.Must(err)
	return lock
}

func TestLockIsRemovedWithItsLastTask(t *testing.T) {
	f := setUpJanitor(t)
	f.Must(f.SaveLock(t.Context(), "orphan", &task.Lock{Task: task.NewID(task.Owner{Agent: "writer"}.RecordKey("gone"), 1)}))
	f.Must(f.SaveLock(t.Context(), "released", &task.Lock{Applied: 3})) // as the first release left them
	f.lockAfterRetention(task.Create, "a")
	f.lockAfterRetention(task.Update, "b")
	if n := f.Count(kv.TaskStream); n != 0 {
		t.Errorf("%d values are left", n)
	}
}

func TestLockStaysWhileAnOlderUpdateMayStillRun(t *testing.T) {
	for name, wait := range map[string]func(*fixture) jetstream.Stream{
		"stored intent": func(f *fixture) jetstream.Stream {
			f.Put(wire.IntentStream, "writer.blog", nil, "{}")
			return f.Intents
		},
		"approval": func(f *fixture) jetstream.Stream {
			f.Must(f.Enqueue(f.Context(), f.store("old", 1, wire.AwaitingApproval, func(*task.Task) {}).Verdict(), nil))
			return f.Reviews
		},
		"wait list": func(f *fixture) jetstream.Stream {
			waiting := f.store("old", 1, wire.Pending, func(t *task.Task) { t.UseLock("post") })
			f.Must(f.AddWaiter(f.Context(), waiting.EntryIn(task.WaitersForLock("post"))))
			return f.Stream(waiterStream)
		},
		"dead letter": func(f *fixture) jetstream.Stream {
			f.Must(f.Enqueue(f.Context(), f.store("old", 1, wire.DeadLetter, func(t *task.Task) { t.UseLock("post") }).Verdict(), nil))
			if f.lockAfterRetention(task.Update, "other").KVRevision != 0 {
				f.Error("a task keeps the lock of another resource")
			}
			return f.DeadLetters
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUpJanitor(t)
			waitsIn := wait(f)
			f.lockAfterRetention(task.Update, "post")
			f.pass()
			if f.lock("post").Applied != 5 {
				t.Fatalf("the lock is %+v", f.lock("post"))
			}
			f.Must(waitsIn.Purge(t.Context()))
			f.pass()
			if f.lock("post").KVRevision != 0 {
				t.Error("the lock is kept with nothing that needs it")
			}
		})
	}
}

func TestBacklogKeepsOnlyTheTasksOfItsOwnKeys(t *testing.T) {
	f := setUpJanitor(t)
	var last jetstream.PubAckFuture
	for i := range 1100 {
		var err error
		last, err = f.JS.PublishAsync(wire.IntentSubject("writer", "paused"), fmt.Appendf(nil, `{"key": "k%d", "operation": "create"}`, i))
		f.Must(err)
		if i%100 == 99 {
			<-last.Ok()
		}
	}
	repeated := f.store("k1099", 1, wire.Confirmed, func(*task.Task) {})
	free := f.store("free", 1, wire.Confirmed, func(*task.Task) {})
	if !f.kept(repeated) || f.kept(free) {
		t.Error("want only the task whose key is queued kept")
	}
}

func TestDuplicateListStaysUntilTheIntentsOfItsWindowAreChecked(t *testing.T) {
	const same = `{"key": "late", "operation": "create"}`
	for name, c := range map[string]struct {
		wait  func(*fixture) jetstream.Stream
		keeps bool
	}{
		"stored intent":                 {queueIntent(same), true},
		"other content":                 {queueIntent(`{"key": "late", "operation": "create", "body": "other"}`), false},
		"content that is not known yet": {queueIntent(`{"key": "late", "operation": "create", "from": {"/params/id": {"key": "a", "path": "/resource/id"}}}`), true},
		"dead letter": {func(f *fixture) jetstream.Stream {
			waiting := f.store("late", 1, wire.DeadLetter, func(t *task.Task) { t.StoredAt = time.Now().Add(-time.Minute) })
			f.Must(f.Enqueue(f.Context(), waiting.Verdict(), nil))
			return f.DeadLetters
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUpJanitor(t)
			waitsIn := c.wait(f)
			list := f.store("first", 1, wire.Confirmed, func(*task.Task) {}).DuplicateListName()
			f.Must(f.SaveDuplicates(t.Context(), list, task.DuplicateList{}))
			kept := func() bool {
				f.pass()
				stored, err := f.LoadDuplicates(t.Context(), list)
				f.Must(err)
				return stored.KVRevision != 0
			}
			if got := kept(); got != c.keeps {
				t.Errorf("kept is %t", got)
			}
			f.Must(waitsIn.Purge(t.Context()))
			if kept() {
				t.Error("the list is kept with nothing that needs it")
			}
		})
	}
}

func queueIntent(data string) func(*fixture) jetstream.Stream {
	return func(f *fixture) jetstream.Stream {
		f.Put(wire.IntentStream, "writer.blog", nil, data)
		return f.Intents
	}
}
