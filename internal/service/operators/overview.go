package operators

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
)

// This file counts by headers alone, which is fast however large the intents are.

// maxGrouped is how many entries of a queue one call reads.
const maxGrouped = 100_000

// Counts returns the lengths of the two queues, without reading them.
func (s *Service) Counts(ctx context.Context) (kv.QueueLengths, error) {
	return s.store.QueueLengths(ctx)
}

// DeadLetterGroup is the dead letters of one target with one reason.
type DeadLetterGroup struct {
	Target string
	Reason wire.Reason
	Count  int
	// Oldest is a time of storing, and Detail is the newest letter's cause.
	Oldest time.Time
	Detail string
}

// Groups counts the dead letters by target and reason, the group with the oldest letter first.
// If there are too many to count, it takes the oldest and reports that it was cut short.
func (s *Service) Groups(ctx context.Context) (groups []DeadLetterGroup, cutShort bool, err error) {
	type name struct {
		target string
		reason wire.Reason
	}
	places := map[name]int{}
	cutShort, err = s.visitQueue(ctx, kv.FromDeadLetters, "", "", func(entry kv.QueueHeader) {
		key := name{entry.Target, entry.Reason}
		if _, known := places[key]; !known {
			places[key] = len(groups)
			groups = append(groups, DeadLetterGroup{Target: entry.Target, Reason: entry.Reason, Oldest: entry.StoredAt})
		}
		group := &groups[places[key]]
		group.Count++
		group.Detail = entry.Cause
	})
	return groups, cutShort, err
}

// Letters returns the oldest dead letters of a group, and reports whether there are more.
func (s *Service) Letters(ctx context.Context, target string, reason wire.Reason) (letters []kv.Letter, cutShort bool, err error) {
	cutShort, err = s.visitQueue(ctx, kv.FromDeadLetters, target, reason, func(entry kv.QueueHeader) {
		letters = append(letters, entry.Letter)
	})
	return letters, cutShort, err
}

// visitQueue visits a queue's oldest entries that have a target and a reason, up to maxGrouped, and
// reports whether there are more. An empty target or reason matches all.
func (s *Service) visitQueue(ctx context.Context, queue kv.Source, target string, reason wire.Reason, visit func(kv.QueueHeader)) (cutShort bool, err error) {
	visited := 0
	for entry, err := range s.store.QueueHeaders(ctx, queue, target) {
		if err != nil {
			return false, err
		}
		if reason != "" && entry.Reason != reason {
			continue
		}
		if visited == maxGrouped {
			return true, nil
		}
		visited++
		visit(entry)
	}
	return false, nil
}

// visitLatestVerdicts visits the headers of the last verdicts, up to a limit.
func (s *Service) visitLatestVerdicts(ctx context.Context, limit uint64, visit func(kv.StoredVerdict)) error {
	extent, err := s.store.Extent(ctx, kv.FromVerdicts)
	if err != nil {
		return err
	}
	from := extent.End - min(extent.End, limit)
	for v, err := range s.store.StoredVerdicts(ctx, "*", "*", "*", kv.Range{From: from, HeadersOnly: true}) {
		if err != nil {
			return err
		}
		if v.Seq >= extent.End {
			break // on a busy store the scan would never end
		}
		visit(v)
	}
	return nil
}
