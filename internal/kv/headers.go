package kv

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// This file reads the queues for people by their headers alone, which is fast however long they are.

// statusHeader gives the task's status on a review entry. The first release does not set it.
const statusHeader = "Writeproof-Status"

// Letter is a dead letter without its intent.
type Letter struct {
	Agent    string `json:"agent"`
	Task     string `json:"task"`
	Revision int    `json:"revision"`

	Cause    string    `json:"-"`
	StoredAt time.Time `json:"-"`
}

// Letters yields the dead letters of one target and reason, oldest first.
func (s *Store) Letters(ctx context.Context, target string, reason wire.Reason) iter.Seq2[Letter, error] {
	return convert(s.DeadLetters.read(ctx, joinKey("*", target, "*"), Range{HeadersOnly: true}), func(m *Message) (Letter, bool) {
		names := strings.Split(s.DeadLetters.key(m.Subject), ".")
		letter := Letter{Agent: names[0], Task: names[2], Revision: revisionOf(m), Cause: m.Header.Get(wire.DetailHeader), StoredAt: m.Time}
		return letter, m.Header.Get(wire.ReasonHeader) == string(reason)
	})
}

// CountReviews counts the review queue by target and status. It reads the oldest entries, up to limit,
// and reports whether there are more.
func (s *Store) CountReviews(ctx context.Context, limit int) (counts map[string]map[wire.Status]int, cutShort bool, err error) {
	counts = map[string]map[wire.Status]int{}
	read := 0
	for m, err := range s.Reviews.read(ctx, "", Range{HeadersOnly: true}) {
		if err != nil || read == limit {
			return counts, read == limit, err
		}
		read++
		status := wire.Status(m.Header.Get(statusHeader))
		if status == "" {
			whole, err := s.Reviews.at(ctx, m.Sequence)
			if err != nil {
				return nil, false, s.Reviews.failed("read", err)
			}
			if whole == nil {
				continue
			}
			status = queueEntryOf(Reviews, whole).Verdict.Status
		}
		target := strings.Split(s.Reviews.key(m.Subject), ".")[1]
		if counts[target] == nil {
			counts[target] = map[wire.Status]int{}
		}
		counts[target][status]++
	}
	return counts, false, nil
}

// NextDecision returns the first stored decision of any target at or after a sequence, or nil.
func (s *Store) NextDecision(ctx context.Context, from uint64) (*Work, error) {
	m, err := s.Decisions.next(ctx, "*", from)
	return workOf(m), s.Decisions.failed("read", err)
}
