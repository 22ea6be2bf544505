package kv

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/broker"
)

// verdictsToABlock is how many of putVerdicts' verdicts fill a block. NATS compresses it a megabyte at a time.
const verdictsToABlock = 20

// putVerdicts stores large verdicts with the ids from first up to, but without, end.
func (f *testStore) putVerdicts(first, end int) {
	for i := first; i < end; i++ {
		f.Put(wire.VerdictStream, "writer.blog.confirmed."+strconv.Itoa(i), nil, strings.Repeat("Some words of a post. ", 9200))
	}
}

func (f *testStore) awaitFirstCompressed() (data []byte) {
	f.Until("a compressed block", func() bool {
		data, _ = os.ReadFile(f.Block(wire.VerdictStream, 1))
		return bytes.HasPrefix(data, []byte("cmp"))
	})
	return data
}

func (f *testStore) verdictIDs() (ids []int) {
	store, err := SetUp(f.Context(), f.Conn, Settings{Replicas: 1, Retention: time.Hour})
	f.Must(err)
	for v, err := range store.StoredVerdicts(f.Context(), "*", "*", "*", Range{}) {
		f.Must(err)
		id, err := strconv.Atoi(v.Task)
		f.Must(err)
		ids = append(ids, id)
	}
	return ids
}

func TestDamageToCompressedVerdictsCostsOnlyTheRestOfTheirBlock(t *testing.T) {
	const verdicts = 2*verdictsToABlock + 1
	for name, place := range map[string]func(size int) int{
		"in the records":       func(size int) int { return size * 2 / 3 },
		"in the last checksum": func(size int) int { return size - 3 },
	} {
		t.Run(name, func(t *testing.T) {
			f := newTestStore(t)
			f.putVerdicts(0, verdicts)
			data := f.awaitFirstCompressed()
			f.Restart(func() {
				data[place(len(data))] ^= 1
				f.Must(os.WriteFile(f.Block(wire.VerdictStream, 1), data, 0o600))
			})

			ids := f.verdictIDs()
			firstOfNextBlock := slices.Index(ids, verdictsToABlock)
			if firstOfNextBlock < 5 || firstOfNextBlock >= verdictsToABlock || len(ids)-firstOfNextBlock != verdicts-verdictsToABlock {
				t.Errorf("left: %v", ids)
			}
		})
	}
}

func TestBlockThatWasDamagedBeforeItWasCompressedOpensAfterACrash(t *testing.T) {
	f := newTestStore(t)
	f.putVerdicts(0, 3)
	block, err := os.ReadFile(f.Block(wire.VerdictStream, 1))
	f.Must(err)
	block[len(block)/2] ^= 1
	f.Must(os.WriteFile(f.Block(wire.VerdictStream, 1), block, 0o600))
	f.putVerdicts(3, verdictsToABlock+1)
	f.awaitFirstCompressed()
	f.Crash()

	if ids := f.verdictIDs(); !slices.Equal(ids, []int{0, verdictsToABlock}) {
		t.Errorf("left: %v", ids)
	}
}

func TestVerdictsOutlastACrashJustAfterABlockWasCompressed(t *testing.T) {
	// The verdict that began the second block has not reached the disk whole.
	for name, tear := range map[string]func(block []byte) []byte{
		"empty":     func([]byte) []byte { return nil },
		"cut short": func(block []byte) []byte { return block[:4096] },
		"with a gap": func(block []byte) []byte {
			clear(block[4096:8192])
			return block
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTestStore(t)
			f.putVerdicts(0, verdictsToABlock+1)
			f.awaitFirstCompressed()
			f.Restart(func() {
				last := f.Block(wire.VerdictStream, 2)
				block, err := os.ReadFile(last)
				f.Must(err)
				f.Must(os.WriteFile(last, tear(block), 0o600))
				f.Must(os.Remove(filepath.Join(filepath.Dir(last), "index.db")))
			})
			f.putVerdicts(verdictsToABlock, verdictsToABlock+2)
			f.Crash()

			if ids := f.verdictIDs(); len(ids) != verdictsToABlock+2 {
				t.Errorf("left: %v", ids)
			}
		})
	}
}

func TestStartLeavesSoundBlocksCompressedAndRemovesTheirCopies(t *testing.T) {
	f := newTestStore(t)
	f.putVerdicts(0, verdictsToABlock+1)
	before := f.awaitFirstCompressed()
	block := f.Block(wire.VerdictStream, 1)
	f.Restart(func() { f.Must(os.WriteFile(block+".tmp", before, 0o600)) })

	if after, _ := os.ReadFile(block); !bytes.Equal(after, before) {
		t.Errorf("the block has gone from %d to %d bytes", len(before), len(after))
	}
	if _, err := os.Stat(block + ".tmp"); err == nil {
		t.Error("its copy is still there")
	}
}

func TestOnlyALoneEmbeddedServerCompressesVerdicts(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	for _, run := range []struct {
		conf string
		want jetstream.StoreCompression
	}{
		{"", jetstream.S2Compression},
		{"server_name: mine", jetstream.NoCompression},
		{"", jetstream.S2Compression},
		{`jetstream { key: "a key to the blocks" }`, jetstream.NoCompression},
	} {
		if got := verdictCompression(t, data, run.conf); got != run.want {
			t.Errorf("with %q the compression is %s", run.conf, got)
		}
	}
}

// verdictCompression sets a store up on a server with a NATS configuration.
func verdictCompression(t *testing.T, data, conf string) jetstream.StoreCompression {
	file := filepath.Join(t.TempDir(), "nats.conf")
	if err := os.WriteFile(file, []byte(conf), 0o600); err != nil {
		t.Fatal(err)
	}
	server, err := broker.Embed(t.Context(), broker.EmbedOptions{Data: data, ConfigFile: file, Port: broker.RandomPort})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	nc, err := server.Connect(t.Context(), broker.ConnectOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	store, err := SetUp(t.Context(), nc, Settings{Replicas: 1, Retention: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	return store.Verdicts.CachedInfo().Config.Compression
}
