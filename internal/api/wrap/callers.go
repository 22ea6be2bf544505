package wrap

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
)

var errNobodyWaits = errors.New("the host no longer waits for the result")

// caller is the host, waiting for a request that could not be passed on at once.
//
// One call may take several requests. A server may answer that it needs input, and the host then makes the call
// again with that input. Or it may answer with an MCP task, whose result the host asks for later.
// In between, the caller is paused.
type caller struct {
	// ctx ends when the host cancels the request, with a *cancellation as its cause, or when it has its reply.
	ctx   context.Context
	leave context.CancelCauseFunc
	// id is that of the request that awaits a reply. It is nil while the caller is paused, and once it has
	// left. The mutex of callers guards it.
	id json.RawMessage
	// missed, unless it is nil, is called if the host cancels the request after its reply has left.
	missed func()
	// hasTask is true once the host has been given an MCP task, and has asked for its result.
	hasTask atomic.Bool
	// resumed gets the request that ends a pause.
	resumed chan *rpc.Message
}

// cancellation is the host's own notification, so that the server gets it as it was.
type cancellation struct{ *rpc.Message }

func (*cancellation) Error() string { return "the host has cancelled the call" }

// callers knows who waits.
type callers struct {
	host *host

	mu      sync.Mutex
	waiting map[rpc.Key]*caller
	paused  map[resumeKey]*caller
	// answered has the "missed" of the latest callers, by the key of their id.
	answered *lru.Cache[string, func()]
}

func (all *callers) add(ctx context.Context, id json.RawMessage) *caller {
	c := &caller{id: id, resumed: make(chan *rpc.Message, 1)}
	c.ctx, c.leave = context.WithCancelCause(ctx)
	all.mu.Lock()
	defer all.mu.Unlock()
	all.waiting[rpc.KeyOf(id)] = c
	return c
}

// release takes the id of the request that awaits a reply. It is nil if there is none.
func (all *callers) release(c *caller) json.RawMessage {
	all.mu.Lock()
	defer all.mu.Unlock()
	id := c.id
	delete(all.waiting, rpc.KeyOf(id))
	if id != nil && c.missed != nil {
		all.answered.Add(string(rpc.KeyOf(id)), c.missed)
	}
	c.id = nil
	return id
}

// reply answers the host if it still waits. Nothing may depend on whether the host has got it.
func (all *callers) reply(c *caller, reply *rpc.Message) {
	if id := all.release(c); id != nil {
		all.host.tell(reply.WithID(id))
	}
}

// deliver returns nil only if the host was waiting, and the reply has been written.
func (all *callers) deliver(c *caller, reply *rpc.Message) error {
	id := all.release(c)
	if id == nil {
		return errNobodyWaits
	}
	return all.host.deliver(c.ctx, reply.WithID(id))
}

// onMissed says what to do if the reply that a caller is about to get crosses its cancellation. The host then drops it.
func (all *callers) onMissed(c *caller, missed func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	c.missed = missed
}

// cancel reports whether the cancelled request is a caller's.
func (all *callers) cancel(m *rpc.Message) bool {
	if all.cancelWaiting(m) {
		return true
	}
	missed, wasAnswered := all.answered.Peek(string(rpc.KeyOf(m.CancelledID())))
	if wasAnswered {
		missed() // it writes to the store, so no lock is held
	}
	return wasAnswered
}

func (all *callers) cancelWaiting(m *rpc.Message) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	key := rpc.KeyOf(m.CancelledID())
	c := all.waiting[key]
	if c == nil {
		return false
	}
	delete(all.waiting, key)
	c.id = nil
	c.leave(&cancellation{m})
	return true
}

// pause gives the host a reply that is not the last, and waits for the request that goes on from there. It
// gives nil if none comes in time or before stop is closed, or if another call is paused under the same key.
func (all *callers) pause(c *caller, interim *rpc.Message, key resumeKey, stop <-chan struct{}) *rpc.Message {
	all.mu.Lock()
	isTaken := all.paused[key] != nil
	if !isTaken {
		all.paused[key] = c
	}
	all.mu.Unlock()
	if isTaken {
		return nil
	}
	all.reply(c, interim)
	select {
	case request := <-c.resumed:
		return request
	case <-c.ctx.Done():
	case <-stop:
	case <-time.After(key.patience()):
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.paused[key] == c {
		delete(all.paused, key)
		return nil
	}
	return <-c.resumed // it has come just now
}

// resume reports whether a request goes on with a paused call, and if so hands it to that call.
func (all *callers) resume(request *rpc.Message) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.paused) == 0 {
		return false
	}
	key := resumeKeyOf(request)
	c := all.paused[key]
	if c == nil {
		return false
	}
	delete(all.paused, key)
	c.id, all.waiting[rpc.KeyOf(request.ID)] = request.ID, c
	c.hasTask.Store(key.task != "")
	c.resumed <- request
	return true
}

// giveUp ends a paused call that the host will not come back for.
func (all *callers) giveUp(key resumeKey) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if c := all.paused[key]; c != nil {
		c.leave(errNobodyWaits)
	}
}

// resumeKey is what the request that ends a pause is known by.
type resumeKey struct {
	// call is the identity of a tool call that needs input, and state is what the server has asked to get back with it.
	call, state string
	// task is the id of an MCP task.
	task string
}

// patience is how long the host gets to come back: a person may have to answer, or a long job to end.
func (k resumeKey) patience() time.Duration {
	if k.task != "" {
		return 24 * time.Hour
	}
	return 10 * time.Minute
}

func resumeKeyOf(request *rpc.Message) resumeKey {
	switch request.Method {
	case "tasks/result":
		return resumeKey{task: rpc.Text(rpc.Get(request.Params, "taskId"))}
	case rpc.CallTool:
		return resumeKey{call: toolCallOf(request).identity(), state: rpc.Text(rpc.Get(request.Params, "requestState"))}
	}
	return resumeKey{}
}

// interimKey says whether a result is not a call's last, and how the host will go on. The call is the host's first request.
func interimKey(call *rpc.Message, result json.RawMessage) (key resumeKey, isInterim bool) {
	if rpc.Text(rpc.Get(result, "resultType")) == "input_required" {
		return resumeKey{call: toolCallOf(call).identity(), state: rpc.Text(rpc.Get(result, "requestState"))}, true
	}
	if wantsTask(call) {
		key.task = rpc.Text(rpc.Get(result, "task", "taskId"))
	}
	return key, key.task != ""
}

// wantsTask reports whether a call asks for an MCP task in place of a result.
func wantsTask(call *rpc.Message) bool { return !rpc.IsNull(rpc.Get(call.Params, "task")) }
