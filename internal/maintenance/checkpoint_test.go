package maintenance

import (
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
	store, err := kv.SetUp(f.Context(), f.Conn, kv.Settings{Replicas: 1, Retention: time.Hour, Lineage: f.Lineage()})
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

func TestCleanRestartNeedsNoSearch(t *testing.T) {
	f := newTestStore(t)
	f.Must(f.startWorker())
	searchedAt := f.LastCheck().SearchedAt
	for round, between := range []func(){func() {}, func() { f.Restart(func() {}) }, func() { f.Restart(func() {}) }} {
		f.work(strconv.Itoa(round))
		f.Must(f.RemoveRevision(t.Context(), f.begin("removed")))
		f.stopWorker()
		between()
		f.Must(f.startWorker())
		if last := f.LastCheck(); !last.FromCheckpoint || !last.SearchedAt.Equal(searchedAt) {
			t.Fatalf("start %d searched the store", round)
		}
	}
	f.Must(f.startWorker())
	if f.LastCheck().FromCheckpoint {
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
		"a bad length in the middle of a file": {nothing, func(f *testStore) {
			f.Restart(func() {
				// NATS reads no further than the last checksum at its start, so its figures stay the same.
				block := f.Block(kv.TaskStream, 1)
				data, err := os.ReadFile(block)
				f.Must(err)
				clear(data[len(data)/3 : len(data)/2])
				f.Must(os.WriteFile(block, data, 0o600))
			})
		}},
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

func TestSearchThatWasSparedIsMadeUpAfterADay(t *testing.T) {
	f := newTestStore(t)
	f.Must(f.startWorker())
	f.work("k")
	f.stopWorker()
	f.Must(f.startWorker())
	f.purgeRecord("k")

	var failure error
	pass := f.lossCheck().MakeUpSearch(func(err error) { failure = err }).Pass
	if err := pass(t.Context()); err != nil || failure != nil {
		t.Fatalf("on the first day, got %v and %v", err, failure)
	}
	aged := f.LastCheck()
	aged.SearchedAt = aged.SearchedAt.Add(-searchLasts)
	f.NoteCheck(aged, nil)
	err := pass(t.Context())
	if !errors.Is(err, loop.ErrDone) || !errors.Is(failure, kv.ErrLost) || !errors.Is(f.create(t.Context(), "k"), kv.ErrLost) {
		t.Errorf("after a day, got %v and %v", err, failure)
	}
}
