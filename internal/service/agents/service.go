// Package agents implements what an agent may ask: to submit an intent, to get or wait for its verdict,
// to cancel it, to run a query, and to fetch a kept response. Nothing here lists, approves or replays.
// NATS, HTTP and MCP only translate to and from it.
//
// A [Service] runs in a worker and reads the store. An [Agent] needs only one agent's permissions: it
// publishes intents, and sends its questions over NATS to the Service of a running worker.
package agents

import (
	"context"
	"sync"
	"time"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Worker is what the service needs from the worker that it runs in.
type Worker struct {
	// Config returns the configuration in force.
	Config func() *config.Config
	// Target returns the client of a target, or nil if the worker has no profile for it.
	Target func(name string) *target.Client
	// Validate returns why the profile would refuse an intent as invalid, or "".
	Validate func(agent, target string, in *intent.Intent, fingerprint string) string
	// RunQuery calls query when flow control allows it and it is the agent's turn, or fails with a *flow.HeldError.
	RunQuery func(ctx context.Context, target string, owner task.Owner, query func(context.Context)) error
	// HoldReads makes queries and verifications keep to a wait that a target has named.
	HoldReads func(ctx context.Context, target, user string, wait time.Duration)
	// QueryRefused counts a query that its agent may not use.
	QueryRefused func(target string)
}

// Service answers agents. It is safe for concurrent use.
type Service struct {
	store  *kv.Store
	tasks  *service.Tasks
	worker Worker
	// agents maps the name of each agent that has authenticated to its *Agent.
	agents sync.Map
}

// New returns the service of a worker.
func New(store *kv.Store, worker Worker) *Service {
	return &Service{store: store, tasks: service.NewTasks(store), worker: worker}
}

// Calls returns, by subject, the queries that this worker can run for workers that lack their profile.
func (s *Service) Calls() map[string]service.Handler {
	calls := map[string]service.Handler{}
	for name, profile := range s.worker.Config().Targets {
		for query := range profile.Queries {
			calls[s.store.CallSubject(queryCall(name, query))] = service.Answer(s.runQuery)
		}
	}
	return calls
}
