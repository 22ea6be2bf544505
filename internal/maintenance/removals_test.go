package maintenance

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// end stores a later revision of a task, which is final.
func (f *fixture) end(t *task.Task) {
	t.Status = wire.Rejected
	t.BumpRevision(time.Now())
	f.Must(f.Save(f.Context(), t))
}

func (f *fixture) has(t *task.Task) bool {
	_, err := f.Load(f.Context(), t.RecordKey())
	if errors.Is(err, task.ErrMissing) {
		return false
	}
	f.Must(err)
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
	f.Must(f.SaveLock(ctx, "post", &lock))
	lock.Task = quick.ID
	f.Must(f.SaveLock(ctx, "post", &lock))
	f.end(slow)
	f.end(quick)
	f.pass()

	f.Crash()
	if n := f.Count(kv.TaskStream); n != 4 {
		t.Fatalf("NATS has %d values, so it has not brought the three back, and this test shows nothing", n)
	}
	if f.has(slow) || f.has(quick) || f.lock("post").Task != "" || !f.has(open) {
		t.Error("want only the open task")
	}
	command, err := kv.Open(ctx, f.Conn)
	f.Must(err)
	_, err = command.Export(ctx, func(e kv.Exported) error {
		if key, _ := e.RecordKey(); e.Part == kv.BucketPart && key != open.RecordKey() {
			t.Errorf("a backup has %s", e.Subject)
		}
		return nil
	})
	f.Must(err)

	again := f.store("quick", 4, wire.Pending, func(*task.Task) {})
	f.pass()
	if n := f.Count(kv.TaskStream); n != 2 || !f.has(again) || !f.has(open) {
		t.Errorf("want the open task and the new one under a removed key, and the bucket has %d values", n)
	}
}

// removalParts is the number of values in which package kv records its removals.
const removalParts = 32

func TestLostRemovalsHideNoTask(t *testing.T) {
	for name, lose := range map[string]func(*fixture){
		"purged": func(f *fixture) { f.Must(f.Stream(removalStream).Purge(f.Context())) },
		"damaged": func(f *fixture) {
			for i := range removalParts {
				f.Put(removalStream, strconv.Itoa(i), nil, `{"format": 3, "through": 999, "kept": "AA=="}`)
			}
		},
		"the bucket is made anew": func(f *fixture) {
			f.Must(errors.Join(f.JS.DeleteStream(f.Context(), wire.VerdictStream), f.JS.DeleteStream(f.Context(), kv.TaskStream)))
			f.Must(f.SetUpAgain(f.Context()))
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
			if f.Count(kv.TaskStream) == 0 {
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

// storeAsRelease stores an open task in the format of the last release.
func (f *fixture) storeAsRelease(key string, status wire.Status, driver task.Driver) *task.Task {
	t := f.store(key, 99, status, func(t *task.Task) { t.Driver = driver })
	data, err := t.Encode()
	f.Must(err)
	data = bytes.Replace(data, fmt.Appendf(nil, `"format":%d`, task.Format), []byte(`"format":2`), 1)
	f.Put(kv.TaskStream, "t."+t.RecordKey(), nil, string(data))
	return t
}

func TestTasksThatCameBackUnderAnEarlierReleaseAreRemoved(t *testing.T) {
	for name, remove := range map[string]func(*fixture){
		"at the start": func(f *fixture) {
			f.shortenRetention()
			f.Must(f.lossCheck().removeReturned(f.Context()))
		},
		"by the janitor": (*fixture).pass,
	} {
		t.Run(name, func(t *testing.T) {
			f := setUpJanitor(t)
			ctx := t.Context()
			gone := task.Driver{Seq: 99}
			f.Put(wire.IntentStream, "writer.blog", nil, "{}")
			open := map[string]*task.Task{"of this release": f.store("new", 99, wire.Submitted, func(*task.Task) {})}
			open["driven"] = f.storeAsRelease("driven", wire.Submitted, task.Driver{Seq: 1})
			for key, status := range map[string]wire.Status{"review": wire.NeedsReview, "dead": wire.DeadLetter} {
				open[key] = f.storeAsRelease(key, status, gone)
				f.Must(f.Enqueue(ctx, open[key].Verdict(), nil))
			}
			for _, key := range []string{"woken", "timed", "waiting"} {
				open[key] = f.storeAsRelease(key, wire.Pending, gone)
			}
			f.Must(f.Decide(ctx, task.Decision{Task: open["woken"].ID, Target: "blog", Action: task.Wake}))
			f.Must(f.SetTimer(ctx, task.Timer{Task: open["timed"].ID}))
			f.Put(waiterStream, "list."+open["waiting"].ID+"-0", nil, "damaged")

			declined := f.storeAsRelease("declined", wire.AwaitingApproval, gone)
			earlierWait := declined.Verdict()
			earlierWait.Revision--
			f.Must(errors.Join(f.Enqueue(ctx, earlierWait, nil), f.SetTimer(ctx, task.Timer{Task: declined.ID})))
			returned := []*task.Task{declined, f.storeAsRelease("confirmed", wire.Submitted, gone), f.storeAsRelease("discarded", wire.DeadLetter, gone)}

			f.Must(f.lossCheck().removeReturned(ctx))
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
			if n := f.Count(kv.ReviewStream); n != 1 {
				t.Errorf("the review queue has %d entries", n)
			}
		})
	}
}
