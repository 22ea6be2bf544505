package client

import (
	"context"
	"encoding/json"
	"fmt"

	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/writeproof/writeproof/client/wire"
)

// Response asks once for what the target answered to the write with this key. A response is kept only
// if the key's first intent had KeepResponse, and for at most 24 hours. It fails with ErrNoWorker if none runs.
func (c *Client) Response(ctx context.Context, key string) (wire.ResponseReply, error) {
	request, _ := json.Marshal(wire.StatusRequest{Key: key, User: c.user, Response: true}) // strings always encode
	data, err := c.askWorkers(ctx, wire.StatusSubject(c.agent), request, replyTimeout)
	if err != nil {
		return wire.ResponseReply{}, err
	}
	var reply wire.ResponseReply
	if err := jsonv1.Unmarshal(data, &reply); err != nil {
		return wire.ResponseReply{}, fmt.Errorf("the reply is neither a response nor a problem: %.80q", data)
	}
	if reply.Problem != nil {
		return wire.ResponseReply{}, reply.Problem
	}
	return reply, nil
}
