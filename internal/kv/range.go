package kv

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/internal/clock"
)

// Range selects a stream's messages from a starting point to the end. Earlier messages cost nothing.
type Range struct {
	// The range starts at the sequence From, or else at the time Since, or else at the beginning.
	From  uint64
	Since time.Time
	// HeadersOnly leaves out the bodies, which is much faster.
	HeadersOnly bool
}

const (
	// The most messages in one fetch, chosen so that the largest messages fit a subscription's buffer.
	bodiesPerFetch  = 60
	headersPerFetch = 2000
	// tailWait is how long tail waits for messages in one fetch, and so how soon it notices a lost consumer.
	tailWait = 2 * time.Second
)

var errDropped = errors.New("the connection dropped some messages: try again")

// reader is a temporary consumer without acks. It counts deliveries, so that a gap is an error.
type reader struct {
	jetstream.Consumer
	seen, pending uint64
}

func (st *Stream) newReader(ctx context.Context, key string, r Range, idle time.Duration) (*reader, error) {
	if !st.exists() {
		return nil, ErrNotSetUp
	}
	config := jetstream.ConsumerConfig{
		HeadersOnly: r.HeadersOnly, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: idle,
	}
	if key != "" {
		config.FilterSubject = st.subject(key)
	}
	if r.From > 0 {
		config.DeliverPolicy = jetstream.DeliverByStartSequencePolicy
		config.OptStartSeq = r.From
	} else if !r.Since.IsZero() {
		config.DeliverPolicy = jetstream.DeliverByStartTimePolicy
		config.OptStartTime = &r.Since
	}
	consumer, err := st.CreateConsumer(ctx, config)
	if err != nil {
		return nil, err
	}
	return &reader{Consumer: consumer, pending: consumer.CachedInfo().NumPending}, nil
}

// drain passes a batch to take. It reports false if take wants no more.
func (r *reader) drain(batch jetstream.MessageBatch, take func(*Message) bool) (more bool, err error) {
	for m := range batch.Messages() {
		stored, meta, err := delivered(m)
		if err != nil {
			return false, err
		}
		r.seen++
		if meta.Sequence.Consumer != r.seen {
			return false, errDropped
		}
		r.pending = meta.NumPending
		if !take(stored) {
			return false, nil
		}
	}
	return true, nil
}

// checkEmpty follows a fetch that gave nothing. That can also mean that the consumer is gone, or that
// its last messages were lost on their way.
func (r *reader) checkEmpty(ctx context.Context) error {
	info, err := r.Info(ctx)
	if err != nil {
		return err
	}
	if info.Delivered.Consumer != r.seen {
		return errDropped
	}
	r.pending = info.NumPending
	return nil
}

func delivered(m jetstream.Msg) (*Message, *jetstream.MsgMetadata, error) {
	meta, err := m.Metadata()
	if err != nil {
		return nil, nil, err
	}
	return &Message{Subject: m.Subject(), Sequence: meta.Sequence.Stream, Header: m.Headers(), Data: m.Data(), Time: meta.Timestamp}, meta, nil
}

// read yields a range of the messages under a key, oldest first, until it has caught up. An empty key
// selects all. It never ends early without an error.
func (st *Stream) read(ctx context.Context, key string, r Range) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		consumer, err := st.newReader(ctx, key, r, 5*time.Minute)
		if err == nil {
			name := consumer.CachedInfo().Name
			defer func() { _ = st.DeleteConsumer(context.WithoutCancel(ctx), name) }() // or else it times out
			err = consumer.catchUp(ctx, r, func(m *Message) bool {
				removed, err := st.isRemoved(ctx, m)
				if err != nil {
					yield(nil, err)
					return false
				}
				return removed || yield(m, nil)
			})
		}
		if err != nil {
			yield(nil, st.failed("read", err))
		}
	}
}

func (r *reader) catchUp(ctx context.Context, selected Range, take func(*Message) bool) error {
	size := bodiesPerFetch
	reachableBy := time.Now().Add(writeTimeout)
	if selected.HeadersOnly {
		size = headersPerFetch
	}
	for r.pending > 0 {
		before := r.seen
		batch, err := r.FetchNoWait(size)
		if err != nil {
			return err
		}
		if more, err := r.drain(batch, take); !more {
			return err
		}
		// In a cluster, our server can learn of the consumer a moment after it was created.
		if errors.Is(batch.Error(), nats.ErrNoResponders) && time.Now().Before(reachableBy) {
			if err := clock.Sleep(ctx, 20*time.Millisecond); err != nil {
				return err
			}
			continue
		}
		err = errors.Join(batch.Error(), ctx.Err())
		if err == nil && r.seen == before {
			err = r.checkEmpty(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// tail calls take for every message that the stream holds or gets, in order. It returns nil when the
// context ends or the connection was re-established, and an error if it may have missed a message.
// The caller then starts from the beginning, which is right even if the stream has been replaced.
func (st *Stream) tail(ctx context.Context, take func(*Message)) error {
	nc := st.js.Conn()
	reconnects := nc.Stats().Reconnects
	interrupted := func() bool { return ctx.Err() != nil || nc.Stats().Reconnects != reconnects }
	creating, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	consumer, err := st.newReader(creating, "", Range{}, 10*tailWait)
	for err == nil && !interrupted() {
		err = consumer.await(ctx, take)
	}
	if interrupted() {
		return nil
	}
	return st.failed("follow", err)
}

// await passes on the messages that arrive within tailWait.
func (r *reader) await(ctx context.Context, take func(*Message)) error {
	wait, cancel := context.WithTimeout(ctx, tailWait)
	defer cancel()
	before := r.seen
	batch, err := r.Fetch(headersPerFetch, jetstream.FetchContext(wait))
	if err == nil {
		_, err = r.drain(batch, func(m *Message) bool {
			take(m)
			return true
		})
	}
	if err != nil || r.seen != before {
		return err
	}
	ask, cancel := context.WithTimeout(ctx, tailWait)
	defer cancel()
	return r.checkEmpty(ask)
}

// convert yields what as makes of each message, and skips those for which it reports false.
func convert[T any](messages iter.Seq2[*Message, error], as func(*Message) (T, bool)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for m, err := range messages {
			if err != nil {
				yield(*new(T), err)
				return
			}
			if value, ok := as(m); ok && !yield(value, nil) {
				return
			}
		}
	}
}

// FirstSince returns the sequence of the first message stored at or after a time, or 0 if there is none.
func (st *Stream) FirstSince(ctx context.Context, since time.Time) (uint64, error) {
	for m, err := range st.read(ctx, "", Range{Since: since, HeadersOnly: true}) {
		if err != nil {
			return 0, err
		}
		return m.Sequence, nil
	}
	return 0, nil
}
