package worker

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
)

// keepTime is how long storing a response may delay the recording of its send, which matters more.
const keepTime = 2 * time.Second

// keepingWrite is the write of an intent that has keep_response.
type keepingWrite struct {
	*target.Write
	owner            task.Owner
	key, fingerprint string
	store            *kv.Store
	log              zerolog.Logger
}

// Send stores the response before it returns, so that whoever sees the verdict finds it.
// If that fails, the task goes on, and its caller is told that there is no response.
func (w *keepingWrite) Send(ctx context.Context, k strategies.Known, window strategies.Window) task.Response {
	outcome, own := w.SendAndRelay(ctx, k, window)
	if own == nil {
		return outcome
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), keepTime)
	defer cancel()
	kept := kv.KeptResponse{Fingerprint: w.fingerprint, Deadline: window.Deadline, Response: *own}
	if err := w.store.KeepResponse(ctx, w.owner, w.key, kept); err != nil {
		w.log.Warn().Err(err).Str("agent", w.owner.Agent).Msg("the target's response cannot be kept for its caller")
	}
	return outcome
}
