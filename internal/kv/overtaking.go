package kv

import (
	"context"

	"github.com/nats-io/nats.go"
)

// This file serves the workers when they take one agent's intents ahead of another's backlog.

// leasePrefix starts the subjects on which workers tell each other which of those intents they have.
const leasePrefix = "writeproof.workers.leases."

// NextIntentOf returns an agent's first intent for a target at or after a sequence, without delivering it,
// or nil if there is none. Both names must be valid.
func (s *Store) NextIntentOf(ctx context.Context, agent, target string, from uint64) (*Work, error) {
	m, err := s.Intents.next(ctx, joinKey(agent, target), from)
	return workOf(m), s.Intents.failed("read", err)
}

// ShareLease sends a note to all workers that serve a target, this one included. Nothing is stored.
func (s *Store) ShareLease(target string, note []byte) error {
	return s.Conn.Publish(s.ns.Name(leasePrefix+target), note)
}

// OnLease calls receive with each such note, one after another, until stop is called.
func (s *Store) OnLease(target string, receive func(note []byte)) (stop func(), err error) {
	sub, err := s.Conn.Subscribe(s.ns.Name(leasePrefix+target), func(m *nats.Msg) { receive(m.Data) })
	return func() { _ = sub.Unsubscribe() }, err
}
