package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// admissionWait is how long Submit waits for a task id when the caller does not wait for a verdict.
const admissionWait = time.Second

// The ways in which Submit fails. After each, the same intent may be sent again under the same key.
var (
	// ErrDisconnected means that nothing was tried.
	ErrDisconnected = errors.New("NATS is out of reach")
	// ErrNotStored means that NATS refused the intent, most often because its store is full.
	ErrNotStored = errors.New("NATS refused to store the intent; its store may be full")
	// ErrMaybeStored means that NATS did not answer, or that a batch with the intent has failed.
	ErrMaybeStored = client.ErrMaybeStored
)

// Submit stores an intent and returns its latest verdict once the task is final or needs a person,
// the wait is over, or ctx ends. An intent that is still queued gets a pending verdict with no task id.
//
// An intent that would be refused is not stored, so that another worker cannot accept it later.
func (a *Agent) Submit(ctx context.Context, target string, raw []byte, wait time.Duration) (wire.Verdict, error) {
	in, err := a.parse(raw)
	if err != nil {
		return a.Invalid(target, in, err.Error()), nil
	}
	return a.submit(ctx, target, in, wait)
}

func (a *Agent) submit(ctx context.Context, target string, in *intent.Intent, wait time.Duration) (wire.Verdict, error) {
	if !a.nc.IsConnected() {
		return wire.Verdict{}, fmt.Errorf("%w, so nothing was stored", ErrDisconnected)
	}
	deadline := time.Now().Add(wait)
	asking := a.inquire(task.Message{Agent: a.name, Target: target, StoredAt: time.Now().UTC(), Intent: in})
	defer asking.close()
	v, _ := asking.status(context.WithoutCancel(ctx)) // without an answer now, a worker checks the intent later
	if service.IsRefusal(v) {
		return v, nil
	}
	seq, err := a.store(ctx, target, in.Raw)
	if err != nil && v.Task == "" {
		return wire.Verdict{}, err
	}

	if wait > 0 && (v.Task == "" || v.Status.Active()) {
		waiting, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		latest := asking.wait(waiting, seq)
		if latest.Task != "" {
			v = latest
		}
	} else if v.Task == "" {
		// No verdict announces that a task was admitted, so poll for it.
		waiting, cancel := context.WithTimeout(ctx, admissionWait)
		defer cancel()
		service.Poll(waiting, nil, 2*time.Millisecond, func() bool {
			v, err = asking.status(waiting)
			return err == nil && v.Task != ""
		})
	}
	switch {
	case v.Task == "":
		return service.QueuedVerdict(task.Message{Agent: a.name, Target: target, Seq: seq, Intent: in}), nil
	case service.IsRepeat(v, seq):
		v.Repeat, v.IntentSeq = true, cmp.Or(seq, v.IntentSeq)
	}
	return v, nil
}

// Invalid is the verdict on an intent that a front end refuses itself.
func (a *Agent) Invalid(target string, in *intent.Intent, cause string) wire.Verdict {
	now := time.Now().UTC()
	return task.Message{Agent: a.name, Target: target, StoredAt: now, Intent: in}.Invalid(cause, now)
}

func (a *Agent) store(ctx context.Context, target string, raw []byte) (uint64, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), service.StoreTimeout)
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
