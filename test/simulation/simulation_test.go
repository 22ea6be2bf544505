package simulation

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
)

var (
	histories = flag.Int("histories", defaultHistories, "how many histories to run, from seed 1")
	onlySeed  = flag.Uint64("seed", 0, "run only the history with this seed, and print its steps")
)

// notModelled are the reasons that no history can reach. An unknown target takes the same path as an
// unknown operation, and a tool's error the same as any unclear response.
var notModelled = []wire.Reason{wire.UnknownTarget, wire.TargetError}

func TestPromisesHoldInEveryHistory(t *testing.T) {
	if *onlySeed != 0 {
		w := newWorld(*onlySeed, &crew{})
		w.trace = t.Logf
		w.log("%+v %+v", w.scenario, w.list)
		if broken := w.run(); broken != "" {
			t.Fatal(broken)
		}
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(2000)) // the heap is tiny, and all garbage

	var mu sync.Mutex
	var shards sync.WaitGroup
	reached := map[string]int{}
	for shard, n := 0, runtime.GOMAXPROCS(0); shard < n; shard++ {
		shards.Go(func() {
			c, seen := &crew{}, map[string]int{}
			defer c.dismiss()
			for seed := 1 + shard; seed <= *histories && !t.Failed(); seed += n {
				w := newWorld(uint64(seed), c)
				w.reached = seen
				if broken := w.run(); broken != "" {
					t.Errorf("seed %d: %s", seed, broken)
				}
			}
			mu.Lock()
			defer mu.Unlock()
			for what, count := range seen {
				reached[what] += count
			}
		})
	}
	shards.Wait()
	t.Logf("%d histories reached %v", *histories, reached)

	// Promises that hold because nothing happens would prove little.
	want := []string{
		"crash", "two holders", "late commit", "late answer", "stale read", "racing decision", "waiter", "timer", "trial", "dependency", "line",
		"cached", "found in a list", "shifting pages", "error after commit", "wrong id", "recheck", "failed job", "key_honored", "conditional", "proved_absent",
		"failure in a 2xx", "error page", "lag after an error", "unchecked members", "edit during an approval", "volatile resource",
	}
	want = append(want, "restore", "repair", "removed task", "removed lock", "lock without a holder", "removed duplicate list")
	want = append(want, "replay", "read before a replay", "fenced call", "new try under a key", "call written", "call recovered", "call unverified",
		"call mismatch", "call target_error", "call unknown", "call awaits_approval", "call not_sent", "call refused", "refused repeat of a slow update")
	for _, reason := range wire.Reasons() {
		if !slices.Contains(notModelled, reason) {
			want = append(want, fmt.Sprint(reason))
		}
	}
	for _, what := range want {
		if reached[what] == 0 && !t.Failed() {
			t.Errorf("no history reached %q", what)
		}
	}
}
