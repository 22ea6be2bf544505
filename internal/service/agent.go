package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

const (
	// storeTimeout bounds the storing of an intent or a decision, which goes on even if the caller has left.
	storeTimeout = 6 * time.Second
	// admissionWait is how long Submit waits for a task id when the caller does not wait for a verdict.
	admissionWait = time.Second
)

// The ways in which Submit fails. After each, the same intent may be sent again under the same key.
var (
	// ErrDisconnected means that nothing was tried.
	ErrDisconnected = errors.New("NATS is out of reach")
	// ErrNotStored means that NATS refused the intent, most often because its store is full.
	ErrNotStored = errors.New("NATS refused to store the intent; its store may be full")
	// ErrMaybeStored means that NATS did not answer, or that a batch with the intent has failed.
	ErrMaybeStored = client.ErrMaybeStored
)

// Agent acts as one agent, with only that agent's NATS permissions. It is safe for concurrent use.
type Agent struct {
	nc      *nats.Conn
	name    string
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

// IsRefusal reports whether a verdict refuses an intent without making a task. A task that proves
// invalid after its admission has a fingerprint, and has used up its key.
func IsRefusal(v wire.Verdict) bool {
	return (v.Reason == wire.InvalidIntent && v.Fingerprint == "") || v.Reason == wire.KeyReused
}

// Submit stores an intent and returns its latest verdict once the task is final or needs a person,
// the wait is over, or ctx ends. An intent that is still queued gets a pending verdict with no task id.
//
// An intent that would be refused is not stored, so that another worker cannot accept it later.
func (a *Agent) Submit(ctx context.Context, target string, raw []byte, wait time.Duration) (wire.Verdict, error) {
	in, err := intent.Parse(raw)
	if err != nil {
		return a.Invalid(target, in, err.Error()), nil
	}
	if !a.nc.IsConnected() {
		return wire.Verdict{}, fmt.Errorf("%w, so nothing was stored", ErrDisconnected)
	}
	deadline := time.Now().Add(wait)
	asking := a.inquire(task.Message{Agent: a.name, Target: target, StoredAt: time.Now().UTC(), Intent: in})
	defer asking.close()
	v, _ := asking.status(context.WithoutCancel(ctx)) // without an answer now, a worker checks the intent later
	if IsRefusal(v) {
		return v, nil
	}
	seq, err := a.store(ctx, target, raw)
	if err != nil && v.Task == "" {
		return wire.Verdict{}, err
	}

	if wait > 0 && (v.Task == "" || v.Status.Active()) {
		waiting, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		if latest := asking.wait(waiting, seq); latest.Task != "" {
			v = latest
		}
	} else if v.Task == "" {
		// No verdict announces that a task was admitted, so poll for it.
		waiting, cancel := context.WithTimeout(ctx, admissionWait)
		defer cancel()
		poll(waiting, nil, 2*time.Millisecond, func() bool {
			v, err = asking.status(waiting)
			return err == nil
		})
	}
	switch {
	case v.Task == "":
		return queuedVerdict(task.Message{Agent: a.name, Target: target, Seq: seq, Intent: in}), nil
	case IsRepeat(v, seq):
		v.Repeat, v.IntentSeq = true, cmp.Or(seq, v.IntentSeq)
	}
	return v, nil
}

// IsRepeat reports whether a verdict is about a task that an earlier intent made, and not the one
// stored at seq.
func IsRepeat(v wire.Verdict, seq uint64) bool {
	return v.Task != "" && !IsRefusal(v) && v.IntentSeq != seq
}

// Invalid is the verdict on an intent that a front end refuses itself.
func (a *Agent) Invalid(target string, in *intent.Intent, cause string) wire.Verdict {
	now := time.Now().UTC()
	return task.Message{Agent: a.name, Target: target, StoredAt: now, Intent: in}.Invalid(cause, now)
}

func (a *Agent) store(ctx context.Context, target string, raw []byte) (uint64, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	receipt, err := a.client.SubmitRaw(ctx, target, raw)
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch {
	case err == nil:
		return receipt.Seq, nil
	case errors.Is(err, ErrMaybeStored):
		return 0, err
	case refused:
		return 0, fmt.Errorf("%w (%s)", ErrNotStored, refusal.Description)
	default:
		return 0, fmt.Errorf("nothing was stored: %w", err)
	}
}

// queuedVerdict stands in for the verdict on a stored intent that no worker has admitted yet.
func queuedVerdict(m task.Message) wire.Verdict {
	in := m.Intent
	return wire.Verdict{
		IntentSeq: m.Seq, Agent: m.Agent, Key: in.Key, Target: m.Target, Operation: in.Operation, Fingerprint: in.Fingerprint(m.Target),
		Status: wire.Pending, Content: wire.Unverified, Next: wire.Wait,
		Summary:  "The intent is stored, and waits for a worker to admit it.",
		Compared: []string{}, Skipped: []string{}, Evidence: []wire.Evidence{},
		Params: in.RawParams, Metadata: in.RawMetadata, At: time.Now().UTC(),
	}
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
		if v, err := a.client.WaitKey(waiting, key); err == nil {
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
