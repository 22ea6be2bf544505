package kv

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/test/rig"
)

// finish stores a task at revision 2 and its verdict, with or without the headers that the first release lacks.
func (f *testStore) finish(key string, firstRelease bool) wire.Verdict {
	recordKey := task.RecordKey("writer", key)
	v := wire.Verdict{
		Task: task.NewID(recordKey, 1), Revision: 2, IntentSeq: 1, Agent: "writer", Key: key, Target: "blog",
		Status: wire.Confirmed, Final: true, At: time.Now(),
	}
	f.putRecord(v, firstRelease)
	if firstRelease {
		data, err := Encode(v)
		f.must(errors.Join(err, f.Verdicts.put(f.Context(), verdictKey(v), nil, data)))
	} else {
		f.must(f.Publish(f.Context(), v))
	}
	return v
}

func (f *testStore) putRecord(v wire.Verdict, firstRelease bool) {
	header := withRevision(v.Revision)
	if firstRelease {
		header = nil
	}
	record := fmt.Appendf(nil, `{"format":1,"id":%q,"agent":"writer","target":"blog","intent_seq":1,"revision":%d,"status":"confirmed"}`+"\n"+`{"key":%q,"operation":"create"}`,
		v.Task, v.Revision, v.Key)
	f.must(f.Tasks.put(f.Context(), taskPrefix+task.RecordKey("writer", v.Key), header, record))
}

func (f *testStore) expectLost(want ...string) {
	f.Helper()
	var lost []string
	f.must(f.LostRecords(f.Context(), func(v wire.Verdict) error { lost = append(lost, v.Key); return nil }))
	if !slices.Equal(lost, want) {
		f.Errorf("lost %v, want %v", lost, want)
	}
}

func TestMissingAndOlderRecordsAreLost(t *testing.T) {
	for _, firstRelease := range []bool{false, true} {
		t.Run(fmt.Sprint("first release: ", firstRelease), func(t *testing.T) {
			f := newTestStore(t)
			ctx := t.Context()
			verdicts := map[string]wire.Verdict{}
			for _, key := range []string{"whole", "missing", "older", "newer", "garbage"} {
				verdicts[key] = f.finish(key, firstRelease)
			}
			// None of these three needs a record.
			invalid, repeat, expired := verdicts["whole"], verdicts["whole"], verdicts["whole"]
			invalid.Key, invalid.Task, invalid.Status = "invalid", task.MessageID("writer", 2, time.Now()), wire.Rejected
			repeat.Key, repeat.Task, repeat.Repeat = "repeat", task.NewID(task.RecordKey("writer", "repeat"), 1), true
			expired.Key, expired.Task, expired.At = "expired", task.NewID(task.RecordKey("writer", "expired"), 1), time.Now().Add(-2*time.Hour)
			f.must(errors.Join(f.Publish(ctx, invalid), f.Publish(ctx, repeat), f.Publish(ctx, expired)))
			f.expectLost()

			older, newer := verdicts["older"], verdicts["newer"]
			older.Revision, newer.Revision = 1, 3
			f.putRecord(older, firstRelease)
			f.putRecord(newer, firstRelease)
			f.must(f.Tasks.removeKey(ctx, taskPrefix+task.RecordKey("writer", "missing")))
			f.must(f.Tasks.put(ctx, taskPrefix+task.RecordKey("writer", "garbage"), nil, []byte("garbage")))
			f.expectLost("missing", "older")
		})
	}
}

func TestMissingBucketIsNotMadeAnew(t *testing.T) {
	f := newTestStore(t)
	f.must(f.JS.DeleteStream(t.Context(), TaskStream))
	if err := f.SetUpAgain(t.Context()); !errors.Is(err, ErrLost) {
		t.Errorf("got %v", err)
	}
}

func TestRecordWithABadChecksumIsDamagedAndNeverNew(t *testing.T) {
	f := newTestStore(t)
	for _, key := range []string{"before", "flipped", "after"} {
		f.finish(key, false)
	}
	f.flipBit(TaskStream)
	key := task.RecordKey("writer", "flipped")
	if _, err := f.Tasks.compareAndSet(t.Context(), taskPrefix+key, nil, []byte("new"), 0); !errors.Is(err, task.ErrConflict) {
		t.Fatalf("creating the task again gave %v", err)
	}
	_, err := f.Load(t.Context(), key)
	if damage, damaged := errors.AsType[*task.DamagedError](err); !damaged || damage.KVRevision != 2 {
		t.Fatalf("after the conflict, a read gave %v", err)
	}

	f.Tasks.unreadable.Clear() // as in a worker that has just started
	f.expectLost()
	if _, err := f.Load(t.Context(), key); !task.Unreadable(err) {
		t.Errorf("after the check, a read gave %v", err)
	}
}

// BenchmarkCheckRecords times the check at a worker's start, on records and verdicts of the usual size.
func BenchmarkCheckRecords(b *testing.B) {
	const tasks = 50_000
	store, err := BeginRestore(b.Context(), rig.New(b).Conn, Settings{Replicas: 1, Retention: time.Hour}, 1)
	rig.Check(b, err)
	body := bytes.Repeat([]byte("x"), 1400)
	for i := range tasks {
		key := task.RecordKey("writer", strconv.Itoa(i))
		for _, subject := range []string{KeySubject(taskPrefix + key), wire.VerdictSubject("writer", "blog", "confirmed", task.NewID(key, 1))} {
			rig.Check(b, store.Put(b.Context(), Exported{Subject: subject, Header: withRevision(2), Data: body}))
		}
	}
	rig.Check(b, store.Flush(b.Context()))
	for b.Loop() {
		rig.Check(b, store.CheckRecords(b.Context()))
	}
	b.ReportMetric(tasks*float64(b.N)/b.Elapsed().Seconds(), "tasks/s")
}
