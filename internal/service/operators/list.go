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
		for r, err := range s.search(ctx, plan(view, f), f) {
			if err != nil {
				yield(service.Item{}, err)
				return
			}
			if !r.skipped && !yield(r.item, nil) {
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
func plan(view View, f Filter) []scan {
	from := func(source kv.Source, keep func(wire.Verdict) bool, kind string) scan {
		return scan{source: source, kind: kind, filter: f, keep: keep}
	}
	queue, inQueue := f.queue()
	switch {
	case view == Reviews:
		return []scan{from(kv.FromReviews, f.mayMatch, "")}
	case view == DeadLetters:
		return []scan{from(kv.FromDeadLetters, f.mayMatch, "")}
	case inQueue:
		return []scan{from(queue, f.mayMatch, "")}
	case view == Tasks || f.Status.Active():
		return []scan{from(kv.FromRecords, f.matches, "")}
	}
	// A final verdict says the same as its record, and the server can select it by subject.
	scans := []scan{from(kv.FromRecords, f.matches, "")}
	if f.Status.Final() {
		scans[0] = from(kv.FromVerdicts, f.matches, string(f.Status))
		scans = append(scans, from(kv.FromVerdicts, f.matches, wire.ErasedToken))
	}
	// A refusal has no record, only a verdict: rejected for invalid_intent, and a repeat for key_reused.
	refusals := func(v wire.Verdict) bool { return service.IsRefusal(v) && f.matches(v) }
	if f.Status == "" && cmp.Or(f.Reason, wire.InvalidIntent) == wire.InvalidIntent {
		scans = append(scans, from(kv.FromVerdicts, refusals, string(wire.Rejected)))
	}
	if cmp.Or(f.Status, wire.Conflict) == wire.Conflict && cmp.Or(f.Reason, wire.KeyReused) == wire.KeyReused {
		scans = append(scans, from(kv.FromVerdicts, refusals, wire.RepeatToken))
	}
	return scans
}

// search runs the scans and gives each task once, although one that changes meanwhile is stored
// again further on. Both List and Page are built on it.
func (s *Service) search(ctx context.Context, scans []scan, f Filter) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		if err := f.Check(); err != nil {
			yield(row{}, err)
			return
		}
		rows := s.items(ctx, scans[0], 0)
		for i := 1; i < len(scans); i++ {
			rows = mergeByTime(rows, s.items(ctx, scans[i], i), scans[i].backward)
		}
		// Only hashes of the tasks that can still change are kept, so that a long list takes little memory.
		listed, seed := map[uint64]bool{}, maphash.MakeSeed()
		for r, err := range rows {
			id := maphash.String(seed, r.item.Verdict.Task)
			if listed[id] {
				r.skipped = true
			} else if !r.skipped && mayChange(r.item) {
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

// items runs a scan, and gives each wanted row its item.
func (s *Service) items(ctx context.Context, sc scan, index int) iter.Seq2[row, error] {
	rows := sc.rows(ctx, s.store)
	if sc.isQueue() {
		return prefetch(rows, func(r row) (row, error) {
			r.scanIndex = index
			if r.skipped {
				return r, nil
			}
			item, queued, err := s.checkEntry(ctx, r.Row)
			r.item = item
			r.skipped = !queued || !sc.filter.matches(item.Verdict)
			return r, err
		})
	}
	return func(yield func(row, error) bool) {
		for r, err := range rows {
			r.scanIndex = index
			r.item = service.Item{Verdict: r.Verdict}
			if r.Task != nil && !r.skipped {
				r.item = s.tasks.ItemOf(ctx, r.Task)
			}
			if !yield(r, err) {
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
	// A review stays listed while a worker looks into it for a person, since it may well come back.
	waits := item.Record.QueueRevision() > 0
	return item, waits && (item.Verdict.Status == wire.DeadLetter) == (entry.Source == kv.FromDeadLetters), nil
}
