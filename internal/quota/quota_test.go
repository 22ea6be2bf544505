package quota

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
)

func TestLedgerGoesByWhenEachIntentWasStored(t *testing.T) {
	type step struct {
		key     uint64
		minutes int64
		want    chargeResult
	}
	for name, steps := range map[string][]step{
		"burst, then refill":      {{1, 0, granted}, {2, 0, granted}, {3, 29, exceeded}, {4, 30, granted}, {5, 31, exceeded}},
		"no savings past a burst": {{1, 0, granted}, {2, 600, granted}, {3, 600, granted}, {4, 600, exceeded}},
		"charged once":            {{1, 0, granted}, {1, 0, granted}, {1, 1, granted}, {2, 1, granted}, {3, 1, exceeded}, {1, 0, granted}},
		"key after the retention": {{1, 0, granted}, {2, 1500, granted}, {3, 1500, granted}, {1, 1500, exceeded}},
		"late, from a quiet time": {{1, 600, granted}, {2, 600, granted}, {3, 0, granted}, {4, 0, granted}, {5, 0, exceeded}},
		"late, but not refilled":  {{1, 600, granted}, {2, 600, granted}, {3, 590, exceeded}, {4, 570, granted}},
	} {
		l := &ledger{}
		for i, s := range steps {
			l = decodeLedger(l.encode(), time.Now(), config.Quota{})
			if got := l.add(charge{s.key, s.minutes * time.Minute.Microseconds()}, config.Quota{Count: 2, Per: time.Hour}, 24*time.Hour, false); got != s.want {
				t.Errorf("%s, step %d: got %d, want %d", name, i, got, s.want)
			}
		}
	}
}

func TestDamagedLedgerCountsAsUsedUpAndRefills(t *testing.T) {
	quota := config.Quota{Count: 2, Per: time.Hour}
	storedAt := time.Now()
	for _, damaged := range []string{"", "{damaged", "sixteen bytes ok", "thirty-two bytes that fit a size"} {
		l := decodeLedger([]byte(damaged), storedAt, quota)
		for key, want := range []chargeResult{exceeded, granted} {
			at := storedAt.Add(time.Duration(key)*30*time.Minute + time.Second)
			if got := l.add(charge{uint64(key), at.UnixMicro()}, quota, 24*time.Hour, false); got != want {
				t.Errorf("%q, charge %d: got %d, want %d", damaged, key, got, want)
			}
		}
	}
}

func TestLedgerNeverGrantsMoreThanTheQuotaInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	quota := config.Quota{Count: 10, Per: time.Second}
	const gap = 100_000 // microseconds for one token
	var l ledger
	var times []int64
	for i := range int64(3 * maxCharges) { // twice as fast as the quota, and up to 3 s out of order
		c := charge{uint64(i), i*gap/2 + random.Int64N(30*gap)}
		if l.add(c, quota, time.Hour, false) == granted {
			times = append(times, c.At)
		}
	}
	slices.Sort(times)
	for i := range times {
		for j := i; j < len(times); j++ {
			if n := int64(j - i + 1); n > 10+(times[j]-times[i])/gap {
				t.Fatalf("%d tasks in %d µs", n, times[j]-times[i])
			}
		}
	}
	if len(times) < 3*maxCharges/2*9/10 {
		t.Errorf("only %d were granted", len(times))
	}
}

// grants charges n keys at once through the workers in turn, at times that are a step apart.
func (f *testStore) grants(workers []*Charger, target string, n int, from time.Time, step time.Duration, quota config.Quota) int {
	var grants atomic.Int64
	var charging sync.WaitGroup
	for i := range n {
		charging.Go(func() {
			ok, err := workers[i%len(workers)].Charge(f.Context(), "writer", target, fmt.Sprint(target, i), from.Add(time.Duration(i)*step), quota)
			if err != nil {
				f.Error(err)
			} else if ok {
				grants.Add(1)
			}
		})
	}
	charging.Wait()
	return int(grants.Load())
}

func TestWorkersShareOneQuota(t *testing.T) {
	f := newTestStore(t)
	workers := []*Charger{f.worker(), f.worker(), f.worker()}
	now := time.Now()
	for range 2 { // the second time, the same keys pass
		if got := f.grants(workers, "blog", 90, now, 0, config.Quota{Count: 20, Per: time.Hour}); got != 20 {
			t.Errorf("%d tasks passed a quota of 20", got)
		}
	}
}

func TestOldBacklogIsJudgedAtItsOwnTime(t *testing.T) {
	f := newTestStore(t)
	workers := []*Charger{f.worker()}
	now := time.Now()
	quota := config.Quota{Count: 5, Per: time.Second}
	f.grants(workers, "busy", maxCharges+100, now, time.Second, quota)
	if got := f.grants(workers, "paused", 20, now.Add(-time.Hour), time.Second, quota); got != 20 {
		t.Errorf("%d of 20 intents within the quota passed", got)
	}
	if got := f.grants(workers, "flooded", 20, now.Add(-time.Hour), 0, quota); got != 5 {
		t.Errorf("%d intents of one moment passed a quota of 5", got)
	}
}

func (f *testStore) worker() *Charger { return NewCharger(f.Store, time.Hour) }

func TestLedgerThatNATSCannotReadCountsAsUsedUpAndRefills(t *testing.T) {
	const stream = "KV_writeproof_quotas"
	f := newTestStore(t)
	for _, agent := range []string{"before", "writer", "after"} {
		f.Put(stream, agent, nil, "ledger of "+agent)
	}
	f.FlipBit(stream, "ledger of writer")
	workers := []*Charger{f.worker()}
	now := time.Now()
	quota := config.Quota{Count: 4, Per: time.Hour}
	if got := f.grants(workers, "blog", 1, now, 0, quota); got != 0 {
		t.Errorf("%d tasks passed a ledger that cannot be read", got)
	}
	// Further charges are not stored, since NATS takes seconds over each write to such a key.
	stored, err := f.LoadLedger(t.Context(), kv.LedgerName{Agent: "writer"})
	f.Must(err)
	later := now.Add(31 * time.Minute).UnixMicro()
	l := ledgerOf(stored, later, quota)
	for key, want := range []chargeResult{granted, granted, exceeded} {
		if got := l.add(charge{uint64(key), later}, quota, time.Hour, false); got != want {
			t.Errorf("with half of the quota refilled, charge %d got %d", key, got)
		}
	}
}
