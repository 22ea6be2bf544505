package desk

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/internal/broker"
)

// span is a stretch of a stream. Reading it costs nothing for what comes before.
type span struct {
	stream jetstream.Stream
	// subject may have wildcards, or be empty for all.
	subject string
	// It starts at the sequence from, or else at the time since, or else at the beginning.
	from  uint64
	since time.Time

	headersOnly bool
}

// The most messages in one fetch, so that a batch of the largest fits a subscription's buffer.
const (
	bodiesPerFetch  = 60
	headersPerFetch = 2000
)

// read hands on each message, oldest first, until take declines or the stream's end is reached.
func (s span) read(ctx context.Context, take func(*broker.Message) bool) error {
	config := jetstream.ConsumerConfig{
		FilterSubject: s.subject, HeadersOnly: s.headersOnly,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	}
	if s.from > 0 {
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, s.from
	} else if !s.since.IsZero() {
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &s.since
	}
	consumer, err := s.stream.CreateConsumer(ctx, config)
	if err == nil {
		defer func() { _ = s.stream.DeleteConsumer(context.WithoutCancel(ctx), consumer.CachedInfo().Name) }() // or it times out
		err = s.fetch(ctx, consumer, take)
	}
	if err != nil {
		return fmt.Errorf("read stream %s: %w", s.stream.CachedInfo().Config.Name, err)
	}
	return nil
}

func (s span) fetch(ctx context.Context, consumer jetstream.Consumer, take func(*broker.Message) bool) error {
	size := bodiesPerFetch
	if s.headersOnly {
		size = headersPerFetch
	}
	for seen, pending := uint64(0), consumer.CachedInfo().NumPending; pending > 0; {
		batch, err := consumer.FetchNoWait(size)
		if err != nil {
			return err
		}
		pending = 0 // stays so if the rest was removed meanwhile
		for m := range batch.Messages() {
			meta, err := m.Metadata()
			if err != nil {
				return err
			} else if seen++; meta.Sequence.Consumer != seen {
				return errors.New("the connection dropped some messages: try again")
			}
			pending = meta.NumPending
			if !take(&broker.Message{Subject: m.Subject(), Sequence: meta.Sequence.Stream, Header: m.Headers(), Data: m.Data(), Time: meta.Timestamp}) {
				return nil
			}
		}
		if err := errors.Join(batch.Error(), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// firstSince is the sequence of the first message stored at or after a time, or zero if there is none.
func firstSince(ctx context.Context, stream jetstream.Stream, since time.Time) (seq uint64, err error) {
	err = span{stream: stream, since: since, headersOnly: true}.read(ctx, func(m *broker.Message) bool {
		seq = m.Sequence
		return false
	})
	return seq, err
}

// state asks through a handle of its own, since Info on a shared one races with its other users.
func (d *Desk) state(ctx context.Context, stream jetstream.Stream) (jetstream.StreamState, error) {
	name := stream.CachedInfo().Config.Name
	fresh, err := d.streams.JS.Stream(ctx, name)
	if err != nil {
		return jetstream.StreamState{}, fmt.Errorf("read stream %s: %w", name, err)
	}
	return fresh.CachedInfo().State, nil
}

// Places in the subjects of verdicts, reviews and dead letters.
const (
	agentToken      = 2
	targetToken     = 3
	statusToken     = 4
	reviewTaskToken = 4
)

func token(subject string, place int) string {
	if tokens := strings.Split(subject, "."); place < len(tokens) {
		return tokens[place]
	}
	return ""
}
