// Package client lets a Go program hand writes to Writeproof and learn what became of them.
//
// An agent makes a [Client] and calls [Client.SubmitAndWait]. It may make the same call again after
// any error or restart: an intent with a known key writes nothing, and gets its task's verdict.
// A downstream service follows verdicts with [Subscribe].
//
// Calls that submit, wait or cancel retry through reconnects and worker restarts for as long as their
// context lasts. Open the connection with nats.MaxReconnects(-1), or it gives up by itself after
// about two minutes.
package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/groupcommit"
	"github.com/writeproof/writeproof/client/wire"
)

type (
	// Intent asks for one write.
	Intent = wire.Intent
	// Verdict says what became of an intent. Package wire has its statuses and reasons.
	Verdict = wire.Verdict
)

var (
	// ErrUnsendable means that an intent is too large or is no JSON object, and was not published.
	// Any other fault in an intent is an outcome: the verdict rejected / invalid_intent.
	ErrUnsendable = errors.New("the intent cannot be sent")
	// ErrMaybeStored means that a submit has failed, and that the intent may get its write all the same.
	// Send it again with the same key, and never with a new one.
	ErrMaybeStored = errors.New("the intent may be stored: send it again with the same key")
	// ErrNotStored means that NATS has refused every attempt at an intent, most often because the store is full.
	ErrNotStored = errors.New("NATS did not store the intent")
	// ErrNoStream means that Writeproof's streams are not there, or are out of this account's reach.
	ErrNoStream = errors.New("no Writeproof stream answers: no worker has run on this NATS server yet, or this account cannot reach it")
	// ErrNoWorker means that no worker answers requests. Stored intents wait for one.
	ErrNoWorker = errors.New("no worker is running")
	// ErrNoTask means that the key has no task: its intent was not admitted yet, or retention has passed.
	ErrNoTask = errors.New("no task has this key")
)

const (
	// replyTimeout is how long a request that should be answered at once is given before it counts as lost.
	replyTimeout = 3 * time.Second
	// retryDelay keeps a loop from spinning while nobody answers.
	retryDelay = 100 * time.Millisecond
)

// Client acts as one agent. It is safe for concurrent use, and needs no more permission than to
// publish to that agent's own subjects and to receive replies.
//
// Share one client between goroutines: intents that they submit at once are stored together, with one fsync.
type Client struct {
	nc      *nats.Conn
	agent   string
	user    string
	writers *writers
}

// New returns a client for the agent. The connection stays the caller's to close.
func New(nc *nats.Conn, agent string) (*Client, error) {
	if err := checkName("agent", agent); err != nil {
		return nil, err
	}
	return &Client{nc: nc, agent: agent, writers: &writers{byTarget: map[string]*groupcommit.Writer{}}}, nil
}

func checkName(what, name string) error {
	if !wire.ValidName(name) {
		return fmt.Errorf("%.80q cannot be the name of the %s: use 1 to 64 letters, digits, _ and -", name, what)
	}
	return nil
}

// request makes one attempt, of at most timeout.
func (c *Client) request(ctx context.Context, m *nats.Msg, timeout time.Duration) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := c.nc.RequestMsgWithContext(ctx, m)
	if errors.Is(err, context.DeadlineExceeded) {
		// NATS reports a missing permission on the connection, and leaves the request to time out.
		if denied := c.nc.LastError(); errors.Is(denied, nats.ErrPermissionViolation) {
			return nil, fmt.Errorf("%w, after %w", nats.ErrTimeout, denied)
		}
		return nil, nats.ErrTimeout
	}
	return reply, err
}

// askWorkers makes one attempt at a request that a worker answers.
func (c *Client) askWorkers(ctx context.Context, subject string, data []byte, timeout time.Duration) ([]byte, error) {
	reply, err := c.request(ctx, &nats.Msg{Subject: subject, Data: data}, timeout)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil, ErrNoWorker
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, err
	}
	return reply.Data, nil
}

// lost reports whether a request failed only because it or its reply did not get through.
func lost(err error) bool {
	return errors.Is(err, nats.ErrTimeout) || errors.Is(err, nats.ErrReconnectBufExceeded) ||
		errors.Is(err, nats.ErrConnectionReconnecting) || errors.Is(err, nats.ErrDisconnected)
}

// pause waits for d, and reports whether the context is still alive.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// gaveUp is the error of a call whose context ended, with the last failure before that.
func gaveUp(ctx context.Context, what string, obstacle error) error {
	if obstacle == nil || errors.Is(obstacle, ctx.Err()) {
		return fmt.Errorf("%s: %w", what, ctx.Err())
	}
	return fmt.Errorf("%s: %w: %w", what, obstacle, ctx.Err())
}
