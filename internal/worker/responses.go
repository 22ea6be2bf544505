package worker

import (
	"context"
	"time"

	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// keepTime is how long storing a response may delay the recording of its send, which matters more.
const keepTime = 2 * time.Second

// keepingWrite is the write of a call, or of an intent that has keep_response.
type keepingWrite struct {
	*target.Write
	served      *served
	owner       task.Owner
	in          *intent.Intent
	fingerprint string
}

// Send stores the response before it returns, so that whoever sees the verdict finds it.
// If that fails, the task goes on, and only a caller that waits just now gets the response.
func (w *keepingWrite) Send(ctx context.Context, k strategies.Known, window strategies.Window) task.Response {
	outcome, own := w.SendAndRelay(ctx, k, window)
	if own == nil {
		return outcome
	}
	kept := kv.KeptResponse{
		Fingerprint: w.fingerprint, Deadline: window.Deadline, Response: *own,
		TurnedDown: outcome.TurnsDown(), NamesJob: outcome.Job != "",
	}
	if call := w.in.Call; call != nil {
		w.served.callers.Tell(call.Caller, w.owner.RecordKey(w.in.Key), &kept)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), keepTime)
	defer cancel()
	if err := w.served.store.KeepResponse(ctx, w.owner, w.in.Key, kept); err != nil {
		w.served.handler.Log.Warn().Err(err).Str("agent", w.owner.Agent).Msg("the target's response cannot be kept for its caller")
	}
	return outcome
}
