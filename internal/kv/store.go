// Package kv is the store. It keeps tasks, locks, verdicts, queues, decisions and timers in NATS
// JetStream, and is the only package that knows a bucket, a stream, a subject or a key.
// What is done with them is decided above it: in consumer, maintenance, fleet and quota.
package kv

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/groupcommit"
)

// writeTimeout is how long the server has to answer a write. After it the write may be stored or not.
const writeTimeout = 5 * time.Second

// ErrNotSetUp means that no worker has ever run on the server.
var ErrNotSetUp = errors.New("this NATS server holds no Writeproof streams: start `worker run` on it first")

// Store is an open store. It is safe for concurrent use.
type Store struct {
	Conn *nats.Conn
	JS   jetstream.JetStream

	Intents, Decisions, Tasks, Verdicts, Reviews, DeadLetters, Flow *Stream

	timers, waiters, notices, workers, batches, quotas, checks, removals *Stream

	invalid    invalidLetters
	uncharged  uncharged
	removalLog removalLog
	// lastCheck is nil until the store has been checked for lost records.
	lastCheck  atomic.Pointer[Check]
	reused     *reusedKeys
	valueRoom  valueRoom
	emptiness  sharedEmptiness
	keyIndexes keyIndexes

	ns       Namespace
	settings Settings
	log      zerolog.Logger
}

// Open opens a store that a worker has set up. It fails with ErrNotSetUp if none has.
func Open(ctx context.Context, nc *nats.Conn) (*Store, error) {
	s := newStore(nc, Settings{Log: zerolog.Nop()})
	for _, d := range s.definitions() {
		handle, err := s.JS.Stream(ctx, d.config.Name)
		missing := errors.Is(err, jetstream.ErrStreamNotFound)
		switch {
		case missing && d.auxiliary: // the store was set up by an older worker
		case missing:
			return nil, ErrNotSetUp
		case err != nil:
			return nil, fmt.Errorf("stream %s: %w", d.config.Name, err)
		case unfinished(handle) != nil:
			return nil, fmt.Errorf("stream %s: %w", d.config.Name, unfinished(handle))
		}
		s.attach(d, handle)
	}
	return s, nil
}

func newStore(nc *nats.Conn, settings Settings) *Store {
	js, _ := jetstream.New(nc, jetstream.WithDefaultTimeout(writeTimeout)) // this option cannot fail
	return &Store{Conn: nc, JS: js, ns: settings.Namespace, settings: settings, log: settings.Log, reused: newReusedKeys()}
}

// Streams lists the store's streams, those behind buckets included.
func (s *Store) Streams() (streams []*Stream) {
	for _, d := range s.definitions() {
		streams = append(streams, *d.field)
	}
	return streams
}

// attach puts a stream in its field. The handle is nil for an auxiliary stream that does not exist.
func (s *Store) attach(d definition, handle jetstream.Stream) {
	st := &Stream{Stream: handle, name: d.config.Name, prefix: d.prefix, js: s.JS, rollsUp: d.rollsUp}
	switch d.field {
	case &s.Tasks:
		st.removals = &s.removalLog
	case &s.removals:
		s.removalLog.stream = st
	}
	if handle != nil {
		// Replicated streams share their syncs without batches.
		if config := handle.CachedInfo().Config; config.AllowAtomicPublish && config.Replicas == 1 {
			st.group = &groupcommit.Writer{Conn: s.Conn, Single: st.publish, Stream: handle, ServerSyncs: s.settings.ServerSyncs || s.settings.Storage.ServerSyncs}
		}
	}
	*d.field = st
}

// Namespace is the one that the store is in.
func (s *Store) Namespace() Namespace { return s.ns }

// LacksStream reports whether an error comes from a stream that has been deleted, which SetUpAgain mends.
func LacksStream(err error) bool {
	return errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrNoStreamResponse)
}
