package kv

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/internal/task"
)

// When a key gets a new value, NATS leaves the old one in its files with no mark on it. After a crash it
// reads the files again, and takes the newest value of each key that was not deleted. So deleting a task's
// last revision uncovers the one before: a confirmed task would come back as one in flight.
//
// The other streams have NATS mark each value that is replaced (see Stream.rollUp). In the task bucket
// that would add an fsync to every write. There the janitor, which goes through the values from the oldest,
// records how far it has come and which keys it has left. Any other value before that point has been removed,
// whatever NATS says. Reads skip it, and the janitor deletes it again.

// removalParts is the number of parts over which the keys are spread. A part holds about 90,000 keys
// that have outlived the retention.
const removalParts = 32

// keyHash stands for a key of the task bucket.
type keyHash uint64

func hashOf(key string) keyHash {
	sum := sha256.Sum256([]byte(key))
	return keyHash(binary.BigEndian.Uint64(sum[:]))
}

func (h keyHash) part() int { return int(h % removalParts) }

// removalPart says what the janitor has removed among one part of the keys. What it says stays true
// for ever, so an old copy or a lost part never hides a value that is in use.
type removalPart struct {
	// Through and At are the sequence and the time of the last value that the janitor has judged. The time
	// tells a bucket that has been made anew, and gives out the same sequences again, from this one.
	Through uint64
	At      time.Time
	// Kept holds, in order, the keys that had a value at or before that point, and have not been removed since.
	Kept []keyHash

	// revision is the store's sequence of this part, which the next save must name.
	revision uint64
}

// removals is all parts. One that has been shared is never changed.
type removals [removalParts]removalPart

// covers reports whether a value of the task bucket has been removed.
func (r *removals) covers(key string, m *Message) bool {
	hash := hashOf(key)
	part := &r[hash.part()]
	if m.Sequence > part.Through || m.Time.After(part.At) {
		return false
	}
	_, kept := slices.BinarySearch(part.Kept, hash)
	return !kept
}

// storedRemovalPart is the stored form. Kept holds big-endian numbers.
type storedRemovalPart struct {
	Format  int       `json:"format"`
	Through uint64    `json:"through"`
	At      time.Time `json:"at"`
	Kept    []byte    `json:"kept"`
}

func (p removalPart) encode() ([]byte, error) {
	kept, err := binary.Append(nil, binary.BigEndian, p.Kept)
	if err != nil {
		return nil, err
	}
	return json.Marshal(storedRemovalPart{Format: task.Format, Through: p.Through, At: p.At, Kept: kept})
}

// decodeRemovalPart gives a part that covers nothing if the value cannot be read. The janitor then writes it anew.
func decodeRemovalPart(m *Message) removalPart {
	var stored storedRemovalPart
	size := binary.Size(keyHash(0))
	decodeErr := json.Unmarshal(m.Data, &stored)
	if decodeErr != nil || stored.Format != task.Format || len(stored.Kept)%size != 0 {
		return removalPart{revision: m.Sequence}
	}
	part := removalPart{Through: stored.Through, At: stored.At, Kept: make([]keyHash, len(stored.Kept)/size), revision: m.Sequence}
	_, _ = binary.Decode(stored.Kept, binary.BigEndian, part.Kept) // it has been sized to fit
	return part
}

// removalLog is this process's copy of the stored parts.
type removalLog struct {
	stream  *Stream
	loading sync.Mutex
	latest  atomic.Pointer[loadedRemovals]
}

type loadedRemovals struct {
	removals
	// reconnects is the connection's count, and lastSeq the stream's last sequence, from before the parts were read.
	reconnects, lastSeq uint64
}

// current returns the parts. Removed values come back only when a server restarts, so it reads them
// again only after a reconnect. A crash of another server of a cluster is left to the janitor's next pass.
func (l *removalLog) current(ctx context.Context) (*removals, error) {
	if have := l.latest.Load(); have != nil && have.reconnects == l.reconnects() {
		return &have.removals, nil
	}
	return l.load(ctx)
}

func (l *removalLog) reconnects() uint64 { return l.stream.js.Conn().Stats().Reconnects }

// load reads the parts, if any has changed.
func (l *removalLog) load(ctx context.Context) (*removals, error) {
	l.loading.Lock()
	defer l.loading.Unlock()
	loaded := &loadedRemovals{reconnects: l.reconnects()}
	state, err := l.stream.State(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) { // an earlier release made no such stream
		return nil, err
	}
	loaded.lastSeq = state.LastSeq
	if have := l.latest.Load(); have != nil && have.reconnects == loaded.reconnects && have.lastSeq == loaded.lastSeq && state.Msgs > 0 {
		return &have.removals, nil
	}
	for i := 0; i < removalParts && state.Msgs > 0 && l.stream.exists(); i++ {
		m, err := l.stream.last(ctx, strconv.Itoa(i))
		if err != nil {
			return nil, l.stream.failed("read", err)
		}
		if m != nil {
			loaded.removals[i] = decodeRemovalPart(m)
		}
	}
	l.latest.Store(loaded)
	return &loaded.removals, nil
}

// save stores a part if it is still the one that was loaded.
func (l *removalLog) save(ctx context.Context, index int, part *removalPart) error {
	data, err := part.encode()
	if err != nil {
		return err
	}
	revision, err := l.stream.compareAndSet(ctx, strconv.Itoa(index), nil, data, part.revision)
	if err == nil {
		part.revision = revision
	}
	return err
}

// isRemoved reports whether a message that NATS has given is one that the janitor has removed.
func (st *Stream) isRemoved(ctx context.Context, m *Message) (bool, error) {
	if !st.isTaskBucket() || m == nil || m.Time.IsZero() { // a stand-in for an unreadable value has no time
		return false, nil
	}
	removed, err := st.removals.current(ctx)
	if err != nil {
		return false, err
	}
	return removed.covers(st.key(m.Subject), m), nil
}
