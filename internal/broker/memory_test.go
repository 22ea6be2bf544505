package broker

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/metrics"
	"testing"
)

func gcPercent() uint64 {
	samples := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

func TestOnlyALargeStoreChangesGarbageCollectionAndOnlyForAWhile(t *testing.T) {
	t.Setenv("GOGC", "")
	e := &Embedded{data: t.TempDir()}
	folder := filepath.Join(e.data, storeFolder, "$G", "streams", "S", "msgs")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	usual := gcPercent()
	for blocks := 1; blocks <= largeStore; blocks++ {
		if err := os.WriteFile(filepath.Join(folder, fmt.Sprint(blocks, ".blk")), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		first, second := e.SpareMemory(), e.SpareMemory()
		during := gcPercent()
		first()
		second()
		if (during == sparingGCPercent) != (blocks == largeStore) || gcPercent() != usual {
			t.Fatalf("with %d blocks the percentage is %d, and then %d", blocks, during, gcPercent())
		}
	}
}
