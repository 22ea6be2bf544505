package target

import (
	"bytes"
	"context"
	"math"
	"unicode/utf8"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/inband"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// maxReplyBytes bounds a query's result and response together, so that they fit in one NATS message.
const maxReplyBytes = 1000 << 10

// QueryAndRelay is Query for a caller that also gets the target's own response.
func (c *Client) QueryAndRelay(ctx context.Context, owner task.Owner, name string, params map[string]any, body any) wire.QueryReply {
	if forUser, err := c.ForUser(owner.User); err == nil { // or else Query says why not
		c = forUser
	}
	relay := &queryRelay{client: c, query: c.target.Queries[name], sent: body}
	reply := c.Query(context.WithValue(ctx, observerKey{}, observer(relay.note)), owner, name, params, body)
	return relay.complete(reply)
}

// maxQueryResult is the size past which a query fails. One that is relayed is cut afterwards instead.
func maxQueryResult(ctx context.Context) int {
	if ctx.Value(observerKey{}) != nil {
		return math.MaxInt
	}
	return wire.MaxQueryResultBytes
}

// queryRelay adds the target's own response to the reply of one query.
type queryRelay struct {
	client *Client
	query  *profile.Query
	// sent is the query's body.
	sent any

	// response is nil until the target has answered.
	response *wire.Response
	// binary is true if expressions saw bytes that are no text, such as an image, as a garbled string.
	binary bool
}

// note takes the response while it is at hand.
func (q *queryRelay) note(received *transport.Response, r *response) {
	q.response = q.client.relay(received, r)
	_, isText := r.value.(string)
	q.binary = isText && !utf8.Valid(received.Body) && !q.query.Result.Uses("$bytes")
	if q.query.Tool != "" && !r.classified {
		fails := func(value any) bool { return inband.Failure(0, value, q.sent) != "" }
		q.response.IsError = q.response.IsError || fails(r.value) || fails(unwrapped(r.value))
	}
}

// complete takes a reply whose result may be of any size. A tool's result always goes with it. An HTTP
// response does so only if the reply does not tell it: the profile's "result" is there to leave things out.
func (q *queryRelay) complete(reply wire.QueryReply) wire.QueryReply {
	r := q.response
	switch {
	case r == nil, q.query.Tool == "" && r.Accepted && reply.Problem != nil:
	case q.binary:
		reply.Result, reply.Response = nil, r
	case q.query.Tool != "" || reply.Problem != nil:
		reply.Response = r
		if len(reply.Result) > min(wire.MaxQueryResultBytes, maxReplyBytes-toolBytes(r)) {
			if q.query.Result != nil && !bytes.Equal(reply.Result, r.StructuredContent) {
				r.Omitted = append(r.Omitted, "What the profile picks from this answer was left out for its size.")
			}
			reply.Result = nil
		}
	case len(reply.Result) > wire.MaxQueryResultBytes:
		start := startOf(string(reply.Result), wire.MaxResponseBytes)
		reply.Response = &wire.Response{Accepted: true, Status: r.Status, Body: []byte(start), Omitted: []string{cutNote("The result", len(reply.Result), len(start))}}
		reply.Result = nil
	}
	return reply
}

// toolBytes is about how much of a message a tool's result takes.
func toolBytes(r *wire.Response) int {
	size := len(r.StructuredContent) + len(r.Meta)
	for _, block := range r.Content {
		size += len(block) + len(",")
	}
	return size
}
