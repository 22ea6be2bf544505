package kv

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// This file reads the queues for people by their headers alone, which is fast however long they are.

// statusHeader gives the task's status on a review entry. Entries of format 1 lack it.
const statusHeader = "Writeproof-Status"

// Letter is a dead letter without its intent.
type Letter struct {
	Agent    string `json:"agent"`
	Task     string `json:"task"`
	Revision int    `json:"revision"`

	Cause    string    `json:"-"`
	StoredAt time.Time `json:"-"`
}

// QueueHeader is what a queue's entry tells without its body.
type QueueHeader struct {
	Letter
	Target string
	// Status is set in the review queue, and Reason among the dead letters.
	Status wire.Status
	Reason wire.Reason
}

// QueueHeaders yields a queue's entries for one target, or for all if that is empty, oldest first.
func (s *Store) QueueHeaders(ctx context.Context, queue Source, target string) iter.Seq2[QueueHeader, error] {
	stream, key := s.source(queue), ""
	if target != "" {
		key = joinKey("*", target, "*")
	}
	return func(yield func(QueueHeader, error) bool) {
		for m, err := range stream.read(ctx, key, Range{HeadersOnly: true}) {
			if err == nil && queue == FromReviews && m.Header.Get(statusHeader) == "" {
				m, err = stream.at(ctx, m.Sequence) // the status is only in the body
				err = stream.failed("read", err)
			}
			if err != nil {
				yield(QueueHeader{}, err)
				return
			}
			if m != nil && !yield(s.queueHeaderOf(queue, m), nil) {
				return
			}
		}
	}
}

func (s *Store) queueHeaderOf(queue Source, m *Message) QueueHeader {
	agent, rest, _ := strings.Cut(s.source(queue).key(m.Subject), ".")
	target, id, _ := strings.Cut(rest, ".")
	header := QueueHeader{
		Letter: Letter{Agent: agent, Task: id, Revision: revisionOf(m), Cause: m.Header.Get(wire.DetailHeader), StoredAt: m.Time},
		Target: target, Status: wire.Status(m.Header.Get(statusHeader)), Reason: wire.Reason(m.Header.Get(wire.ReasonHeader)),
	}
	if queue == FromReviews && header.Status == "" {
		header.Status = queueEntryOf(Reviews, m).Verdict.Status
	}
	return header
}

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

// NextDecision returns the first stored decision of any target at or after a sequence, or nil.
func (s *Store) NextDecision(ctx context.Context, from uint64) (*Work, error) {
	m, err := s.Decisions.next(ctx, "*", from)
	return workOf(m), s.Decisions.failed("read", err)
}
