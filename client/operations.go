package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/wire"
)

// Operations asks once what the running workers can do, all of them together.
// It fails with ErrNoWorker if none runs.
func (c *Client) Operations(ctx context.Context) ([]wire.Operation, error) {
	var all []wire.Operation
	for after := ""; ; {
		request, _ := json.Marshal(wire.OperationsRequest{After: after}) // a string always encodes
		reply, err := c.request(ctx, &nats.Msg{Subject: wire.OperationsSubject(c.agent), Data: request}, replyTimeout)
		if errors.Is(err, nats.ErrNoResponders) {
			return nil, ErrNoWorker
		} else if err != nil {
			return nil, err
		}
		var page wire.OperationsReply
		switch err := json.Unmarshal(reply.Data, &page); {
		case page.Problem != nil:
			return nil, page.Problem
		case err != nil || page.Operations == nil || (page.Next != "" && page.Next <= after):
			return nil, fmt.Errorf("the reply is no page of operations: %.80q", reply.Data)
		}
		if all, after = append(all, page.Operations...), page.Next; after == "" {
			return all, nil
		}
	}
}
