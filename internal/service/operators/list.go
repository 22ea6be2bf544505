package operators

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"iter"
	"slices"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// View is a list that the service offers.
type View int

const (
	// Tasks has every task.
	Tasks View = iota
	// Reviews has the tasks that wait for approval or review.
	Reviews
	// DeadLetters has the dead letters. Invalid intents are among them, as rejected.
	DeadLetters
	// Search has every task, and also the intents that were refused and made no task.
	Search
)

// List yields the items of a view that match a filter, the one that changed longest ago first.
func (s *Service) List(ctx context.Context, view View, f Filter) iter.Seq2[service.Item, error] {
	return func(yield func(service.Item, error) bool) {
		for r, err := range s.scan(ctx, plan(view, f), f) {
			if (err != nil || !r.Skipped) && !yield(r.item, err) || err != nil {
				return
			}
		}
	}
}

// Verdicts is List for a caller that needs only the verdicts.
func (s *Service) Verdicts(ctx context.Context, view View, f Filter) iter.Seq2[wire.Verdict, error] {
	return func(yield func(wire.Verdict, error) bool) {
		for item, err := range s.List(ctx, view, f) {
			if !yield(item.Verdict, err) {
				return
			}
		}
	}
}

// plan chooses the streams to read for a view.
func plan(view View, f Filter) []kv.Listing {
	from := func(source kv.Source, keep func(wire.Verdict) bool, kind string) kv.Listing {
		return kv.Listing{Source: source, Agent: f.Agent, Target: f.Target, Since: f.Since, Until: f.Until, Kind: kind, Keep: keep}
	}
	queue, inQueue := f.queue()
	switch {
	case view == Reviews:
		return []kv.Listing{from(kv.FromReviews, f.mayMatch, "")}
	case view == DeadLetters:
		return []kv.Listing{from(kv.FromDeadLetters, f.mayMatch, "")}
	case inQueue:
		return []kv.Listing{from(queue, f.mayMatch, "")}
	case view == Tasks || f.Status.Active():
		return []kv.Listing{from(kv.FromRecords, f.matches, "")}
	}
	// A final verdict says the same as its record, and the server can select it by subject.
	listings := []kv.Listing{from(kv.FromRecords, f.matches, "")}
	if f.Status.Final() {
		listings[0] = from(kv.FromVerdicts, f.matches, string(f.Status))
	}
	// A refusal has no record, only a verdict: rejected for invalid_intent, and a repeat for key_reused.
	refusals := func(v wire.Verdict) bool { return service.IsRefusal(v) && f.matches(v) }
	if f.Status == "" && cmp.Or(f.Reason, wire.InvalidIntent) == wire.InvalidIntent {
		listings = append(listings, from(kv.FromVerdicts, refusals, string(wire.Rejected)))
	}
	if cmp.Or(f.Status, wire.Conflict) == wire.Conflict && cmp.Or(f.Reason, wire.KeyReused) == wire.KeyReused {
		listings = append(listings, from(kv.FromVerdicts, refusals, wire.RepeatToken))
	}
	return listings
}

// row is one step of a scan. Unless it is skipped, it has an item.
type row struct {
	kv.Row
	item service.Item
	// listing is the index of the listing that it came from.
	listing int
}

// scan reads the listings and gives each task once, although one that changes meanwhile is stored
// again further on. Both List and Page are built on it.
func (s *Service) scan(ctx context.Context, listings []kv.Listing, f Filter) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		if err := f.Check(); err != nil {
			yield(row{}, err)
			return
		}
		rows := s.rows(ctx, listings[0], 0, f)
		for i := 1; i < len(listings); i++ {
			rows = mergeByTime(rows, s.rows(ctx, listings[i], i, f), listings[i].Backward)
		}
		// Only hashes of the tasks that can still change are kept, so that a long list takes little memory.
		listed, seed := map[uint64]bool{}, maphash.MakeSeed()
		for r, err := range rows {
			if id := maphash.String(seed, r.item.Verdict.Task); listed[id] {
				r.Skipped = true
			} else if !r.Skipped && mayChange(r.item) {
				listed[id] = true
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

// mayChange reports whether the record can still be rewritten. A finished task's can, by a late response.
func mayChange(i service.Item) bool {
	return !i.Verdict.Final || i.Record != nil && slices.ContainsFunc(i.Record.Sends, func(s task.Send) bool { return s.Response.Class == "" })
}

func (s *Service) rows(ctx context.Context, l kv.Listing, index int, f Filter) iter.Seq2[row, error] {
	stored := s.store.List(ctx, l)
	if l.Source == kv.FromReviews || l.Source == kv.FromDeadLetters {
		return prefetch(stored, func(entry kv.Row) (r row, err error) {
			if r.Row = entry; !entry.Skipped {
				var queued bool
				r.item, queued, err = s.checkEntry(ctx, entry)
				r.Skipped = !queued || !f.matches(r.item.Verdict)
			}
			return r, err
		})
	}
	return func(yield func(row, error) bool) {
		for r, err := range stored {
			item := service.Item{Verdict: r.Verdict}
			if r.Task != nil && !r.Skipped {
				item = s.tasks.ItemOf(ctx, r.Task)
			}
			if !yield(row{r, item, index}, err) {
				return
			}
		}
	}
}

// checkEntry reads the task of a queue entry, and reports whether it still belongs in that queue.
// The queue is only an index, and a crash can leave it out of date.
func (s *Service) checkEntry(ctx context.Context, entry kv.Row) (item service.Item, queued bool, err error) {
	recordKey, ok := task.RecordKeyOf(entry.Verdict.Task)
	if !ok || entry.Verdict.Reason == wire.InvalidIntent {
		return service.Item{Verdict: entry.Verdict, Intent: entry.Intent}, true, nil
	}
	item, err = s.tasks.Load(ctx, recordKey)
	damage, damaged := errors.AsType[*task.DamagedError](err)
	switch {
	case damaged:
		return service.DamagedItem(entry, damage), true, nil
	case errors.Is(err, task.ErrNewerFormat):
		return service.Item{Verdict: entry.Verdict}, true, nil
	case err != nil && !errors.Is(err, task.ErrMissing):
		return service.Item{}, false, err
	case item.Verdict.Task != entry.Verdict.Task || item.Verdict.Final:
		_ = s.store.RemoveQueued(ctx, entry) // only tidying up, which a viewer may not be allowed to do
		return service.Item{}, false, nil
	}
	status := item.Verdict.Status
	return item, !status.Active() && (status == wire.DeadLetter) == (entry.Source == kv.FromDeadLetters), nil
}

// mergeByTime interleaves two scans that run in the same direction.
func mergeByTime(first, second iter.Seq2[row, error], backward bool) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		next, stop := iter.Pull2(second)
		defer stop()
		b, errB, more := next()
		for a, errA := range first {
			for ; more && errA == nil && (errB != nil || b.StoredAt.After(a.StoredAt) == backward); b, errB, more = next() {
				if !yield(b, errB) {
					return
				}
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
