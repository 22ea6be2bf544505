package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/writeproof/writeproof/client/wire"
)

// queryTimeout is longer than a worker spends on a query.
const queryTimeout = 100 * time.Second

// Query reads from a target with the workers' credentials. It asks once, makes no task and stores
// nothing. A refusal, or a failure of the target, is an error of the type *wire.Problem.
// It fails with ErrNoWorker if no worker that knows queries runs.
func (c *Client) Query(ctx context.Context, target string, query wire.QueryRequest) (wire.QueryReply, error) {
	if err := checkName("target", target); err != nil {
		return wire.QueryReply{}, err
	}
	query.User = cmp.Or(query.User, c.user)
	if c.user != "" && query.User != c.user {
		return wire.QueryReply{}, errors.New("the query's user is not the one that this client acts for")
	}
	if !utf8.ValidString(query.User) { // the encoder would replace its bad bytes, and so name another user
		return wire.QueryReply{}, errors.New("the user is not UTF-8")
	}
	request, err := marshal(query)
	if err != nil {
		return wire.QueryReply{}, err
	}
	data, err := c.askWorkers(ctx, wire.QuerySubject(c.agent, target), request, queryTimeout)
	if err != nil {
		return wire.QueryReply{}, err
	}
	var reply wire.QueryReply
	switch err := json.Unmarshal(data, &reply); {
	case reply.Problem != nil:
		return reply, reply.Problem
	case err != nil || reply.Result == nil && reply.Response == nil:
		return wire.QueryReply{}, fmt.Errorf("the reply has neither a result nor a problem: %.80q", data)
	}
	return reply, nil
}
