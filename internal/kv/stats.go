package kv

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// QueueLengths says how many entries the two queues for people hold.
type QueueLengths struct{ Reviews, DeadLetters uint64 }

// QueueLengths costs the same however long the queues are.
func (s *Store) QueueLengths(ctx context.Context) (QueueLengths, error) {
	reviews, err := s.Reviews.State(ctx)
	if err != nil {
		return QueueLengths{}, err
	}
	letters, err := s.DeadLetters.State(ctx)
	return QueueLengths{reviews.Msgs, letters.Msgs}, err
}

// latestVerdicts calls take with the headers of the last verdicts, at most limit and none before a
// sequence. It reports whether the limit left some out.
func (s *Store) latestVerdicts(ctx context.Context, first, limit uint64, take func(StoredVerdict)) (cutShort bool, err error) {
	end, err := s.End(ctx, FromVerdicts)
	if err != nil {
		return false, err
	}
	from := max(first, end-min(end, limit))
	for v, err := range s.StoredVerdicts(ctx, "*", "*", "*", Range{From: from, HeadersOnly: true}) {
		if err != nil {
			return false, err
		}
		if v.Seq >= end {
			break
		}
		take(v)
	}
	return from > first, nil
}

// VerdictHistory calls count for each verdict stored since a time, except repeats. If there are more
// than limit it takes the latest, and returns the time of the first of those; otherwise zero.
func (s *Store) VerdictHistory(ctx context.Context, since time.Time, limit uint64, count func(target string, status wire.Status, at time.Time)) (time.Time, error) {
	first, err := s.Verdicts.FirstSince(ctx, since)
	if err != nil || first == 0 {
		return time.Time{}, err
	}
	var oldest time.Time
	cutShort, err := s.latestVerdicts(ctx, first, limit, func(v StoredVerdict) {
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

// RecentAgents returns up to limit agents that have one of the last few thousand verdicts.
func (s *Store) RecentAgents(ctx context.Context, limit int) (agents []string, err error) {
	_, err = s.latestVerdicts(ctx, 1, 8192, func(v StoredVerdict) {
		if len(agents) < limit && !slices.Contains(agents, v.Agent) {
			agents = append(agents, v.Agent)
		}
	})
	return agents, err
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

// DeadLetterGroups counts the oldest dead letters, up to limit, and reports whether there are more.
func (s *Store) DeadLetterGroups(ctx context.Context, limit int) (groups []DeadLetterGroup, cutShort bool, err error) {
	indexes := map[[2]string]int{}
	read := 0
	for m, err := range s.DeadLetters.read(ctx, "", Range{HeadersOnly: true}) {
		if err != nil || read == limit {
			return groups, read == limit, err
		}
		read++
		_, rest, _ := strings.Cut(s.DeadLetters.key(m.Subject), ".")
		target, _, _ := strings.Cut(rest, ".")
		name := [2]string{target, m.Header.Get(wire.ReasonHeader)}
		i, ok := indexes[name]
		if !ok {
			i = len(groups)
			indexes[name] = len(groups)
			groups = append(groups, DeadLetterGroup{Target: target, Reason: wire.Reason(name[1]), Oldest: m.Time})
		}
		g := &groups[i]
		g.Count++
		g.Newest = m.Time
		g.Detail = m.Header.Get(wire.DetailHeader)
	}
	return groups, false, nil
}
