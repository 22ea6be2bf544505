package wrap

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/writeproof/writeproof/internal/api/wrap/rpc"
)

// questions holds the requests that the host has been sent and has not answered: the server's, and wrap's own.
type questions struct {
	host *host
	ids  *ownIDs

	mu sync.Mutex
	// open goes by the id that the host knows.
	open map[rpc.Key]question
}

type question struct {
	// from is nil for a question of wrap's own.
	from *connection
	// id is the one that the asker knows, and hostID the one that the host does.
	id, hostID json.RawMessage
	answer     func(*rpc.Message)
}

// relay passes on a request from the server. A new process counts its ids from the start again, and must
// not get what a person answers to the last one. So an id that is still open is replaced.
func (q *questions) relay(from *connection, request *rpc.Message) {
	q.mu.Lock()
	hostID := request.ID
	if _, isOpen := q.open[rpc.KeyOf(hostID)]; isOpen {
		hostID = q.ids.next()
	}
	q.open[rpc.KeyOf(hostID)] = question{from, request.ID, hostID, func(reply *rpc.Message) { from.notify(reply.WithID(request.ID)) }}
	q.mu.Unlock()
	q.host.tell(request.WithID(hostID))
}

// ask puts a question of wrap's own. It gives nil if ctx ends first.
func (q *questions) ask(ctx context.Context, method string, params json.RawMessage) *rpc.Message {
	id, answered := q.ids.next(), make(chan *rpc.Message, 1)
	q.mu.Lock()
	q.open[rpc.KeyOf(id)] = question{id: id, hostID: id, answer: func(reply *rpc.Message) { answered <- reply }}
	q.mu.Unlock()
	q.host.tell(rpc.NewRequest(id, method, params))
	select {
	case reply := <-answered:
		return reply
	case <-ctx.Done():
		q.take(id)
		q.host.tell(rpc.NewCancellation(id, "the call has ended"))
		return nil
	}
}

// take closes the question that has this id at the host.
func (q *questions) take(hostID json.RawMessage) (question, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	key := rpc.KeyOf(hostID)
	found, isOpen := q.open[key]
	delete(q.open, key)
	return found, isOpen
}

// of lists the open questions of a connection.
func (q *questions) of(from *connection) (found []question) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, open := range q.open {
		if open.from == from {
			found = append(found, open)
		}
	}
	return found
}

// cancel passes on the server's cancellation of one of its requests.
func (q *questions) cancel(from *connection, cancellation *rpc.Message) {
	id := rpc.KeyOf(cancellation.CancelledID())
	for _, open := range q.of(from) {
		if rpc.KeyOf(open.id) != id {
			continue
		}
		q.take(open.hostID)
		if rpc.KeyOf(open.hostID) != id {
			cancellation = cancellation.With(open.hostID, "params", "requestId")
		}
	}
	q.host.tell(cancellation)
}

// cancelAll tells the host that a server which has gone needs no answers. They stay open, since the host may answer anyway.
func (q *questions) cancelAll(from *connection) {
	for _, open := range q.of(from) {
		q.host.tell(rpc.NewCancellation(open.hostID, "the MCP server has ended"))
	}
}
