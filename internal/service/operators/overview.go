package operators

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
)

// This file counts by headers alone, which is fast however large the intents are.

// Limits on how many messages one call reads.
const (
	// MaxHistory is the limit of History.
	MaxHistory = 30_000
	maxGrouped = 100_000
)

// Counts returns the lengths of the two queues, without reading them.
func (s *Service) Counts(ctx context.Context) (kv.QueueLengths, error) {
	return s.store.QueueLengths(ctx)
}

// CountReviews counts the tasks that wait for approval or review, by target and status. If there are too
// many to count, it takes the oldest and reports that it was cut short.
func (s *Service) CountReviews(ctx context.Context) (counts map[string]map[wire.Status]int, cutShort bool, err error) {
	counts = map[string]map[wire.Status]int{}
	cutShort, err = s.visitQueue(ctx, kv.FromReviews, "", "", func(entry kv.QueueHeader) {
		if counts[entry.Target] == nil {
			counts[entry.Target] = map[wire.Status]int{}
		}
		counts[entry.Target][entry.Status]++
	})
	return counts, cutShort, err
}

// DeadLetterGroup is the dead letters of one target with one reason.
type DeadLetterGroup struct {
	Target string
	Reason wire.Reason
	Count  int
	// Oldest and Newest are times of storing, and Detail is the newest letter's cause.
	Oldest, Newest time.Time
	Detail         string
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
		group.Newest, group.Detail = entry.StoredAt, entry.Cause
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

// History calls count for each verdict stored since a time, except repeats. If there are more than
// MaxHistory it takes the latest, and returns the time of the first of those; otherwise zero.
func (s *Service) History(ctx context.Context, since time.Time, count func(target string, status wire.Status, at time.Time)) (cutAt time.Time, err error) {
	first, err := s.store.FirstSince(ctx, kv.FromVerdicts, since)
	if err != nil || first == 0 {
		return time.Time{}, err
	}
	var oldest time.Time
	cutShort, err := s.visitLatestVerdicts(ctx, first, MaxHistory, func(v kv.StoredVerdict) {
		if oldest.IsZero() {
			oldest = v.StoredAt
		}
		if v.Kind != wire.RepeatToken {
			count(v.Target, wire.Status(v.Kind), v.StoredAt)
		}
	})
	if !cutShort {
		return time.Time{}, err
	}
	return oldest, err
}

// visitLatestVerdicts visits the headers of the last verdicts, at most limit and none before the
// sequence first. It reports whether the limit left some out.
func (s *Service) visitLatestVerdicts(ctx context.Context, first, limit uint64, visit func(kv.StoredVerdict)) (cutShort bool, err error) {
	extent, err := s.store.Extent(ctx, kv.FromVerdicts)
	if err != nil {
		return false, err
	}
	from := max(first, extent.End-min(extent.End, limit))
	for v, err := range s.store.StoredVerdicts(ctx, "*", "*", "*", kv.Range{From: from, HeadersOnly: true}) {
		if err != nil {
			return false, err
		}
		if v.Seq >= extent.End {
			break // on a busy store the scan would never end
		}
		visit(v)
	}
	return from > first, nil
}
