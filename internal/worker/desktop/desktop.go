// Package desktop lets the processes of one user share a store, with no daemon and no configuration.
//
// Each process waits for the lock on the data folder. The one that has it embeds the NATS server and serves the
// console. All of them, that one too, connect through the folder, so their connections follow the server when
// another process takes over. To a worker that is no more than a restart of NATS.
package desktop

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/worker"
	"github.com/writeproof/writeproof/internal/worker/web"
)

// joinTimeout is how long the holder of the folder gets to start its server. Most hosts give up after a minute.
const joinTimeout = 50 * time.Second

var errClosed = errors.New("the store has been closed")

// Options says which store to open.
type Options struct {
	// Data is the data folder. If it is empty, that is Folder.
	Data string
	// Version is this program's.
	Version string
	Log     zerolog.Logger
}

// Desktop is one process's use of a shared store. It is safe for concurrent use.
type Desktop struct {
	options Options
	session *session

	// alive ends at the first failure, which is its cause, or when Close is called.
	alive  context.Context
	end    context.CancelCauseFunc
	failed chan error
	// stopHolding ends the wait for the folder, which lasts until the worker has stopped.
	stopHolding      context.CancelFunc
	holding, helpers sync.WaitGroup

	// holds is closed once this process embeds the server, and each of the others once the field below it is set.
	holds   chan struct{}
	joined  chan struct{}
	conn    *nats.Conn
	started chan struct{}
	worker  *worker.Worker

	// changing is held while the worker or the console is started, changed or stopped.
	changing sync.Mutex
	console  *web.Server
}

// Open checks the folder, and returns at once. The store is then opened in the background: Failed tells if it cannot be.
func Open(options Options) (*Desktop, error) {
	var err error
	options.Data, err = prepareFolder(options.Data)
	if err != nil {
		return nil, err
	}
	session, err := beginSession(options.Data)
	if err != nil {
		return nil, err
	}
	d := &Desktop{
		options: options, session: session, failed: make(chan error, 1),
		holds: make(chan struct{}), joined: make(chan struct{}), started: make(chan struct{}),
	}
	d.alive, d.end = context.WithCancelCause(context.Background())
	holding, stopHolding := context.WithCancel(context.Background())
	d.stopHolding = stopHolding
	d.holding.Go(func() { d.hold(holding) })
	d.helpers.Go(d.join)
	return d, nil
}

// hold embeds the server as soon as no other process does, and runs it until the context ends.
func (d *Desktop) hold(ctx context.Context) {
	embedded, err := broker.EmbedWhenFree(ctx, broker.EmbedOptions{Data: d.options.Data, Port: broker.RandomPort, Log: d.options.Log})
	if err != nil {
		d.fail(err)
		return
	}
	defer embedded.HandOver()
	close(d.holds)
	select {
	case err := <-embedded.Failed():
		d.fail(err)
	case <-ctx.Done():
	}
}

func (d *Desktop) join() {
	ctx, cancel := context.WithTimeout(d.alive, joinTimeout)
	defer cancel()
	conn, err := broker.Join(ctx, d.options.Data, broker.ConnectOptions{Name: "writeproof desktop", Log: d.options.Log})
	if err != nil {
		d.fail(fmt.Errorf("the process that holds it does not answer: %w", err))
		return
	}
	d.conn = conn
	close(d.joined)
}

// fail reports the first failure, unless Close has been called.
func (d *Desktop) fail(cause error) {
	err := fmt.Errorf("cannot use the store in %s: %w", d.options.Data, cause)
	d.end(err)
	if errors.Is(context.Cause(d.alive), err) {
		d.failed <- err
	}
}

// Failed gets an error if the store cannot be opened, or can no longer be used. The process must then end.
func (d *Desktop) Failed() <-chan error { return d.failed }

// Session is the id of this process among those that share the store.
func (d *Desktop) Session() string { return d.session.id }

// ConsoleURL is the address of the console, or empty if none has been served yet.
func (d *Desktop) ConsoleURL() string { return broker.ConsoleURL(d.options.Data) }

// Conn waits for the connection to the store.
func (d *Desktop) Conn(ctx context.Context) (*nats.Conn, error) {
	if err := d.await(ctx, d.joined); err != nil {
		return nil, err
	}
	return d.conn, nil
}

func (d *Desktop) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
	case <-d.alive.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	return context.Cause(d.alive)
}

// Close finishes and records the sends in flight, and then leaves the store to the other processes.
func (d *Desktop) Close() {
	d.end(errClosed)
	d.stopWorker()
	d.session.end()
	d.helpers.Wait()
	if d.conn != nil {
		d.conn.Close()
	}
	d.stopHolding()
	d.holding.Wait()
}
