package task

import (
	"slices"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
)

func TestLongHistoryCountsWhatItLeavesOut(t *testing.T) {
	var long Task
	for n := 1; n <= 200; n++ {
		entry := wire.Evidence{Step: "write", Send: n}
		if n == 20 {
			entry.By = "Ann"
		}
		copied, before := long, slices.Clone(long.Evidence)
		long.Note(entry)
		if !slices.Equal(copied.Evidence, before) {
			t.Fatalf("entry %d has changed a copy of the task", n)
		}
		accounted := 0
		for _, e := range long.Evidence {
			accounted += max(e.Count, 1)
		}
		if accounted != n || len(long.Evidence) > keepFirst+keepLast {
			t.Fatalf("%d entries account for %d of %d", len(long.Evidence), accounted, n)
		}
	}
	if marker, decision := long.Evidence[keepFirst], long.Evidence[keepFirst+1]; marker.Step != omittedStep || decision.By != "Ann" {
		t.Errorf("the first entries are followed by %+v and %+v", marker, decision)
	}
}
