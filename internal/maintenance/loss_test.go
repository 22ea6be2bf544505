package maintenance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
	"github.com/writeproof/writeproof/test/rig"
)

// finish stores a task at revision 2 and its verdict, with or without the headers that the first release lacks.
func (f *testStore) finish(key string, firstRelease bool) wire.Verdict {
	recordKey := task.Owner{Agent: "writer"}.RecordKey(key)
	v := wire.Verdict{
		Task: task.NewID(recordKey, 1), Revision: 2, IntentSeq: 1, Agent: "writer", Key: key, Target: "blog",
		Status: wire.Confirmed, Final: true, At: time.Now(),
	}
	f.putRecord(v, firstRelease)
	if firstRelease {
		data, err := kv.Encode(v)
		f.Must(err)
		f.Put(wire.VerdictStream, "writer.blog.confirmed."+v.Task, nil, string(data))
	} else {
		f.Must(f.Publish(f.Context(), v))
	}
	return v
}

func withRevision(revision int) nats.Header {
	return nats.Header{"Writeproof-Revision": {strconv.Itoa(revision)}}
}

func (f *testStore) putRecord(v wire.Verdict, firstRelease bool) {
	header := withRevision(v.Revision)
	if firstRelease {
		header = nil
	}
	record := fmt.Appendf(nil, `{"format":1,"id":%q,"agent":"writer","target":"blog","intent_seq":1,"revision":%d,"status":"confirmed"}`+"\n"+`{"key":%q,"operation":"create"}`,
		v.Task, v.Revision, v.Key)
	f.Put(kv.TaskStream, "t."+task.Owner{Agent: "writer"}.RecordKey(v.Key), header, string(record))
}

func (f *testStore) create(ctx context.Context, key string) error {
	in, err := intent.Parse([]byte(`{"key": "` + key + `", "operation": "create"}`))
	f.Must(err)
	return f.Save(ctx, task.New("writer", "blog", in, in.Fingerprint("blog"), 1, time.Now()))
}

func (f *testStore) expectLost(want ...string) {
	f.Helper()
	var lost []string
	f.Must(LostRecords(f.Context(), f.Store, func(v wire.Verdict) error {
		lost = append(lost, v.Key)
		return nil
	}))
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
			invalid := verdicts["whole"]
			repeat := verdicts["whole"]
			expired := verdicts["whole"]
			invalid.Key = "invalid"
			invalid.Task = task.MessageID("writer", 2, time.Now())
			invalid.Status = wire.Rejected
			repeat.Key = "repeat"
			repeat.Task = task.NewID(task.Owner{Agent: "writer"}.RecordKey("repeat"), 1)
			repeat.Repeat = true
			expired.Key = "expired"
			expired.Task = task.NewID(task.Owner{Agent: "writer"}.RecordKey("expired"), 1)
			expired.At = time.Now().Add(-2 * time.Hour)
			f.Must(errors.Join(f.Publish(ctx, invalid), f.Publish(ctx, repeat), f.Publish(ctx, expired)))
			f.expectLost()

			older := verdicts["older"]
			newer := verdicts["newer"]
			older.Revision = 1
			newer.Revision = 3
			f.putRecord(older, firstRelease)
			f.putRecord(newer, firstRelease)
			f.Must(f.Tasks.Purge(ctx, jetstream.WithPurgeSubject(kv.KeySubject("t."+task.Owner{Agent: "writer"}.RecordKey("missing")))))
			f.Put(kv.TaskStream, "t."+task.Owner{Agent: "writer"}.RecordKey("garbage"), nil, "garbage")
			f.expectLost("missing", "older")
		})
	}
}

func TestMissingBucketIsNotMadeAnew(t *testing.T) {
	f := newTestStore(t)
	f.Must(f.JS.DeleteStream(t.Context(), kv.TaskStream))
	if err := f.SetUpAgain(t.Context()); !errors.Is(err, kv.ErrLost) {
		t.Errorf("got %v", err)
	}
}

func TestRecordWithABadChecksumIsDamagedAndNeverNew(t *testing.T) {
	f := newTestStore(t)
	for _, key := range []string{"before", "flipped", "after"} {
		f.finish(key, false)
	}
	f.FlipBit(kv.TaskStream, "flipped")
	key := task.Owner{Agent: "writer"}.RecordKey("flipped")
	if err := f.create(t.Context(), "flipped"); !errors.Is(err, task.ErrConflict) {
		t.Fatalf("creating the task again gave %v", err)
	}
	_, err := f.Load(t.Context(), key)
	if damage, damaged := errors.AsType[*task.DamagedError](err); !damaged || damage.KVRevision != 2 {
		t.Fatalf("after the conflict, a read gave %v", err)
	}

	f.Store = f.otherWorker(config.Storage{})
	f.expectLost()
	if _, err := f.Load(t.Context(), key); !task.Unreadable(err) {
		t.Errorf("after the check, a read gave %v", err)
	}
}

// BenchmarkCheckRecords times the check at a worker's start, on records and verdicts of the usual size.
func BenchmarkCheckRecords(b *testing.B) {
	const tasks = 50_000
	store, err := kv.BeginRestore(b.Context(), rig.New(b).Conn, kv.Settings{Replicas: 1, Retention: time.Hour}, 1)
	rig.Check(b, err)
	body := bytes.Repeat([]byte("x"), 1400)
	for i := range tasks {
		key := task.Owner{Agent: "writer"}.RecordKey(strconv.Itoa(i))
		for _, subject := range []string{kv.KeySubject("t." + key), wire.VerdictSubject("writer", "blog", "confirmed", task.NewID(key, 1))} {
			rig.Check(b, store.Put(b.Context(), kv.Exported{Subject: subject, Header: withRevision(2), Data: body}))
		}
	}
	rig.Check(b, store.Flush(b.Context()))
	for b.Loop() {
		rig.Check(b, LossCheck{Store: store.Store}.checkRecords(b.Context()))
	}
	b.ReportMetric(tasks*float64(b.N)/b.Elapsed().Seconds(), "tasks/s")
}

func TestKeyWithADamagedVerdictAndNoRecordIsNeverNew(t *testing.T) {
	f := newTestStore(t)
	key := task.Owner{Agent: "writer"}.RecordKey("k")
	f.Put(wire.VerdictStream, "writer.blog.confirmed."+task.NewID(key, 1), withRevision(2), "damaged")
	f.Must(f.lossCheck().checkRecords(t.Context()))
	if _, err := f.Load(t.Context(), key); !task.Unreadable(err) {
		t.Errorf("got %v", err)
	}
}

func TestNoTaskIsMadeBetweenARestartOfNATSAndTheCheck(t *testing.T) {
	f := newTestStore(t)
	f.finish("done", false)
	f.Must(f.lossCheck().checkRecords(t.Context()))
	f.Crash()
	short, cancel := context.WithTimeout(t.Context(), 4*kv.CheckPoll)
	defer cancel()
	if err := f.create(short, "new"); !errors.Is(err, context.DeadlineExceeded) || f.Count(kv.TaskStream) != 1 {
		t.Errorf("before the check, got %v", err)
	}
	f.Must(f.lossCheck().checkRecords(t.Context()))
	f.Must(f.create(t.Context(), "new"))

	f.Must(f.Tasks.Purge(t.Context()))
	f.Crash()
	if err := f.lossCheck().checkRecords(t.Context()); !errors.Is(err, kv.ErrLost) || !errors.Is(f.create(t.Context(), "done"), kv.ErrLost) {
		t.Errorf("after a loss, the check gives %v", err)
	}
}
