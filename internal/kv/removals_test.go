package kv

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// crash restarts the server without the indexes that it writes when it stops, as after kill -9.
func (f *testStore) crash() {
	f.restartServer(func() {
		f.must(filepath.WalkDir(f.server.Data(), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == "index.db" {
				err = os.Remove(path)
			}
			return err
		}))
	})
	f.until("JetStream", func() bool { _, err := f.Tasks.State(f.Context()); return err == nil })
}

// shortenRetention returns once all that is stored has outlived the retention.
func (f *testStore) shortenRetention() {
	config := f.Verdicts.CachedInfo().Config
	config.MaxAge, config.Duplicates = shortestWindow, shortestWindow
	_, err := f.JS.UpdateStream(f.Context(), config)
	f.must(err)
	time.Sleep(shortestWindow)
}

// end stores a later revision of a task, which is final.
func (f *fixture) end(t *task.Task) {
	t.Status = wire.Rejected
	t.BumpRevision(time.Now())
	f.must(f.Save(f.Context(), t))
}

func (f *fixture) has(t *task.Task) bool {
	_, err := f.Load(f.Context(), t.RecordKey())
	if errors.Is(err, task.ErrMissing) {
		return false
	}
	f.must(err)
	return true
}

func TestRemovedValuesStayRemovedAfterACrash(t *testing.T) {
	f := setUpJanitor(t)
	ctx := t.Context()
	open := f.store("open", 1, wire.AwaitingApproval, func(*task.Task) {})
	slow := f.store("slow", 2, wire.DeadLetter, func(*task.Task) {})
	f.pass() // both outlive the retention
	quick := f.store("quick", 3, wire.Submitted, func(t *task.Task) { t.UseLock("post") })
	lock := task.Lock{Task: open.ID}
	f.must(f.SaveLock(ctx, "post", &lock))
	lock.Task = quick.ID
	f.must(f.SaveLock(ctx, "post", &lock))
	f.end(slow)
	f.end(quick)
	f.pass()

	f.crash()
	if n := f.count(f.Tasks); n != 4 {
		t.Fatalf("NATS has %d values, so it has not brought the three back, and this test shows nothing", n)
	}
	if f.has(slow) || f.has(quick) || f.lock("post").Task != "" || !f.has(open) {
		t.Error("want only the open task")
	}
	command, err := Open(ctx, f.Conn)
	f.must(err)
	_, err = command.Export(ctx, func(e Exported) error {
		if key, _ := e.RecordKey(); e.Part == BucketPart && key != open.RecordKey() {
			t.Errorf("a backup has %s", e.Subject)
		}
		return nil
	})
	f.must(err)

	again := f.store("quick", 4, wire.Pending, func(*task.Task) {})
	f.pass()
	if n := f.count(f.Tasks); n != 2 || !f.has(again) || !f.has(open) {
		t.Errorf("want the open task and the new one under a removed key, and the bucket has %d values", n)
	}
}

func TestLostRemovalsHideNoTask(t *testing.T) {
	for name, lose := range map[string]func(*fixture){
		"purged": func(f *fixture) { f.must(f.removals.Purge(f.Context())) },
		"damaged": func(f *fixture) {
			for i := range removalParts {
				f.must(f.removals.put(f.Context(), strconv.Itoa(i), nil, []byte(`{"format": 3, "through": 999, "kept": "AA=="}`)))
			}
		},
		"the bucket is made anew": func(f *fixture) {
			f.must(errors.Join(f.JS.DeleteStream(f.Context(), wire.VerdictStream), f.JS.DeleteStream(f.Context(), TaskStream)))
			f.must(f.SetUpAgain(f.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUpJanitor(t)
			var open []*task.Task
			fill := func(round string) {
				for i := range 2 * removalParts {
					open = append(open, f.store(fmt.Sprint(round, i), 1, wire.NeedsReview, func(*task.Task) {}))
				}
			}
			fill("before")
			f.pass()
			lose(f)
			if f.count(f.Tasks) == 0 {
				open = nil
			}
			fill("after")
			fill("later")
			f.pass()
			f.pass()
			for _, o := range open {
				if !f.has(o) {
					t.Fatalf("%s is gone", o.Intent.Key)
				}
			}
		})
	}
}

func TestRemovedEntriesStayRemovedAfterACrash(t *testing.T) {
	f := setUpJanitor(t)
	ctx := t.Context()
	for _, id := range []string{"stays", "goes"} {
		batch := Batch{ID: id, Target: id, Reason: wire.UnknownTarget}
		for revision := 1; revision <= 3; revision++ {
			for _, status := range []wire.Status{wire.NeedsReview, wire.DeadLetter} {
				f.must(f.Enqueue(ctx, wire.Verdict{Agent: "writer", Target: "blog", Task: id, Revision: revision, Status: status}, nil))
			}
			f.must(errors.Join(f.SetTimer(ctx, task.Timer{Task: id}), f.SaveBatch(ctx, &batch), f.saveWorker(ctx, WorkerInfo{ID: id})))
		}
		if id == "goes" {
			f.must(f.Dequeue(ctx, wire.Verdict{Agent: "writer", Target: "blog", Task: id, Revision: 4}))
			f.must(errors.Join(f.timers.removeKey(ctx, id), f.RetireBatch(ctx, batch), f.removeWorker(ctx, id)))
		}
	}
	f.crash()
	for stream, want := range map[*Stream]int{f.Reviews: 1, f.DeadLetters: 1, f.timers: 1, f.batches: 2, f.workers: 2} {
		if n := f.count(stream); n != want {
			t.Errorf("%s has %d messages, want %d", stream.name, n, want)
		}
	}
}

func TestValueThatACrashLeftBesideItsSuccessorIsPurged(t *testing.T) {
	f := newTestStore(t)
	for _, value := range []string{"old", "new"} {
		_, err := f.JS.Publish(t.Context(), f.Reviews.subject("writer.blog.id"), []byte(value))
		f.must(err)
	}
	f.must(f.SetUpAgain(t.Context()))
	m, err := f.Reviews.next(t.Context(), "writer.blog.id", 0)
	if err != nil || m == nil || string(m.Data) != "new" {
		t.Errorf("the first value is %+v (%v)", m, err)
	}
}

// storeAsRelease stores an open task in the format of the last release.
func (f *fixture) storeAsRelease(key string, status wire.Status, driver task.Driver) *task.Task {
	t := f.store(key, 99, status, func(t *task.Task) { t.Driver = driver })
	data, err := t.Encode()
	f.must(err)
	data = bytes.Replace(data, fmt.Appendf(nil, `"format":%d`, task.Format), []byte(`"format":2`), 1)
	f.must(f.Tasks.put(f.Context(), taskPrefix+t.RecordKey(), nil, data))
	return t
}

func TestTasksThatCameBackUnderAnEarlierReleaseAreRemoved(t *testing.T) {
	for name, remove := range map[string]func(*fixture){
		"at the start": func(f *fixture) {
			f.shortenRetention()
			f.must(f.RemoveReturned(f.Context()))
		},
		"by the janitor": (*fixture).pass,
	} {
		t.Run(name, func(t *testing.T) {
			f := setUpJanitor(t)
			ctx, gone := t.Context(), task.Driver{Seq: 99}
			f.must(f.Intents.put(ctx, "writer.blog", nil, []byte("{}")))
			open := map[string]*task.Task{"of this release": f.store("new", 99, wire.Submitted, func(*task.Task) {})}
			open["driven"] = f.storeAsRelease("driven", wire.Submitted, task.Driver{Seq: 1})
			for key, status := range map[string]wire.Status{"review": wire.NeedsReview, "dead": wire.DeadLetter} {
				open[key] = f.storeAsRelease(key, status, gone)
				f.must(f.Enqueue(ctx, open[key].Verdict(), nil))
			}
			for _, key := range []string{"woken", "timed", "waiting"} {
				open[key] = f.storeAsRelease(key, wire.Pending, gone)
			}
			f.must(f.Decide(ctx, task.Decision{Task: open["woken"].ID, Target: "blog", Action: task.Wake}))
			f.must(f.SetTimer(ctx, task.Timer{Task: open["timed"].ID}))
			f.must(f.waiters.put(ctx, "list."+open["waiting"].ID+"-0", nil, []byte("damaged")))

			declined := f.storeAsRelease("declined", wire.AwaitingApproval, gone)
			earlierWait := declined.Verdict()
			earlierWait.Revision--
			f.must(errors.Join(f.Enqueue(ctx, earlierWait, nil), f.SetTimer(ctx, task.Timer{Task: declined.ID})))
			returned := []*task.Task{declined, f.storeAsRelease("confirmed", wire.Submitted, gone), f.storeAsRelease("discarded", wire.DeadLetter, gone)}

			f.must(f.RemoveReturned(ctx))
			if !f.has(declined) {
				t.Error("a task was removed within the retention")
			}
			remove(f)
			for _, r := range returned {
				if f.has(r) {
					t.Errorf("%s is still there", r.Intent.Key)
				}
			}
			for key, o := range open {
				if !f.has(o) {
					t.Errorf("the open task %q was removed", key)
				}
			}
			if n := f.count(f.Reviews); n != 1 {
				t.Errorf("the review queue has %d entries", n)
			}
		})
	}
}
