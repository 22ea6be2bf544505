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
//
// A reload can replace a Target while it has intents in hand. The old and the new one share their notes, since
// only the holder of a lease can end it: under a new name, the worker would have to wait for its own to lapse.
type notes struct {
	store  *kv.Store
	target string
	// worker names this end in its notes.
	worker string
	// lease is how long a silent worker keeps an intent.
	lease  time.Duration
	leases *fair.Leases
	stop   func()
	// users counts the Targets that share these notes. The consumer's mutex guards it.
	users int

	mu sync.Mutex
	// echoes holds, by id, a channel for what each awaited Take has won.
	echoes map[uint64]chan<- map[uint64]fair.Grant
	lastID uint64
}

// openNotes returns a target's notes. The worker listens to them until each caller has called release.
func (c *Consumer) openNotes(target string) (_ *notes, release func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.notesByTarget[target]
	if n == nil {
		n = &notes{
			store: c.store, target: target, worker: uuid.NewString(), lease: c.fallback.Lease,
			leases: fair.NewLeases(), echoes: map[uint64]chan<- map[uint64]fair.Grant{},
		}
		n.stop, err = c.store.OnLease(target, n.hear)
		if err != nil {
			return nil, nil, err
		}
		c.notesByTarget[target] = n
	}
	n.users++
	return n, sync.OnceFunc(func() { c.releaseNotes(n) }), nil
}

func (c *Consumer) releaseNotes(n *notes) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n.users--
	if n.users == 0 {
		n.stop()
		delete(c.notesByTarget, n.target)
	}
}

func (n *notes) hear(data []byte) {
	var note fair.Note
	if json.Unmarshal(data, &note) != nil {
		return
	}
	won := n.leases.Apply(note, time.Now())
	n.mu.Lock()
	defer n.mu.Unlock()
	if echo := n.echoes[note.ID]; echo != nil && note.Worker == n.worker {
		echo <- won
		delete(n.echoes, note.ID)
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
	id := n.lastID
	n.echoes[id] = echo
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.echoes, id)
	}()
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
