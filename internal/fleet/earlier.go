package fleet

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// ErrEarlierRelease means that a worker of an earlier release is connected to the same NATS.
var ErrEarlierRelease error = kv.Refusal("a worker of an earlier release of Writeproof serves this NATS, and two releases cannot work side by side.\n" +
	"Stop every such worker first, and then start this one. Agents can go on: their intents wait in the stream meanwhile")

const (
	// announceTime is how long a worker of the first release may take to announce itself, which it does every second.
	announceTime = 2500 * time.Millisecond
	flushTimeout = 5 * time.Second
)

// CheckRelease fails with ErrEarlierRelease if a worker of an earlier release runs, even one that is paused.
// It changes nothing, and needs no stream.
func CheckRelease(ctx context.Context, store *kv.Store) error {
	earlier := store.Namespace().EarlierReleaseSubject()
	unused := store.Namespace().UnusedSubject()
	unheard, err := unheardOf(ctx, store.Conn, unused, earlier)
	switch {
	case err != nil:
		return err
	case unheard[earlier]:
		return nil
	case unheard[unused]:
		return ErrEarlierRelease
	}
	// Somebody listens to every subject, as an operator may, so only an answer shows a worker.
	if err := pingEarlier(ctx, store); err != nil {
		return err
	}
	return listenForEarlier(ctx, store)
}

// unheardOf reports for each subject whether the server says that nobody subscribes to it.
func unheardOf(ctx context.Context, nc *nats.Conn, subjects ...string) (map[string]bool, error) {
	reconnects := nc.Stats().Reconnects
	inbox := nc.NewInbox()
	replies := make(chan *nats.Msg, 64)
	sub, err := nc.ChanSubscribe(inbox+".>", replies)
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }() // it fails only if the connection is closed
	for _, subject := range subjects {
		if err := nc.PublishRequest(subject, inbox+"."+subject, nil); err != nil {
			return nil, err
		}
	}
	// The server says "no responders" before it answers the flush, so no timeout has to stand for silence.
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	if err := nc.FlushWithContext(ctx); err != nil {
		return nil, err
	}
	if nc.Stats().Reconnects != reconnects {
		return nil, nats.ErrConnectionReconnecting
	}
	unheard := map[string]bool{}
	for len(replies) > 0 {
		m := <-replies
		if m.Header.Get("Status") == "503" {
			unheard[m.Subject[len(inbox)+1:]] = true
		}
	}
	return unheard, nil
}

// pingEarlier finds a worker of the second release, by its entry in the registry.
func pingEarlier(ctx context.Context, store *kv.Store) error {
	workers, err := store.RegisteredWorkers(ctx)
	for _, w := range workers {
		if !w.Unreadable && w.Format < task.Format && runs(ctx, store, w.ID) {
			return ErrEarlierRelease
		}
	}
	return err
}

// listenForEarlier finds a worker of the first release, which has no entry.
func listenForEarlier(ctx context.Context, store *kv.Store) error {
	// With that release's subject alone, another worker would take this one for one of that release.
	sub, err := store.Conn.SubscribeSync(store.Namespace().AroundEarlierReleaseSubject())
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
		case m.Subject == store.Namespace().EarlierReleaseSubject() && len(m.Data) > 0:
			return ErrEarlierRelease
		}
	}
}
