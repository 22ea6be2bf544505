package operators

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
)

const (
	// clockSlack allows for the difference between a worker's clock, which dates a task, and the
	// server's, which dates its message.
	clockSlack = time.Minute

	// NATS reads only forward. So a backward scan reads a window of sequences, yields it in
	// reverse, and moves to an earlier and larger window. After an empty window the limit is higher.
	firstWindow, largestWindow, largestEmptyWindow = 256, 1 << 14, 1 << 17
	// windowRows is the most rows of a window that are held in memory.
	windowRows = 64
)

// scan is a search through one source of the store, in either direction.
type scan struct {
	source kv.Source
	// kind is the only kind of verdict to read, if the source is the verdicts.
	kind string
	// filter lets the scan pass over other agents, targets and times without reading them. It is not exact.
	filter Filter
	// keep decides which of the rows that were read are wanted.
	keep func(wire.Verdict) bool

	// from is the first sequence of a forward scan. A backward one starts just before it.
	from     uint64
	backward bool
}

// row is one step of a scan.
type row struct {
	kv.Row
	// skipped marks a row that is not wanted, and only tells how far the scan has come.
	skipped bool
	// item is filled in by Service.items, unless the row is skipped.
	item service.Item
	// scanIndex says which of a list's scans the row came from.
	scanIndex int
}

func (sc scan) isQueue() bool { return sc.source == kv.FromReviews || sc.source == kv.FromDeadLetters }

// rows runs the scan. Going forward, a task that changes meanwhile may come twice.
func (sc scan) rows(ctx context.Context, store *kv.Store) iter.Seq2[row, error] {
	if sc.backward {
		return sc.readBackward(ctx, store)
	}
	return sc.readForward(ctx, store, sc.from)
}

func (sc scan) readForward(ctx context.Context, store *kv.Store, from uint64) iter.Seq2[row, error] {
	listing := kv.Listing{Source: sc.source, Agent: sc.filter.Agent, Target: sc.filter.Target, Kind: sc.kind, From: from, Since: sc.storedSince()}
	return func(yield func(row, error) bool) {
		for stored, err := range store.List(ctx, listing) {
			skipped := err != nil || stored.Empty || !sc.keep(stored.Verdict)
			if !yield(row{Row: stored, skipped: skipped}, err) {
				return
			}
		}
	}
}

func (sc scan) readBackward(ctx context.Context, store *kv.Store) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		first, end, err := sc.bounds(ctx, store)
		size := uint64(firstWindow)
		for err == nil && end > first {
			var rows []row
			rows, end, err = sc.readWindow(ctx, store, end-min(size, end-first), end)
			for _, r := range slices.Backward(rows) {
				if !yield(r, nil) {
					return
				}
			}
			size = nextWindowSize(size, len(rows))
		}
		if err != nil {
			yield(row{}, err)
		}
	}
}

func nextWindowSize(size uint64, rowsFound int) uint64 {
	switch rowsFound {
	case 0:
		return min(4*size, largestEmptyWindow)
	case windowRows:
		return firstWindow
	default:
		return min(2*size, largestWindow)
	}
}

// readWindow returns the last rows from one sequence to just before another, and the sequence from
// which they are complete. It keeps the first row even if that is skipped, so that callers see progress.
func (sc scan) readWindow(ctx context.Context, store *kv.Store, from, end uint64) (rows []row, start uint64, err error) {
	start = from
	for r, err := range sc.readForward(ctx, store, from) {
		if err != nil {
			return nil, 0, err
		}
		if r.Seq >= end {
			break
		}
		if !r.skipped || len(rows) == 0 {
			rows = append(rows, r)
		}
		if len(rows) > windowRows {
			rows = rows[1:]
			start = rows[0].Seq
		}
	}
	return rows, start, nil
}

// bounds returns the first sequence that a backward scan reads, and the one after its last.
func (sc scan) bounds(ctx context.Context, store *kv.Store) (first, end uint64, err error) {
	extent, err := store.Extent(ctx, sc.source)
	if err != nil {
		return 0, 0, err
	}
	first, end = extent.First, min(sc.from, extent.End)
	if since := sc.storedSince(); !since.IsZero() {
		first, err = store.FirstSince(ctx, sc.source, since)
		if err != nil || first == 0 {
			return 0, 0, err
		}
	}
	// A restore stores old rows anew. If even the first row is later than Until, storage times say nothing.
	until := sc.filter.Until.Add(clockSlack)
	if until.After(extent.FirstAt) && until.Before(extent.LastAt) {
		after, err := store.FirstSince(ctx, sc.source, until)
		return first, min(cmp.Or(after, end), end), err
	}
	return first, end, nil
}

// storedSince is the earliest time at which a wanted row can have been stored. The server counts
// nanoseconds in 64 bits, so it must not be given a time that is centuries away.
func (sc scan) storedSince() time.Time {
	since := sc.filter.Since
	if since.Unix() <= 0 {
		return time.Time{}
	}
	if now := time.Now(); since.After(now) {
		since = now
	}
	return since.Add(-clockSlack)
}

// mergeByTime interleaves two scans that run in the same direction.
func mergeByTime(first, second iter.Seq2[row, error], backward bool) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		next, stop := iter.Pull2(second)
		defer stop()
		b, errB, more := next()
		for a, errA := range first {
			// A failure of either scan is passed on at once.
			for more && errA == nil && (errB != nil || b.StoredAt.After(a.StoredAt) == backward) {
				if !yield(b, errB) {
					return
				}
				b, errB, more = next()
			}
			if !yield(a, errA) {
				return
			}
		}
		for more && yield(b, errB) {
			b, errB, more = next()
		}
	}
}
