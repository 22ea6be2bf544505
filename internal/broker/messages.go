package broker

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Message is a stored message.
type Message = jetstream.RawStreamMsg

// Last returns the last message on a subject, which may have wildcards, or nil if there is none.
func Last(ctx context.Context, stream jetstream.Stream, subject string) (*Message, error) {
	return orNil(stream.GetLastMsgForSubject(ctx, subject))
}

// Next returns the first message on a subject at or after a sequence, or nil if there is none.
func Next(ctx context.Context, stream jetstream.Stream, subject string, from uint64) (*Message, error) {
	return orNil(stream.GetMsg(ctx, max(from, 1), jetstream.WithGetMsgSubject(subject)))
}

// At returns the message with a sequence, or nil if it is gone.
func At(ctx context.Context, stream jetstream.Stream, seq uint64) (*Message, error) {
	return orNil(stream.GetMsg(ctx, seq))
}

func orNil(m *Message, err error) (*Message, error) {
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return m, err
}

// Remove deletes one message, and does not mind if it is gone already. On a stream that keeps one
// message per subject this is a compare-and-delete.
func Remove(ctx context.Context, stream jetstream.Stream, seq uint64) error {
	err := stream.DeleteMsg(ctx, seq)
	if err == nil {
		return nil
	}
	if m, readErr := At(ctx, stream, seq); readErr == nil && m == nil {
		return nil
	}
	return err
}

// The server's answers to a publish that expected another last sequence. It gives the second when
// a write to the subject is still being replicated, which may yet fail.
const (
	codeWrongSequence    jetstream.ErrorCode = 10071
	codeSequenceInFlight jetstream.ErrorCode = 10164
)

// LostRace reports whether a publish failed because the subject's last sequence is another.
func LostRace(err error) bool { return hasCode(err, codeWrongSequence) }

// RaceOpen reports whether a publish failed because another to its subject is not yet decided.
func RaceOpen(err error) bool { return hasCode(err, codeSequenceInFlight) }

func hasCode(err error, code jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.ErrorCode == code
}

// scanBatch is small enough that a batch of the largest messages fits a subscription's buffer.
const scanBatch = 60

// Scan yields the messages on a subject, oldest first, until it has caught up. It ends with an
// error rather than early.
func Scan(ctx context.Context, stream jetstream.Stream, subject string) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		if err := scan(ctx, stream, subject, func(m *Message) bool { return yield(m, nil) }); err != nil {
			yield(nil, fmt.Errorf("read stream %s: %w", stream.CachedInfo().Config.Name, err))
		}
	}
}

func scan(ctx context.Context, stream jetstream.Stream, subject string, yield func(*Message) bool) error {
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		FilterSubject: subject, AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: 5 * time.Minute,
	})
	if err != nil {
		return err
	}
	info := consumer.CachedInfo()
	defer func() { _ = stream.DeleteConsumer(context.WithoutCancel(ctx), info.Name) }()

	lost := errors.New("the connection dropped some messages: try again")
	for seen, pending := uint64(0), info.NumPending; pending > 0; {
		batch, err := consumer.FetchNoWait(scanBatch)
		if err != nil {
			return err
		}
		before := seen
		for m := range batch.Messages() {
			meta, err := m.Metadata()
			if err != nil {
				return err
			}
			if seen++; meta.Sequence.Consumer != seen {
				return lost
			}
			pending = meta.NumPending
			if !yield(&Message{Subject: m.Subject(), Sequence: meta.Sequence.Stream, Header: m.Headers(), Data: m.Data(), Time: meta.Timestamp}) {
				return nil
			}
		}
		if err := errors.Join(batch.Error(), ctx.Err()); err != nil {
			return err
		}
		if seen == before {
			now, err := consumer.Info(ctx)
			if err != nil {
				return err
			} else if now.Delivered.Consumer != seen {
				return lost
			}
			pending = now.NumPending
		}
	}
	return nil
}
