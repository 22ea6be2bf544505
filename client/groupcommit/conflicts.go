package groupcommit

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// One compare-and-set that fails takes its whole batch with it. This file finds the writes that are bound to
// fail, so that the others can go without them. It only ever decides how a write travels: one that is
// wrongly suspected goes alone, and the server judges it like any other.

// The server's answers to a batch in which a subject has another last sequence than expected, and to one
// that expects something of a subject which it has written itself.
const (
	codeWrongSequence   jetstream.ErrorCode = 10071
	codeWrittenInBatch  jetstream.ErrorCode = 10164
	wrongSequenceFormat                     = "wrong last sequence: %d"
)

// expectation returns the last sequence that a message expects of its subject, if it expects any.
func expectation(m *nats.Msg) (seq uint64, conditional bool) {
	text := m.Header.Get(jetstream.ExpectedLastSubjSeqHeader)
	if text == "" {
		return 0, false
	}
	seq, err := strconv.ParseUint(text, 10, 64)
	return seq, err == nil
}

// creations remembers the subjects that were lately written with the expectation that they are empty. A second
// such write, as for a repeated intent, nearly always fails. Each hash has one slot, and displaces what was there.
type creations struct {
	seed  maphash.Seed
	slots []uint32
}

const creationSlots = 1 << 18

// add notes a message, and reports whether it creates a subject that an earlier one has created.
func (c *creations) add(m *nats.Msg) (again bool) {
	expected, conditional := expectation(m)
	if !conditional || expected != 0 {
		return false
	}
	if c.slots == nil {
		c.seed = maphash.MakeSeed()
		c.slots = make([]uint32, creationSlots)
	}
	hash := maphash.String(c.seed, m.Subject)
	slot := &c.slots[hash%creationSlots]
	mark := uint32(hash>>32) | 1 // never that of an empty slot
	again = *slot == mark
	*slot = mark
	return again
}

// markOffenders marks as suspects the writes that have made the server refuse a batch. It reports false if it found none.
// The server names only the first offender, which takes one read to find. A thorough search reads every subject.
func (w *Writer) markOffenders(batch []*write, cause error, thorough bool) bool {
	refusal, refused := errors.AsType[*jetstream.APIError](cause)
	if w.Stream == nil || !refused || refusal.ErrorCode != codeWrongSequence && refusal.ErrorCode != codeWrittenInBatch {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	if !thorough && w.markNamed(ctx, batch, refusal) {
		return true
	}
	var reads sync.WaitGroup
	written := make(map[string]bool, len(batch))
	for _, wr := range batch {
		expected, conditional := expectation(wr.msg)
		switch {
		case !conditional:
		case written[wr.msg.Subject]:
			wr.suspect = true
		default:
			reads.Go(func() { wr.suspect = !w.endsAt(ctx, wr.msg.Subject, expected) })
		}
		written[wr.msg.Subject] = true
	}
	reads.Wait()
	_, suspects := partition(batch)
	return len(suspects) > 0
}

// markNamed marks the writes to the subject whose last sequence is in the server's refusal.
func (w *Writer) markNamed(ctx context.Context, batch []*write, refusal *jetstream.APIError) (found bool) {
	var seq uint64
	_, err := fmt.Sscanf(refusal.Description, wrongSequenceFormat, &seq)
	if err != nil || seq == 0 {
		return false
	}
	last, err := w.Stream.GetMsg(ctx, seq)
	if err != nil {
		return false
	}
	for _, wr := range batch {
		expected, conditional := expectation(wr.msg)
		if conditional && expected != seq && wr.msg.Subject == last.Subject {
			wr.suspect = true
			found = true
		}
	}
	return found
}

// endsAt reports whether a subject's last sequence is known to be the given one, which is 0 for an empty subject.
func (w *Writer) endsAt(ctx context.Context, subject string, seq uint64) bool {
	last, err := w.Stream.GetLastMsgForSubject(ctx, subject)
	if err != nil {
		return seq == 0 && errors.Is(err, jetstream.ErrMsgNotFound)
	}
	return last.Sequence == seq
}

// partition keeps the order within each part.
func partition(group []*write) (others, suspects []*write) {
	others = make([]*write, 0, len(group))
	for _, wr := range group {
		if wr.suspect {
			suspects = append(suspects, wr)
		} else {
			others = append(others, wr)
		}
	}
	return others, suspects
}
