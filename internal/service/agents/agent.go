package agents

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// Agent acts as one agent, with only that agent's NATS permissions. It is safe for concurrent use.
type Agent struct {
	nc      *nats.Conn
	name    string
	user    string
	client  *client.Client
	inquire func(task.Message) inquiry
}

// NewAgent fails if the name is not valid.
func NewAgent(nc *nats.Conn, name string) (*Agent, error) {
	c, err := client.New(nc, name)
	inquire := func(m task.Message) inquiry { return remoteInquiry{c, m} }
	return &Agent{nc: nc, name: name, client: c, inquire: inquire}, err
}

// Agent returns an agent on the service's connection, for a front end that has authenticated it.
// All requests of one agent get the same, so that their intents are stored together.
func (s *Service) Agent(name string) (*Agent, error) {
	known, ok := s.agents.Load(name)
	if !ok {
		agent, err := NewAgent(s.store.Conn, name)
		if err != nil {
			return nil, err
		}
		agent.inquire = s.inquire
		known, _ = s.agents.LoadOrStore(name, agent)
	}
	return known.(*Agent), nil
}

// Status returns the verdict of the task with a key, after waiting up to wait for it to be final or
// to need a person. It fails with client.ErrNoTask if there is no task by then.
func (a *Agent) Status(ctx context.Context, key string, wait time.Duration) (wire.Verdict, error) {
	if !a.nc.IsConnected() {
		return wire.Verdict{}, nats.ErrDisconnected
	}
	if wait > 0 {
		waiting, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		v, err := a.client.WaitKey(waiting, key)
		if err == nil {
			return v, nil
		}
	}
	return a.client.Status(context.WithoutCancel(ctx), key)
}

// Operations asks the workers for the operations and the queries that this agent may use.
func (a *Agent) Operations(ctx context.Context) ([]wire.Operation, error) {
	if !a.nc.IsConnected() {
		return nil, nats.ErrDisconnected
	}
	operations, queries, err := a.client.Catalog(ctx)
	return append(operations, queries...), err
}
