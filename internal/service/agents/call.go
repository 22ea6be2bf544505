package agents

import (
	"context"
	"sync"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// errorPoll is how often a waiting call looks for an error that the target has answered with. It then
// waits as long again, since a write that is found in spite of its error is better told as confirmed.
const errorPoll = 400 * time.Millisecond

// CallResult is a verdict, with what the target itself answered.
type CallResult struct {
	Verdict wire.Verdict
	// ResponseReply has no response if nothing was sent, the target gave none, or it is not kept.
	wire.ResponseReply
	// ResponseErr is why the workers could not be asked for the response.
	ResponseErr error
}

// IsError reports whether the latest send was answered with a tool's error, or a failure inside a 2xx.
func (o CallResult) IsError() bool { return o.Response != nil && o.Response.IsError && !o.Superseded }

// Call is Submit for a caller that gets the target's own response. It returns early once that response is
// a tool's error, since settling such a send takes at least the target's timeout. The task goes on.
func (a *Agent) Call(ctx context.Context, target string, raw []byte, wait time.Duration) (CallResult, error) {
	in, err := a.parse(intent.WithKeepResponse(raw))
	if err != nil {
		return CallResult{Verdict: a.Invalid(target, in, err.Error())}, nil
	}
	a, err = a.ForUser(in.User) // the intent alone may have named one
	if err != nil {
		return CallResult{}, err
	}
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	go func() {
		if a.awaitError(waiting, target, in) {
			stopWaiting()
		}
	}()
	v, err := a.submit(waiting, target, in, wait)
	if err != nil {
		return CallResult{}, err
	}
	if ctx.Err() == nil && waiting.Err() != nil && v.Status.Active() {
		// A wait that is cut short knows the task only as it was a while ago.
		latest, err := a.client.StatusRaw(ctx, target, in.Raw)
		if err == nil {
			latest.Repeat = v.Repeat || service.IsRepeat(latest, v.IntentSeq)
			latest.IntentSeq = v.IntentSeq
			v = latest
		}
	}
	return a.WithResponse(ctx, v), nil
}

// awaitError reports whether the target has answered an intent with an error, before the context ended.
func (a *Agent) awaitError(ctx context.Context, target string, in *intent.Intent) bool {
	fingerprint := sync.OnceValue(func() string { return in.Fingerprint(target) }) // most calls end before it is needed
	seen := false
	for clock.Sleep(ctx, errorPoll) == nil {
		reply, _ := a.client.Response(ctx, in.Key) // after a failure it is asked for again
		ours := reply.Response != nil && reply.Fingerprint == fingerprint()
		if ours && reply.Response.Accepted {
			return false
		}
		isError := ours && reply.Response.IsError
		if isError && seen && !reply.Superseded {
			return true
		}
		seen = isError
	}
	return false
}

// WithResponse adds the target's response to a verdict on one of the agent's own keys.
func (a *Agent) WithResponse(ctx context.Context, v wire.Verdict) CallResult {
	o := CallResult{Verdict: v}
	if v.Sends == 0 || v.Erased || service.IsRefusal(v) {
		return o
	}
	o.ResponseReply, o.ResponseErr = a.client.Response(ctx, v.Key)
	return o
}
