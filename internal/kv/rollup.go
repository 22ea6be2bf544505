package kv

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A value that NATS drops for a stream's limit of one to a subject gets no mark in its files. If the value
// that replaced it is then deleted, it comes back after a crash. So a stream that we both replace in and delete
// from has a limit of two, and each write that may replace a value asks NATS to purge the one before. That leaves a mark.

// rollUpLimit is the limit to a subject in such a stream.
const rollUpLimit = 2

// rollUp makes a message purge the earlier ones of its subject, if the stream is of that kind.
func (st *Stream) rollUp(m *nats.Msg) {
	if st.rollsUp {
		m.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	}
}

// PurgeReplaced removes the values that a crash has left beside the ones that replaced them.
func (s *Store) PurgeReplaced(ctx context.Context) error {
	for _, stream := range s.Streams() {
		if !stream.rollsUp {
			continue
		}
		if err := stream.purgeReplaced(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (st *Stream) purgeReplaced(ctx context.Context) error {
	state, err := st.State(ctx)
	if err != nil || state.Msgs == state.NumSubjects {
		return err
	}
	info, err := st.listSubjects(ctx, ">")
	if err != nil {
		return err
	}
	for subject, count := range info.State.Subjects {
		if count == 1 {
			continue
		}
		last, err := st.last(ctx, st.key(subject))
		if last != nil {
			err = st.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(last.Sequence))
		}
		if err != nil {
			return st.failed("remove from", err)
		}
	}
	return nil
}
