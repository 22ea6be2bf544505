package kv

import (
	"context"
	"time"
)

// Stamp names one stored message, whose content never changes. The time tells it from a message with the
// same sequence in a stream that has since been made anew.
type Stamp struct {
	Seq      uint64
	StoredAt time.Time
}

// Stamp names the row's message.
func (r Row) Stamp() Stamp { return Stamp{r.Seq, r.StoredAt.UTC()} }

// RecordStamps lists what the task bucket holds now, oldest first, without reading any value. If that is
// more than limit, it lists only what is left of the latest limit changes, and reports that it was cut short.
func (s *Store) RecordStamps(ctx context.Context, limit uint64) (stamps []Stamp, cutShort bool, err error) {
	state, err := s.Tasks.State(ctx)
	if err != nil {
		return nil, false, err
	}
	selected := Range{HeadersOnly: true}
	cutShort = state.Msgs > limit
	if cutShort {
		selected.From = state.LastSeq + 1 - limit
	}
	for m, err := range s.Tasks.read(ctx, "", selected) {
		if err != nil {
			return nil, false, err
		}
		if m.Sequence > state.LastSeq {
			break // on a busy store the scan would never end
		}
		stamps = append(stamps, Stamp{m.Sequence, m.Time.UTC()})
	}
	return stamps, cutShort, nil
}
