// Package service implements what the front ends offer: submit, get and wait, list, decide, cancel,
// query and verify.
// NATS, HTTP, MCP, the command line and the console only translate to and from it.
//
// A [Service] reads the store, so it needs the workers' NATS account. Only the methods that read a
// target need a configuration, and so a [Worker]. An [Agent] needs only one agent's permissions: it publishes intents, and
// sends its questions over NATS to the Service of a running worker.
package service

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"golang.org/x/sync/semaphore"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Worker is what a service needs from the worker that it runs in.
type Worker struct {
	// Config returns the configuration in force.
	Config func() *config.Config
	// Target returns the client of a target, or nil if the worker has no profile for it.
	Target func(name string) *target.Client
	// Validate returns why the profile would refuse an intent as invalid, or "".
	Validate func(agent, target string, in *intent.Intent, fingerprint string) string
	// AcquireRead waits until flow control allows a read of a target, or fails with a *flow.HeldError.
	AcquireRead func(ctx context.Context, target string) (release func(), err error)
	// RunQuery calls query when flow control allows it and it is the agent's turn, or fails with a *flow.HeldError.
	RunQuery func(ctx context.Context, target, agent string, query func(context.Context)) error
	// HoldReads makes queries and verifications keep to a wait that a target has named.
	HoldReads func(ctx context.Context, target string, wait time.Duration)
	// Verified counts the outcome of a verification.
	Verified func(target, outcome string)
	// QueryRefused counts a query that its agent may not use.
	QueryRefused func(target string)
}

// Service is safe for concurrent use.
type Service struct {
	store   *kv.Store
	worker  Worker
	watcher *watcher
	// reads bounds the reads of targets that are made for people.
	reads *semaphore.Weighted
	// agents maps the name of each agent that has authenticated to its *Agent.
	agents sync.Map
}

// New returns the service of a worker.
func New(store *kv.Store, worker Worker) *Service {
	return &Service{
		store: store, worker: worker, reads: semaphore.NewWeighted(maxReads),
		watcher: &watcher{store: store, agents: map[string]*agentWatch{}},
	}
}

// Open returns a service for a command, which has no worker. It can list, get, decide, cancel
// and verify, but not run Status, Query or Preview.
// It fails with kv.ErrNotSetUp if no worker has ever
// run on the server.
func Open(ctx context.Context, nc *nats.Conn) (*Service, error) {
	store, err := kv.Open(ctx, nc)
	if err != nil {
		return nil, err
	}
	return New(store, Worker{}), nil
}

// Follow delivers the verdicts that match a filter as they are stored. The context bounds only the start.
func (s *Service) Follow(ctx context.Context, f kv.FeedFilter) (*kv.Feed, error) {
	if !s.store.Conn.IsConnected() {
		return nil, ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return s.store.FollowVerdicts(ctx, f)
}
