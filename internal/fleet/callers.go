package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
)

// A call to the proxy or to wrap waits in one process, and any worker may run its task. That worker asks
// the process whether the caller still waits, and passes it the target's response.
//
// Nothing about a waiting caller is stored. It could not be kept true: a caller has left when its process
// dies, and then NATS says at once that nobody answers.

// CallerState says whether a caller still waits.
type CallerState string

const (
	// CallerLeft means that the caller has left or has been answered, or that its process has died.
	CallerLeft CallerState = "left"
	// CallerWaits means that the caller waits for its write.
	CallerWaits CallerState = "waits"
	// CallerLeaving means that the caller waits no longer, and that what it got is about to be recorded.
	CallerLeaving CallerState = "leaving"
	// CallerUnknown means that the caller's process did not answer in time.
	CallerUnknown CallerState = "unknown"
)

// askTimeout is how long a process has to say whether a caller waits.
const askTimeout = 2 * time.Second

// Callers holds the callers that wait in this process, and reaches those in others. It is safe for concurrent use.
type Callers struct {
	store        *kv.Store
	process      string
	subscription *nats.Subscription

	mu   sync.Mutex
	here map[string]*Caller
}

// callerMessage asks about a caller or, if it has a response, tells the caller that.
type callerMessage struct {
	Caller    string           `json:"caller"`
	RecordKey string           `json:"record_key"`
	Response  *kv.KeptResponse `json:"response,omitempty"`
}

// ServeCallers answers for this process's callers until Stop.
func ServeCallers(store *kv.Store) (*Callers, error) {
	c := &Callers{store: store, process: uuid.NewString(), here: map[string]*Caller{}}
	var err error
	c.subscription, err = store.Conn.Subscribe(store.CallerSubject(c.process), func(m *nats.Msg) {
		var message callerMessage
		if json.Unmarshal(m.Data, &message) != nil {
			return
		}
		state := c.receive(message)
		if m.Reply != "" && kv.MayReplyTo(m.Reply) {
			_ = m.Respond([]byte(state)) // without it, the caller counts as unknown
		}
	})
	return c, err
}

// Stop makes every caller of this process count as having left.
func (c *Callers) Stop() { _ = c.subscription.Unsubscribe() } // the connection may be closed

func (c *Callers) receive(m callerMessage) CallerState {
	c.mu.Lock()
	defer c.mu.Unlock()
	caller := c.here[m.Caller]
	if caller == nil || caller.recordKey != m.RecordKey {
		return CallerLeft
	}
	if m.Response != nil {
		select {
		case caller.Responses <- m.Response:
		default: // it has yet to take the one before, and finds this one in the store
		}
	}
	if caller.waiting.Err() != nil {
		return CallerLeaving
	}
	return CallerWaits
}

// Ask finds out whether a caller still waits for the task under a record key.
func (c *Callers) Ask(ctx context.Context, id, recordKey string) (CallerState, error) {
	message := callerMessage{Caller: id, RecordKey: recordKey}
	process, _, _ := strings.Cut(id, ".")
	switch {
	case process == c.process:
		return c.receive(message), nil
	case !wire.ValidName(process): // no front end has made this id
		return CallerLeft, nil
	}
	request, err := kv.Encode(message)
	if err != nil {
		return CallerUnknown, err
	}
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	reply, err := c.store.Conn.RequestWithContext(asking, c.store.CallerSubject(process), request)
	switch {
	case err == nil:
		return CallerState(reply.Data), nil
	case errors.Is(err, nats.ErrNoResponders):
		return CallerLeft, nil
	case ctx.Err() == nil && c.store.Conn.IsConnected():
		return CallerUnknown, nil
	}
	return CallerUnknown, err
}

// Tell passes the target's response on to a caller, if that still waits. It may be lost on its way.
func (c *Callers) Tell(id, recordKey string, response *kv.KeptResponse) {
	message := callerMessage{Caller: id, RecordKey: recordKey, Response: response}
	process, _, _ := strings.Cut(id, ".")
	if process == c.process {
		c.receive(message)
		return
	}
	data, err := kv.Encode(message)
	if err == nil && wire.ValidName(process) {
		_ = c.store.Conn.Publish(c.store.CallerSubject(process), data)
	}
}

// Caller is one caller that waits in this process.
type Caller struct {
	// ID cannot be guessed, so no agent can publish an intent that a caller seems to wait for.
	ID string
	// Responses gets the target's responses to the sends of the caller's own write.
	Responses chan *kv.KeptResponse
	// StopWaiting makes the caller count as leaving.
	StopWaiting context.CancelFunc

	callers   *Callers
	recordKey string
	waiting   context.Context
}

// Enter adds a caller that waits for the task under a record key, until the context ends at the latest. It must be closed.
func (c *Callers) Enter(ctx context.Context, recordKey string) *Caller {
	caller := &Caller{ID: c.process + "." + uuid.NewString(), Responses: make(chan *kv.KeptResponse, 1), callers: c, recordKey: recordKey}
	caller.waiting, caller.StopWaiting = context.WithCancel(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.here[caller.ID] = caller
	return caller
}

// Close makes the caller count as having left.
func (c *Caller) Close() {
	c.StopWaiting()
	c.callers.mu.Lock()
	defer c.callers.mu.Unlock()
	delete(c.callers.here, c.ID)
}
