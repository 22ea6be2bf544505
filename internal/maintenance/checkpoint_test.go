package maintenance

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/loop"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// startWorker opens the store with nothing in memory, and checks it as a worker does.
func (f *testStore) startWorker() error {
	store, err := kv.SetUp(f.Context(), f.Conn, kv.Settings{Replicas: 1, Retention: time.Hour, DigestFiles: f.Digest})
	f.Must(err)
	f.Store = store
	return f.lossCheck().checkRecords(f.Context())
}

func (f *testStore) stopWorker() { f.lossCheck().LeaveCheckpoint() }

func (f *testStore) begin(key string) *task.Task {
	in, err := intent.Parse([]byte(`{"key": "` + key + `", "operation": "create"}`))
	f.Must(err)
	t := task.New("writer", "blog", in, in.Fingerprint("blog"), 1, time.Now())
	t.BumpRevision(time.Now())
	f.Must(f.Save(f.Context(), t))
	return t
}

// work makes a task, finishes it in a second revision, and publishes its verdict.
func (f *testStore) work(key string) {
	t := f.begin(key)
	f.Must(t.Finish(wire.Rejected, wire.Expired, "It has expired."))
	t.BumpRevision(time.Now())
	f.Must(errors.Join(f.Save(f.Context(), t), f.Publish(f.Context(), t.Verdict())))
}

func recordKeyOf(key string) string { return task.Owner{Agent: "writer"}.RecordKey(key) }

func (f *testStore) purgeRecord(key string) {
	f.Must(f.Stream(kv.TaskStream).Purge(f.Context(), jetstream.WithPurgeSubject(kv.KeySubject("t."+recordKeyOf(key)))))
}

// workBetweenFiles leaves some tasks in the third of five files, which NATS does not read at its start.
func (f *testStore) workBetweenFiles(startWorker func() error) {
	fill := func(name string) {
		for i := range 20 {
			_, err := f.JS.Publish(f.Context(), kv.KeySubject("l."+name+strconv.Itoa(i)), make([]byte, 500_000))
			f.Must(err)
		}
	}
	f.Must(startWorker())
	fill("before")
	for i := range 12 {
		f.work(strconv.Itoa(i))
	}
	fill("after")
	f.Must(startWorker()) // the filling was not the worker's doing, and would keep it from leaving a checkpoint
}

// decay damages one task's record in a file, which keeps its size and its time.
func (f *testStore) decay(block string) {
	before, err := os.Stat(block)
	f.Must(err)
	data, err := os.ReadFile(block)
	f.Must(err)
	record := bytes.Index(data, []byte(recordKeyOf("5")))
	clear(data[record-200 : record+200])
	f.Must(os.WriteFile(block, data, 0o600))
	f.Must(os.Chtimes(block, time.Time{}, before.ModTime()))
}

func TestCleanRestartNeedsNoSearch(t *testing.T) {
	f := newTestStore(t)
	f.Must(f.startWorker())
	for round, between := range []func(){func() {}, func() { f.Restart(func() {}) }, func() { f.Restart(func() {}) }} {
		f.work(strconv.Itoa(round))
		f.Must(f.RemoveRevision(t.Context(), f.begin("removed")))
		f.stopWorker()
		between()
		f.Must(f.startWorker())
		if f.LastCheck().Spared == 0 {
			t.Fatalf("start %d searched the store", round)
		}
	}
	f.stopWorker()
	f.Must(f.startWorker())
	if f.LastCheck().Spared != 0 {
		t.Error("a fourth start in a row did not search the store")
	}
	f.Must(f.startWorker())
	if f.LastCheck().Spared != 0 {
		t.Error("a start after a worker's crash did not search the store")
	}
}

func TestCheckpointHidesNoLoss(t *testing.T) {
	const victim = "3"
	type step func(*testStore)
	nothing := func(*testStore) {}
	purge := func(f *testStore) { f.purgeRecord(victim) }
	for name, test := range map[string]struct{ running, stopped step }{
		"purged while it ran":     {purge, nothing},
		"purged while it stopped": {nothing, purge},
		"purged, and another key made in its place": {func(f *testStore) {
			purge(f)
			f.Put(kv.TaskStream, "l.other", nil, "{}")
		}, nothing},
		"deleted with the KV API": {func(f *testStore) {
			f.Put(kv.TaskStream, "t."+recordKeyOf(victim), nats.Header{"KV-Operation": {"DEL"}}, "")
		}, nothing},
		"a file that is gone": {nothing, func(f *testStore) {
			f.Restart(func() { f.Must(os.Remove(f.Block(kv.TaskStream, 1))) })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTestStore(t)
			f.Must(f.startWorker())
			for i := range 12 {
				f.work(strconv.Itoa(i))
			}
			test.running(f)
			f.stopWorker()
			test.stopped(f)
			for range 2 {
				if err := f.startWorker(); !errors.Is(err, kv.ErrLost) {
					t.Fatalf("got %v", err)
				}
				f.stopWorker()
			}
			f.Restart(func() {})
			listed := 0
			f.Must(LostRecords(t.Context(), f.Store, func(wire.Verdict) error {
				listed++
				return nil
			}))
			if listed == 0 {
				t.Error("a repair would find nothing to rebuild")
			}
		})
	}
}

func TestCheckpointHidesNoDecayedFile(t *testing.T) {
	f := newTestStore(t)
	f.workBetweenFiles(f.startWorker)
	f.stopWorker()
	f.Restart(func() { f.decay(f.Block(kv.TaskStream, 3)) })
	if err := f.startWorker(); !errors.Is(err, kv.ErrLost) {
		t.Errorf("got %v", err)
	}
}

func TestSearchThatWasSparedIsMadeBesideTheWork(t *testing.T) {
	f := newTestStore(t)
	f.Must(f.startWorker())
	f.work("k")
	f.stopWorker()
	f.Must(f.startWorker())
	f.purgeRecord("k")

	var failure error
	err := f.lossCheck().MakeUpSearch(func(err error) { failure = err }).Pass(t.Context())
	if !errors.Is(err, loop.ErrDone) || !errors.Is(failure, kv.ErrLost) || !errors.Is(f.create(t.Context(), "k"), kv.ErrLost) {
		t.Fatalf("got %v and %v", err, failure)
	}
	f.stopWorker()
	if err := f.startWorker(); !errors.Is(err, kv.ErrLost) {
		t.Errorf("the next start gave %v", err)
	}
}
