package kv

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
)

// feedReadAhead is how many verdicts are held for a reader that is slow.
const feedReadAhead = 16

// ErrPastEnd means that a feed was to start after a sequence that the stream has not reached.
var ErrPastEnd = errors.New("past the newest verdict")

// FeedFilter picks the verdicts of a feed. An empty agent, user or target matches all.
type FeedFilter struct {
	Agent, User, Target string
	Statuses            []wire.Status
	// After is the sequence after which to start. Nil starts after the newest verdict.
	After *uint64
}

// Feed delivers verdicts in the order in which they are stored.
type Feed struct {
	// After is the sequence after which it started.
	After    uint64
	user     string
	messages jetstream.MessagesContext
}

// FollowVerdicts starts a feed, which the caller must stop. The context bounds only the start.
func (s *Store) FollowVerdicts(ctx context.Context, f FeedFilter) (*Feed, error) {
	state, err := s.Verdicts.State(ctx)
	if err != nil {
		return nil, err
	}
	feed := &Feed{After: *cmp.Or(f.After, &state.LastSeq), user: f.User}
	if feed.After > state.LastSeq {
		return nil, ErrPastEnd
	}
	config := jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: feed.After + 1,
		// If the consumer cannot be made again, the feed ends, and its reader starts a new one.
		InactiveThreshold: 10 * time.Second, MaxResetAttempts: 1,
	}
	for _, status := range f.Statuses {
		key := joinKey(cmp.Or(f.Agent, "*"), cmp.Or(f.Target, "*"), string(status), "*")
		config.FilterSubjects = append(config.FilterSubjects, s.Verdicts.subject(key))
	}
	consumer, err := s.Verdicts.OrderedConsumer(ctx, config)
	if err == nil {
		feed.messages, err = consumer.Messages(jetstream.PullMaxMessages(feedReadAhead))
	}
	return feed, s.Verdicts.failed("follow", err)
}

// Next waits for the next verdict and returns it as it is stored. It fails once the feed has ended.
func (f *Feed) Next() (seq uint64, verdict []byte, err error) {
	m, err := f.messages.Next()
	for err == nil && f.user != "" && userIn(m.Data()) != f.user {
		m, err = f.messages.Next()
	}
	if err != nil {
		return 0, nil, err
	}
	meta, err := m.Metadata()
	if err != nil {
		return 0, nil, err
	}
	return meta.Sequence.Stream, m.Data(), nil
}

// userIn returns the user of a stored verdict, or "".
func userIn(verdict []byte) string {
	var v struct{ User string }
	_ = json.Unmarshal(verdict, &v) // an unreadable verdict is nobody's
	return v.User
}

// Stop ends the feed.
func (f *Feed) Stop() { f.messages.Stop() }
