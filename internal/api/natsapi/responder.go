// Package natsapi answers the requests that agents, commands and other workers send over NATS.
package natsapi

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/limit"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/agents"
)

const (
	// maxOpen bounds the status requests that one worker has open. Past maxWaiting, a new one is
	// answered at once with what is known, so that waiting requests cannot crowd out the others.
	maxOpen, maxWaiting = 10_000, 8_000
	// maxOpenOther bounds the open requests on each other subject, and maxOpenPerAgent one agent's among them.
	maxOpenOther, maxOpenPerAgent = 4096, 512
	// memoryPatience is how long a large request waits for room in memory.
	memoryPatience = 3 * time.Second
)

// Responder answers requests, sharing them with the other workers.
type Responder struct {
	nc      *nats.Conn
	service *agents.Service
	// calls returns, by subject, what this worker can do for commands and for other workers.
	calls func() map[string]service.Handler
	// ctx is the context of every request, and stop ends it.
	ctx  context.Context
	stop context.CancelFunc

	subscriptions map[string]*nats.Subscription
	openStatus    atomic.Int64
	memory        *limit.Memory
	requests      sync.WaitGroup
}

// request is an agent's request. Only a query has a target.
type request struct {
	agent, target string
	data          []byte
}

// handler returns the reply to a message.
type handler func(context.Context, *nats.Msg) ([]byte, error)

// route is how the requests of one subscription are answered.
type route struct {
	handle handler
	// sender says, from a request's subject, whose share of open requests and of memory it takes.
	sender func(subject string) string
	open   *limit.Pool
}

// Start begins to answer requests.
func Start(nc *nats.Conn, s *agents.Service, calls func() map[string]service.Handler) (*Responder, error) {
	r := &Responder{nc: nc, service: s, calls: calls, subscriptions: map[string]*nats.Subscription{}, memory: limit.NewMemory(memoryPatience)}
	r.ctx, r.stop = context.WithCancel(context.Background())
	if err := r.Reload(); err != nil {
		r.Stop()
		return nil, err
	}
	return r, nil
}

// Reload brings the subscriptions in line with the configuration in force. It must not run at the
// same time as another Reload, or as Stop.
func (r *Responder) Reload() error {
	routes := map[string]route{
		wire.StatusSubject("*"):     {fromAgent(r.status), agentOf, limit.NewPool(maxOpen, maxOpen)},
		wire.CancelSubject("*"):     {fromAgent(r.cancel), agentOf, limit.NewPool(maxOpenOther, maxOpenPerAgent)},
		wire.QuerySubject("*", "*"): {fromAgent(r.query), agentOf, limit.NewPool(maxOpenOther, maxOpenPerAgent)},
	}
	for subject, answer := range r.calls() {
		// The worker that passes a request on has held its agent to a share.
		routes[subject] = route{
			handle: func(ctx context.Context, m *nats.Msg) ([]byte, error) { return answer(ctx, m.Data) },
			sender: func(subject string) string { return subject },
			open:   limit.NewPool(maxOpenOther, maxOpenOther),
		}
	}
	for subject, subscription := range r.subscriptions {
		if _, wanted := routes[subject]; !wanted {
			_ = subscription.Drain() // it fails only if the connection is closed
			delete(r.subscriptions, subject)
		}
	}
	for subject, route := range routes {
		if r.subscriptions[subject] != nil {
			continue
		}
		subscription, err := r.nc.QueueSubscribe(subject, "writeproof", func(m *nats.Msg) { r.receive(m, route) })
		if err != nil {
			return err
		}
		r.requests.Add(1)
		subscription.SetClosedHandler(func(string) { r.requests.Done() })
		r.subscriptions[subject] = subscription
	}
	// If the connection is down, the subscriptions are sent when it is back.
	_ = r.nc.FlushTimeout(time.Second)
	return nil
}

// Stop answers the waiting requests with what is known, and takes no more.
func (r *Responder) Stop() {
	r.stop()
	for _, subscription := range r.subscriptions {
		_ = subscription.Drain()
	}
	r.requests.Wait()
}

func (r *Responder) receive(m *nats.Msg, route route) {
	// Permissions do not cover the reply subject, so an agent could aim our reply at the bucket or a stream.
	if m.Reply == "" || strings.HasPrefix(m.Reply, "$") || strings.HasPrefix(m.Reply, "writeproof.") {
		return
	}
	respond := func(reply []byte, err error) {
		if err == nil {
			_ = m.Respond(reply) // the sender asks again
		}
	}
	sender := route.sender(m.Subject)
	release, ok := route.open.TryAcquire(sender, 1)
	if !ok {
		respond(problem(http.StatusServiceUnavailable, "this worker has too many requests open: ask again"))
		return
	}
	r.requests.Go(func() {
		defer release()
		ctx, account := r.memory.Open(r.ctx, sender)
		defer account.Close()
		if err := r.makeRoom(ctx, sender, m.Data); err != nil {
			respond(problem(http.StatusServiceUnavailable, err.Error()+": ask again"))
			return
		}
		respond(route.handle(ctx, m))
	})
}

// makeRoom reserves the memory to parse a request. Its bytes are here already, so it waits only if few others do.
func (r *Responder) makeRoom(ctx context.Context, sender string, data []byte) error {
	if size := int64(len(data)); !limit.IsSmall(size) {
		release, ok := r.memory.Unparsed.TryAcquire(sender, size)
		if !ok {
			return limit.ErrBusy
		}
		defer release()
	}
	return limit.Reserve(ctx, data)
}

// splitSubject reads writeproof.<kind>.<agent> and writeproof.<kind>.<agent>.<target>.
func splitSubject(subject string) (agent, target string) {
	agent, target, _ = strings.Cut(strings.SplitN(subject, ".", 3)[2], ".")
	return agent, target
}

func agentOf(subject string) string {
	agent, _ := splitSubject(subject)
	return agent
}

// fromAgent handles a subject that names an agent.
func fromAgent(answer func(context.Context, request) ([]byte, error)) handler {
	return func(ctx context.Context, m *nats.Msg) ([]byte, error) {
		agent, target := splitSubject(m.Subject)
		if !wire.ValidName(agent) {
			return problem(http.StatusBadRequest, "the agent's name must match [A-Za-z0-9_-]{1,64}")
		}
		return answer(ctx, request{agent, target, m.Data})
	}
}

func problem(status int, detail string) ([]byte, error) {
	return kv.Encode(wire.NoVerdict{Problem: wire.Problem{Title: http.StatusText(status), Status: status, Detail: detail}})
}
