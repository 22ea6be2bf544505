// Package operators implements what people may ask: to list and search tasks, to decide about them, to
// replay dead letters, to verify writes, and the figures of the overview.
// The command line, the console and the notifier only translate to and from it.
package operators

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/target"
)

// Worker is what the service needs from the worker that it runs in, in order to read a target.
type Worker struct {
	// Config returns the configuration in force.
	Config func() *config.Config
	// Target returns the client of a target, or nil if the worker has no profile for it.
	Target func(name string) *target.Client
	// AcquireRead waits until flow control allows a read of a target, or fails with a *flow.HeldError.
	AcquireRead func(ctx context.Context, target, user string) (release func(), err error)
	// HoldReads makes queries and verifications keep to a wait that a target has named.
	HoldReads func(ctx context.Context, target, user string, wait time.Duration)
	// Verified counts the outcome of a verification.
	Verified func(target, outcome string)
}

// Service answers operators. It is safe for concurrent use.
type Service struct {
	store  *kv.Store
	tasks  *service.Tasks
	worker Worker
	// reads bounds the reads of targets that are made for people.
	reads *semaphore.Weighted
	// counted is what the latest census has read.
	counted recordCache
}

// New returns the service of a worker.
func New(store *kv.Store, worker Worker) *Service {
	return &Service{store: store, tasks: service.NewTasks(store), worker: worker, reads: semaphore.NewWeighted(maxReads)}
}

// Open returns a service for a command, which has no worker, and so must not use Preview or Calls.
// It fails with kv.ErrNotSetUp if no worker has ever run on the server.
func Open(ctx context.Context, nc *nats.Conn) (*Service, error) {
	store, err := kv.Open(ctx, nc)
	if err != nil {
		return nil, err
	}
	return New(store, Worker{}), nil
}

// Calls returns, by subject, what this worker can do for commands, and for workers that lack a target's profile.
func (s *Service) Calls() map[string]service.Handler {
	calls := map[string]service.Handler{s.store.CallSubject(cancelKeyCall): service.Answer(s.tasks.CancelKey)}
	calls[s.store.CallSubject(eraseCall)] = service.Answer(s.eraseKey)
	for name := range s.worker.Config().Targets {
		calls[s.store.CallSubject(verifyCall(name))] = service.Answer(s.runVerify)
		calls[s.store.CallSubject(screenCall(name))] = service.Answer(s.makeScreen)
		calls[s.store.CallSubject(laterCall(name))] = service.Answer(s.findLaterWrites)
	}
	return calls
}

// Get returns a task as it is now.
func (s *Service) Get(ctx context.Context, ref service.Ref) (service.Item, error) {
	return s.tasks.Get(ctx, ref)
}
