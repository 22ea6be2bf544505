package kv

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/loop"
)

// FlowKind is one of the two values that flow control keeps for a target, under the key <kind>.<target>.
type FlowKind string

const (
	// FlowState holds a target's pause, its breaker and the wait that it has named.
	FlowState FlowKind = "state"
	// FlowRate holds the latest time that a worker has booked for a send.
	FlowRate FlowKind = "rate"
)

const (
	// outcomePrefix starts the subjects on which workers tell each other how their requests went.
	outcomePrefix = "writeproof.workers.flow."
	// flowPollEvery is how often the states are checked, in case the watch has missed a change.
	flowPollEvery = time.Second
)

// FlowValue is a stored value. Data is nil only if the key has none: one that NATS cannot read is empty.
type FlowValue struct {
	Data     []byte
	Revision uint64
	StoredAt time.Time
}

// LoadFlow reads one of a target's values.
func (s *Store) LoadFlow(ctx context.Context, kind FlowKind, target string) (FlowValue, error) {
	m, err := s.Flow.lastChecked(ctx, joinKey(string(kind), target))
	switch {
	case err != nil || m == nil:
		return FlowValue{}, s.Flow.failed("read", err)
	case isTombstone(m):
		return FlowValue{Revision: m.Sequence}, nil
	}
	// Revision 0 would stand for no value. If the sequence is not known, the first save learns it.
	return flowValue(m.Data, max(m.Sequence, 1), m.Time), nil
}

func flowValue(data []byte, revision uint64, storedAt time.Time) FlowValue {
	return FlowValue{Data: append([]byte{}, data...), Revision: revision, StoredAt: storedAt}
}

// SaveFlow replaces the value with the expected revision, and returns the new one, or task.ErrConflict.
func (s *Store) SaveFlow(ctx context.Context, kind FlowKind, target string, data []byte, expect uint64) (uint64, error) {
	return s.Flow.compareAndSet(ctx, joinKey(string(kind), target), nil, data, expect)
}

// FollowFlow calls changed with each new state until the context ends. A watch can miss a change, or
// lose its server, so it also polls the latest of all states, and calls reload when that is another.
func (s *Store) FollowFlow(ctx context.Context, changed func(target string, v FlowValue), reload func() error) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watch := func(ctx context.Context) error { return s.watchFlow(ctx, changed) }
	watching.Go(func() { loop.Loop{Pass: watch, Pause: loop.Every(flowPollEvery)}.Run(ctx, zerolog.Nop()) }) // the poll logs what is wrong
	var seen uint64
	poll := func(ctx context.Context) error { return s.pollFlow(ctx, &seen, reload) }
	loop.Loop{Pass: poll, Pause: loop.Every(flowPollEvery), Failure: "cannot read the targets' pauses and breakers"}.Run(ctx, s.log)
}

// pollFlow calls reload if the latest state is not the one that has been seen, and then notes it as seen.
func (s *Store) pollFlow(ctx context.Context, seen *uint64, reload func() error) error {
	ask, cancel := context.WithTimeout(ctx, 2*flowPollEvery)
	defer cancel()
	last, err := s.Flow.last(ask, joinKey(string(FlowState), "*"))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return s.SetUpAgain(ctx)
	}
	latest := cmp.Or(last, &Message{}).Sequence
	if err != nil || latest == *seen {
		return s.Flow.failed("read", err)
	}
	if err := reload(); err != nil {
		return s.Flow.failed("read", err)
	}
	*seen = latest
	return nil
}

func (s *Store) watchFlow(ctx context.Context, changed func(target string, v FlowValue)) error {
	bucket, err := s.JS.KeyValue(ctx, strings.TrimPrefix(s.Flow.name, "KV_"))
	if err != nil {
		return err
	}
	prefix := string(FlowState) + "."
	watcher, err := bucket.Watch(ctx, prefix+"*", jetstream.IgnoreDeletes())
	if err != nil {
		return err
	}
	for {
		select {
		case e, open := <-watcher.Updates():
			if !open {
				return nil
			}
			if e != nil {
				changed(strings.TrimPrefix(e.Key(), prefix), flowValue(e.Value(), e.Revision(), e.Created()))
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// ShareOutcome tells all running workers how a request to a target went. Nothing is stored.
func (s *Store) ShareOutcome(target string, data []byte) {
	_ = s.Conn.Publish(s.ns.Name(outcomePrefix+target), data)
}

// OnOutcome calls receive with what any worker shares, this one included, until stop is called.
func (s *Store) OnOutcome(receive func(target string, data []byte)) (stop func(), err error) {
	prefix := s.ns.Name(outcomePrefix)
	sub, err := s.Conn.Subscribe(prefix+"*", func(m *nats.Msg) { receive(strings.TrimPrefix(m.Subject, prefix), m.Data) })
	return func() { _ = sub.Unsubscribe() }, err
}

// AgentsWithIntents lists the agents that have stored intents for a target.
func (s *Store) AgentsWithIntents(ctx context.Context, target string) (agents []string, err error) {
	stream, err := s.Intents.fresh(ctx)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(s.Intents.subject("*."+target)))
	if err != nil {
		return nil, s.Intents.failed("read", err)
	}
	for subject := range info.State.Subjects {
		agent, _ := address(subject)
		agents = append(agents, agent)
	}
	return agents, nil
}

// NewestIntent returns an agent's last stored intent for a target, or nil if it has none.
func (s *Store) NewestIntent(ctx context.Context, agent, target string) (*Work, error) {
	m, err := s.Intents.last(ctx, joinKey(agent, target))
	return workOf(m), s.Intents.failed("read", err)
}
