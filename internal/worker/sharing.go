package worker

import (
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/consumer/handler"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// Desktop is what differs where workers come and go with their hosts, each with a configuration of its own.
type Desktop struct {
	// Absence is how long an intent that is no call waits for a worker that has its target.
	Absence time.Duration
	// SessionRunsElsewhere reports whether a call's session is that of another process, which still runs.
	SessionRunsElsewhere func(session string) bool
}

// bindAnothersCall is for a call of a session that is not this worker's. While that session runs, the call is left
// to it. Afterwards no session could send or read it, so any worker may end it. The receiver may be nil.
func (d *Desktop) bindAnothersCall(call *intent.Call) handler.Binding {
	return handler.Binding{Unbound: &handler.Unbound{
		Reason: wire.CallerLeft, Cause: "the session that made the call has ended",
		ForAnother: d != nil && d.SessionRunsElsewhere(call.Session),
	}}
}

// bindOthers is for the targets that no running worker has.
func (d *Desktop) bindOthers(agent, target string, in *intent.Intent, fingerprint string) handler.Binding {
	if in.Call != nil {
		return d.bindAnothersCall(in.Call)
	}
	return unknownTarget(agent, target, in, fingerprint)
}
