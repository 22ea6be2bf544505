package target

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writeproof/writeproof/internal/strategies"
)

var errLate = errors.New("the time for sending had passed")

// gate is a socket that checks the clock at each write, and counts the bytes that leave. A context
// is not enough: after a pause, the writer may well run before the context's timer does.
type gate struct {
	net.Conn
	// busy is true from a request's start until its whole answer is in.
	busy atomic.Bool

	mu     sync.Mutex // held during a write
	window strategies.Window
	sent   int
}

// open starts a request. What was written before it, such as a TLS handshake, does not count.
func (g *gate) open(w strategies.Window) {
	g.mu.Lock()
	defer g.mu.Unlock()
	// Round(0) leaves the wall clock alone to decide: other workers judge by it, and the monotonic
	// clock stands still while a machine sleeps.
	g.window, g.sent = strategies.Window{StartBy: w.StartBy.Round(0), Deadline: w.Deadline.Round(0)}, 0
	g.busy.Store(true)
	_ = g.SetWriteDeadline(w.Deadline) // it fails only on a closed socket, and so does the write
}

func (g *gate) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.busy.Load() {
		if now := time.Now(); now.After(g.window.Deadline) || (g.sent == 0 && now.After(g.window.StartBy)) {
			return 0, errLate
		}
	}
	n, err := g.Conn.Write(p)
	g.sent += n
	return n, err
}

// Close drops what the kernel still holds of an unfinished request, which could otherwise arrive long after its deadline.
func (g *gate) Close() error {
	if tcp, ok := g.Conn.(*net.TCPConn); ok && g.busy.Load() {
		_ = tcp.SetLinger(0) // it fails only on a closed socket
	}
	return g.Conn.Close()
}

// shut closes the socket, waits for a write in progress, and reports whether any byte of the request left.
func (g *gate) shut() (sent bool) {
	_ = g.Close() // it may be closed already
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.sent > 0
}
