package maintenance

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// NATS can drop a damaged block of messages at its start without saying so. A task's record is stored
// before its verdict and removed after it, so a verdict without such a record shows the loss.

// LostRecords calls found with the latest verdict of each task within the retention whose record is
// missing or has a lower revision, oldest first. Workers may be running meanwhile.
func LostRecords(ctx context.Context, store *kv.Store, found func(wire.Verdict) error) error {
	return lostRecords(ctx, store, 0, found)
}

// lostRecords reads at most pace messages of each stream in a second, unless that is 0.
func lostRecords(ctx context.Context, store *kv.Store, pace int, found func(wire.Verdict) error) error {
	maxAge, err := store.Retention(ctx)
	if err != nil {
		return err
	}
	pairs := pairing{open: map[[16]byte]pair{}}
	group, scanning := errgroup.WithContext(ctx)
	group.Go(func() error { return store.EachVerdictRevision(scanning, paced(scanning, pace, pairs.addVerdict)) })
	group.Go(func() error { return store.EachRecordRevision(scanning, paced(scanning, pace, pairs.addRecord)) })
	if err := group.Wait(); err != nil {
		return err
	}
	for _, seq := range pairs.unmatched() {
		v, err := lostVerdict(ctx, store, seq, maxAge)
		if v != nil {
			err = found(*v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// paced makes take pause for a second after every pace calls, unless that is 0.
func paced(ctx context.Context, pace int, take func(kv.Revision)) func(kv.Revision) {
	taken := 0
	return func(r kv.Revision) {
		take(r)
		taken++
		if pace > 0 && taken%pace == 0 {
			_ = clock.Sleep(ctx, time.Second) // the scan sees the end
		}
	}
}

// lostVerdict looks again at a verdict for which the scan saw no record, and returns it if there is none.
func lostVerdict(ctx context.Context, store *kv.Store, seq uint64, maxAge time.Duration) (*wire.Verdict, error) {
	stored, err := store.VerdictAt(ctx, seq)
	if stored == nil {
		return nil, err
	}
	v, err := stored.Decode()
	if err != nil {
		recordKey, _ := task.RecordKeyOf(stored.Task) // the scan has found it there
		return nil, store.MarkLost(ctx, recordKey)
	}
	if time.Since(v.At) > maxAge {
		return nil, nil
	}
	t, err := store.LoadChecked(ctx, task.RecordKeyFor(v))
	switch {
	case task.Unreadable(err): // if it is there, nobody takes it for missing
		return nil, store.CheckIndex(ctx)
	case err == nil && (t.ID == v.Task && t.Revision >= v.Revision || t.IntentSeq > v.IntentSeq):
		return nil, nil
	case err != nil && !errors.Is(err, task.ErrMissing):
		return nil, err
	}
	stored, err = store.VerdictAt(ctx, seq)
	if stored == nil { // both have expired meanwhile
		return nil, err
	}
	return &v, nil
}

// pairing matches verdicts with records as two scans deliver them. Both streams are in about the same
// order and a finished task's pair is dropped at once, so it stays small.
type pairing struct {
	mu   sync.Mutex
	open map[[16]byte]pair
}

// pair is the revision of a task's record, and its latest verdict.
type pair struct {
	record  int
	verdict kv.Revision
}

func (p *pairing) addRecord(record kv.Revision) {
	p.change(record.RecordKey, func(both *pair) { both.record = record.Number })
}

func (p *pairing) addVerdict(verdict kv.Revision) {
	if verdict.Number == 0 {
		return
	}
	p.change(verdict.RecordKey, func(both *pair) {
		if verdict.Number > both.verdict.Number {
			both.verdict = verdict
		}
	})
}

func (p *pairing) change(key [16]byte, change func(*pair)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	both := p.open[key]
	change(&both)
	if both.verdict.Final && both.record >= both.verdict.Number {
		delete(p.open, key)
	} else {
		p.open[key] = both
	}
}

// unmatched returns the sequences of the verdicts whose record was missing or older, in order.
func (p *pairing) unmatched() (seqs []uint64) {
	for _, both := range p.open {
		if both.record < both.verdict.Number {
			seqs = append(seqs, both.verdict.Seq)
		}
	}
	slices.Sort(seqs)
	return seqs
}
