package kv

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

func TestDamageToCompressedVerdictsCostsOnlyTheRestOfTheirFile(t *testing.T) {
	const verdicts = 25 // a file holds 20 of this size, and NATS compresses it a megabyte at a time
	for name, restart := range map[string]func(*testStore){"after a stop": func(*testStore) {}, "after a crash": (*testStore).Crash} {
		t.Run(name, func(t *testing.T) {
			f := newTestStore(t)
			for i := range verdicts {
				f.Put(wire.VerdictStream, "writer.blog.confirmed."+strconv.Itoa(i), nil, strings.Repeat("Some words of a post. ", 9000))
			}
			block := f.Block(wire.VerdictStream, 1)
			var data []byte
			f.Until("the first file to be compressed", func() bool {
				data, _ = os.ReadFile(block)
				return bytes.HasPrefix(data, []byte("cmp"))
			})
			f.Restart(func() {
				data[len(data)*2/3] ^= 1
				f.Must(os.WriteFile(block, data, 0o600))
			})
			restart(f)

			store, err := SetUp(t.Context(), f.Conn, Settings{Replicas: 1, Retention: time.Hour})
			f.Must(err)
			var left []string
			for v, err := range store.StoredVerdicts(t.Context(), "*", "*", "*", Range{HeadersOnly: true}) {
				f.Must(err)
				left = append(left, v.Task)
			}
			if len(left) >= verdicts || len(left) < 10 || left[0] != "0" || left[len(left)-1] != strconv.Itoa(verdicts-1) {
				t.Errorf("left: %v", left)
			}
		})
	}
}
