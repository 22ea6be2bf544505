// Package upstream carries JSON-RPC messages to and from the server behind "worker wrap": a command, or a URL.
// It never repeats a message, and says of each failure whether the message may have arrived.
package upstream

import (
	"encoding/json"
	"time"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
	"github.com/writeproof/writeproof/internal/target/transport"
)

// Dialer starts a server's process, or a session with a server at a URL.
type Dialer func(Receiver) (Conn, error)

// Conn is one process or one session. It is safe for concurrent use.
type Conn interface {
	// Send passes a message on, and does not wait for the reply. If a request will get none, the Receiver is told.
	Send(Outgoing)
	// Close ends the process or the session, and returns when it has gone.
	Close()
}

// Outgoing is a message for the server.
type Outgoing struct {
	*rpc.Message
	// StartBy is set for a write. It is not sent after that time.
	StartBy time.Time
	// InputSchema is that of the tool that is called. It says which arguments also go into HTTP headers.
	InputSchema json.RawMessage
}

// isLate goes by the wall clock, as other workers do. The monotonic one stands still while a machine sleeps.
func (o Outgoing) isLate() bool { return !o.StartBy.IsZero() && time.Now().Round(0).After(o.StartBy) }

// Receiver gets what comes from a Conn. Its methods may be called at the same time.
type Receiver interface {
	Receive(*rpc.Message)
	// Fail says why a request gets no reply.
	Fail(id json.RawMessage, failure *transport.Failure)
	// Forgotten is Fail for a request that was turned away because the server no longer knows the session.
	Forgotten(id json.RawMessage, failure *transport.Failure)
	// End says that the process or the session is gone, and with it every request that has no reply yet.
	End(cause error)
}
