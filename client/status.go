package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// longPoll is how long a worker is asked to hold its reply. If that worker dies, the request waits this
// long for nothing. A shorter time would send the intent more often.
const longPoll = 2 * time.Second

// Status asks once for the current verdict of the agent's task with this key.
// It fails with ErrNoTask or ErrNoWorker where those fit.
func (c *Client) Status(ctx context.Context, key string) (Verdict, error) {
	request, err := json.Marshal(wire.StatusRequest{Key: key, User: c.user})
	if err != nil {
		return Verdict{}, err
	}
	return c.ask(ctx, request, 0)
}

// StatusRaw is Status for a whole intent, which it does not submit. Unlike a bare key, an intent
// can also be answered with key_reused or invalid_intent.
func (c *Client) StatusRaw(ctx context.Context, target string, intent []byte) (Verdict, error) {
	intent, err := c.prepare(target, intent)
	if err != nil {
		return Verdict{}, err
	}
	return c.ask(ctx, statusRequest(target, intent, ""), 0)
}

// CheckRaw is StatusRaw for an intent that is yet to be submitted. It tells whether the intent is invalid, or its key
// has a task, and else fails with ErrNoTask. It is faster, since it does not search the intents that are queued.
func (c *Client) CheckRaw(ctx context.Context, target string, intent []byte) (Verdict, error) {
	intent, err := c.prepare(target, intent)
	if err != nil {
		return Verdict{}, err
	}
	return c.ask(ctx, statusRequest(target, intent, `,"skip_queued":true`), 0)
}

// Wait is the second half of SubmitAndWait, for an intent that was submitted before.
func (c *Client) Wait(ctx context.Context, target string, in Intent) (Verdict, error) {
	raw, err := encode(in)
	if err != nil {
		return Verdict{}, err
	}
	return c.WaitRaw(ctx, target, raw)
}

// WaitRaw is Wait for an intent that is JSON already.
func (c *Client) WaitRaw(ctx context.Context, target string, intent []byte) (Verdict, error) {
	intent, err := c.prepare(target, intent)
	if err != nil {
		return Verdict{}, err
	}
	return c.wait(ctx, func(hold time.Duration) []byte {
		return statusRequest(target, intent, fmt.Sprintf(`,"wait":%q`, hold))
	})
}

// WaitKey is Wait for a caller that has only the key.
func (c *Client) WaitKey(ctx context.Context, key string) (Verdict, error) {
	return c.wait(ctx, func(hold time.Duration) []byte {
		request, _ := json.Marshal(wire.StatusRequest{Key: key, User: c.user, Wait: hold.String()}) // strings always encode
		return request
	})
}

func (c *Client) wait(ctx context.Context, request func(hold time.Duration) []byte) (Verdict, error) {
	var latest Verdict
	var obstacle error
	for {
		hold, began := holdWithin(ctx), time.Now()
		v, err := c.ask(ctx, request(hold), hold)
		switch {
		case err == nil && !v.Status.Active():
			return v, nil
		case err == nil:
			latest, obstacle = v, nil
		case ctx.Err() != nil:
		case temporary(err):
			obstacle = err
		default:
			return latest, err
		}
		if !pause(ctx, retryDelay-time.Since(began)) {
			return latest, gaveUp(ctx, "no verdict yet", obstacle)
		}
	}
}

// holdWithin shortens a long poll so that its reply, with the task's state, comes before the context ends.
func holdWithin(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(longPoll, max(time.Until(deadline)/2, retryDelay)).Truncate(time.Millisecond)
	}
	return longPoll
}

// temporary reports whether asking again may get past err.
func temporary(err error) bool {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem.Status >= http.StatusInternalServerError || problem.Status == http.StatusTooManyRequests
	}
	return lost(err) || errors.Is(err, ErrNoWorker) || errors.Is(err, ErrNoTask)
}

// statusRequest is put together by hand because an encoder would rewrite the intent, and its
// escapes could push an intent over the size limit.
func statusRequest(target string, intent []byte, moreFields string) []byte {
	return fmt.Appendf(nil, `{"target":%q,"intent":%s%s}`, target, withoutBOM(intent), moreFields)
}

func (c *Client) ask(ctx context.Context, request []byte, hold time.Duration) (Verdict, error) {
	reply, err := c.askWorkers(ctx, wire.StatusSubject(c.agent), request, hold+replyTimeout)
	if err != nil {
		return Verdict{}, err
	}
	var v Verdict
	switch err := json.Unmarshal(reply, &v); {
	case err == nil && v.Status != "":
		return v, nil
	case err != nil || v.Problem == nil:
		return Verdict{}, fmt.Errorf("the status reply is neither a verdict nor a problem: %.80q", reply)
	case v.Problem.Status == http.StatusNotFound:
		return Verdict{}, ErrNoTask
	default:
		return Verdict{}, v.Problem
	}
}
