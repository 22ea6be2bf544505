package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/writeproof/writeproof/internal/consumer/fair"
	"github.com/writeproof/writeproof/internal/kv"
)

// echoTimeout is how long a worker waits to hear its own note.
const echoTimeout = 2 * time.Second

var errNoEcho = errors.New("NATS did not pass on a note to the workers")

// notes carries the notes of fair.Leases between the workers that serve one target.
type notes struct {
	store  *kv.Store
	target string
	// worker names this end in its notes.
	worker string
	// lease is how long a silent worker keeps an intent.
	lease  time.Duration
	leases *fair.Leases
	stop   func()

	mu sync.Mutex
	// echo gets what the Take with the id lastID has won. Only one is awaited at a time.
	echo   chan map[uint64]fair.Grant
	lastID uint64
}

// listenToNotes returns notes that must be stopped.
func listenToNotes(store *kv.Store, target string, lease time.Duration) (_ *notes, err error) {
	n := &notes{store: store, target: target, worker: uuid.NewString(), lease: lease, leases: fair.NewLeases()}
	n.stop, err = store.OnLease(target, n.hear)
	return n, err
}

func (n *notes) hear(data []byte) {
	var note fair.Note
	if json.Unmarshal(data, &note) != nil {
		return
	}
	won := n.leases.Apply(note, time.Now())
	n.mu.Lock()
	defer n.mu.Unlock()
	if note.Worker == n.worker && note.ID == n.lastID && n.echo != nil {
		n.echo <- won
		n.echo = nil
	}
}

func (n *notes) send(note fair.Note) error {
	if len(note.Intents) == 0 {
		return nil
	}
	note.Worker = n.worker
	data, err := json.Marshal(note)
	if err != nil {
		return err
	}
	return n.store.ShareLease(n.target, data)
}

// take asks for intents, of which there is at least one, and returns those that no other worker has.
func (n *notes) take(ctx context.Context, intents []fair.Intent) (map[uint64]fair.Grant, error) {
	echo := make(chan map[uint64]fair.Grant, 1)
	n.mu.Lock()
	n.lastID++
	n.echo = echo
	id := n.lastID
	n.mu.Unlock()
	if err := n.send(fair.Note{Verb: fair.Take, Intents: intents, For: n.lease, ID: id}); err != nil {
		return nil, err
	}
	select {
	case won := <-echo:
		return won, nil
	case <-time.After(echoTimeout):
		return nil, errNoEcho
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// overtakingMessage is an intent that was read in place. It answers as a delivered message does.
type overtakingMessage struct {
	*overtaker
	intents []fair.Intent
}

func (m overtakingMessage) InProgress() error {
	return m.notes.send(fair.Note{Verb: fair.Take, Intents: m.intents, For: m.notes.lease})
}

func (m overtakingMessage) NakWithDelay(delay time.Duration) error {
	return m.notes.send(fair.Note{Verb: fair.PutOff, Intents: m.intents, For: delay})
}

// DoubleAck removes the intent. If that fails, its lease lapses and it is taken again.
func (m overtakingMessage) DoubleAck(ctx context.Context) error {
	if err := m.removing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.removing.Release(1)
	if err := m.source.Remove(ctx, m.intents[0].Seq); err != nil {
		return err
	}
	return m.notes.send(fair.Note{Verb: fair.Done, Intents: m.intents})
}
