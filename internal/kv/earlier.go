package kv

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/internal/task"
)

// ErrEarlierRelease means that a worker of an earlier release is connected to the same NATS.
var ErrEarlierRelease error = refusal("a worker of an earlier release of Writeproof serves this NATS, and two releases cannot work side by side.\n" +
	"Stop every such worker first, and then start this one. Agents can go on: their intents wait in the stream meanwhile")

const (
	// Workers of the earlier releases subscribe to earlierSubject for as long as they run, and later ones do not.
	earlierSubject = "writeproof.workers.catalog"
	// No worker subscribes to unusedSubject. Whoever gets its messages listens with a wildcard.
	unusedSubject = "writeproof.workers.unused"
	// announceTime is how long a worker of the first release may take to announce itself, which it does every second.
	announceTime = 2500 * time.Millisecond
)

// CheckRelease fails with ErrEarlierRelease if a worker of an earlier release runs, even one that is paused.
// It changes nothing, and needs no stream.
func (s *Store) CheckRelease(ctx context.Context) error {
	unheard, err := s.unheard(ctx, unusedSubject, earlierSubject)
	switch {
	case err != nil:
		return err
	case unheard[earlierSubject]:
		return nil
	case unheard[unusedSubject]:
		return ErrEarlierRelease
	}
	// Somebody listens to every subject, as an operator may, so only an answer shows a worker.
	if err := s.pingEarlier(ctx); err != nil {
		return err
	}
	return s.listenForEarlier(ctx)
}

// unheard reports for each subject whether the server says that nobody subscribes to it.
func (s *Store) unheard(ctx context.Context, subjects ...string) (map[string]bool, error) {
	reconnects, inbox := s.Conn.Stats().Reconnects, s.Conn.NewInbox()
	replies := make(chan *nats.Msg, 64)
	sub, err := s.Conn.ChanSubscribe(inbox+".>", replies)
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }() // it fails only if the connection is closed
	for _, subject := range subjects {
		if err := s.Conn.PublishRequest(s.ns.Name(subject), inbox+"."+subject, nil); err != nil {
			return nil, err
		}
	}
	// The server says "no responders" before it answers the flush, so no timeout has to stand for silence.
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := s.Conn.FlushWithContext(ctx); err != nil {
		return nil, err
	} else if s.Conn.Stats().Reconnects != reconnects {
		return nil, nats.ErrConnectionReconnecting
	}
	unheard := map[string]bool{}
	for len(replies) > 0 {
		if m := <-replies; m.Header.Get("Status") == "503" {
			unheard[m.Subject[len(inbox)+1:]] = true
		}
	}
	return unheard, nil
}

// pingEarlier finds a worker of the second release, by its entry in the registry.
func (s *Store) pingEarlier(ctx context.Context) error {
	bucket := &Stream{name: s.ns.Name(workersStream), prefix: s.ns.Name(workersPrefix), js: s.JS}
	var err error
	bucket.Stream, err = bucket.fresh(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	workers, err := listWorkers(ctx, bucket)
	for _, w := range workers {
		if !w.Unreadable && w.Format < task.Format && s.answers(ctx, w.ID) {
			return ErrEarlierRelease
		}
	}
	return err
}

// listenForEarlier finds a worker of the first release, which has no entry.
func (s *Store) listenForEarlier(ctx context.Context) error {
	// With earlierSubject alone, another worker would take this one for one of an earlier release.
	sub, err := s.Conn.SubscribeSync(s.ns.Name("writeproof.workers.*"))
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }() // it fails only if the connection is closed
	listening, cancel := context.WithTimeout(ctx, announceTime)
	defer cancel()
	for {
		m, err := sub.NextMsgWithContext(listening)
		switch {
		case listening.Err() != nil:
			return ctx.Err()
		case err != nil:
			return err
		case m.Subject == s.ns.Name(earlierSubject) && len(m.Data) > 0:
			return ErrEarlierRelease
		}
	}
}
