package desktop

import (
	"context"
	"io"
	"net"

	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/worker/web"
)

// ServeConsole serves the console on a free loopback port, until Close. The worker must have been started.
func (d *Desktop) ServeConsole(ctx context.Context) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	if d.console != nil || d.alive.Err() != nil {
		return context.Cause(d.alive)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	// No link that signs in is printed: a host keeps what its servers print in a log. "worker console" asks for one.
	d.console, err = web.Start(ctx, web.Options{Listener: listener, Conn: d.conn, Worker: d.worker, Log: d.options.Log, Terminal: io.Discard})
	if err != nil {
		listener.Close()
		return err
	}
	return broker.AdvertiseConsole(d.options.Data, d.console.URL())
}

// serveConsoleInTurn serves the console once this process holds the folder. A worker that has people to notify
// serves it at once, since the notifier is part of it.
func (d *Desktop) serveConsoleInTurn() {
	if !d.worker.Config().Notify.On() && d.await(d.alive, d.holds) != nil {
		return
	}
	err := d.ServeConsole(d.alive)
	if err != nil && d.alive.Err() == nil {
		d.options.Log.Warn().Err(err).Msg(`cannot serve the console; "worker console" will serve one`)
	}
}
