package kv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
)

// WorkQueue is one of the two streams that workers take work from: intents or decisions. A message
// stays until it is acknowledged or removed. Each target has a durable consumer, which all workers
// with that target's profile share.
type WorkQueue struct {
	stream *Stream
	name   string
	// anyAgent is what precedes the target in a filter for all of that target's messages.
	anyAgent string
}

// IntentQueue holds the intents that have not been answered yet.
func (s *Store) IntentQueue() *WorkQueue { return &WorkQueue{s.Intents, "intents", "*."} }

// DecisionQueue holds the decisions, fired timers and wake-ups that have not been applied yet.
func (s *Store) DecisionQueue() *WorkQueue { return &WorkQueue{s.Decisions, "decisions", ""} }

// Work is a stored intent or decision.
type Work struct {
	// Agent is empty for a decision. Agents choose both names, so they may be invalid.
	Agent, Target string
	Seq           uint64
	StoredAt      time.Time
	Header        nats.Header
	Data          []byte
}

// WorkOf describes a message that a work queue's consumer has delivered.
func WorkOf(m jetstream.Msg) (*Work, error) {
	stored, _, err := delivered(m)
	return workOf(stored), err
}

func workOf(m *Message) *Work {
	if m == nil {
		return nil
	}
	agent, target := address(m.Subject)
	return &Work{Agent: agent, Target: target, Seq: m.Sequence, StoredAt: m.Time, Header: m.Header, Data: m.Data}
}

// Name is "intents" or "decisions".
func (q *WorkQueue) Name() string { return q.name }

func (q *WorkQueue) consumerName(target string) string { return q.name + "-" + target }

// Consumer returns a target's consumer, creating it if needed, and the stream's last sequence just
// before that. With update set, an existing consumer also gets this lease. The error is
// jetstream.ErrStreamNotFound if the stream has been deleted.
func (q *WorkQueue) Consumer(ctx context.Context, target string, lease time.Duration, update bool) (_ jetstream.Consumer, lastSeq uint64, err error) {
	stream, err := q.stream.fresh(ctx)
	if err != nil {
		return nil, 0, err
	}
	consumer, err := stream.Consumer(ctx, q.consumerName(target))
	if err != nil || update {
		consumer, err = stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
			Durable: q.consumerName(target), FilterSubject: q.stream.subject(q.anyAgent + target),
			AckPolicy: jetstream.AckExplicitPolicy, AckWait: lease,
			// A message that is retried later stays pending, and attempts are counted in the task's record.
			MaxAckPending: -1, MaxDeliver: -1,
		})
	}
	return consumer, stream.CachedInfo().State.LastSeq, err
}

// HasConsumer reports whether any worker has ever had the target's profile.
func (q *WorkQueue) HasConsumer(ctx context.Context, target string) (bool, error) {
	_, err := q.stream.Consumer(ctx, q.consumerName(target))
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return false, nil
	}
	return err == nil, q.stream.failed("read", err)
}

// Next returns a target's first message at or after a sequence, without delivering it, or nil if
// there is none.
func (q *WorkQueue) Next(ctx context.Context, target string, from uint64) (*Work, error) {
	filter := q.anyAgent + target
	if target == ">" {
		filter = q.anyAgent + "*"
	}
	for {
		m, err := q.stream.next(ctx, filter, from)
		// An agent can publish to a target that is literally named "*" or ">". As a filter, that name
		// also matches other targets' messages, which are skipped.
		if w := workOf(m); w == nil || w.Target == target {
			return w, q.stream.failed("read", err)
		}
		from = m.Sequence + 1
	}
}

// At returns the message with a sequence, or nil if it is gone.
func (q *WorkQueue) At(ctx context.Context, seq uint64) (*Work, error) {
	m, err := q.stream.at(ctx, seq)
	return workOf(m), q.stream.failed("read", err)
}

// Remove deletes a message that was read with Next or At. It takes the place of an ack.
func (q *WorkQueue) Remove(ctx context.Context, seq uint64) error {
	return q.stream.failed("remove from", q.stream.remove(ctx, seq))
}

// Targets lists the targets that have stored messages, sorted.
func (q *WorkQueue) Targets(ctx context.Context) (targets []string, err error) {
	if state, err := q.stream.State(ctx); err != nil || state.Msgs == 0 {
		return nil, err
	}
	info, err := q.stream.listSubjects(ctx, ">")
	if err != nil {
		return nil, err
	}
	for subject := range info.State.Subjects {
		_, target := address(subject)
		targets = append(targets, target)
	}
	slices.Sort(targets)
	return slices.Compact(targets), nil
}

// Backlogs counts the stored intents and decisions of every target that a worker has ever had a
// profile for. It goes by consumers, which only a profile creates, because agents can name any subject.
func (s *Store) Backlogs(ctx context.Context) (map[string]uint64, error) {
	backlogs := map[string]uint64{}
	for _, stream := range []*Stream{s.Intents, s.Decisions} {
		consumers := stream.ListConsumers(ctx)
		for c := range consumers.Info() {
			if _, target := address(c.Config.FilterSubject); wire.ValidName(target) {
				backlogs[target] += c.NumPending + uint64(c.NumAckPending)
			}
		}
		if err := consumers.Err(); err != nil {
			return nil, fmt.Errorf("list the consumers of stream %s: %w", stream.name, err)
		}
	}
	return backlogs, nil
}

// address splits the subject of an intent or a decision into its agent, which a decision lacks, and its target.
func address(subject string) (agent, target string) {
	names := strings.Split(subject, ".")
	if len(names) > 3 {
		agent = names[2]
	}
	return agent, names[len(names)-1]
}
