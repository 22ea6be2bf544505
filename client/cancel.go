package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/writeproof/writeproof/client/wire"
)

// cancelTimeout is longer than a worker holds its reply to a request to cancel.
const cancelTimeout = 10*time.Second + replyTimeout

// Cancel asks that nothing be written under a key, which need not have a task yet. If the reply says
// Cancelled, the key has written nothing and never will. If not, it is too late and the task goes on.
//
// After an error the key may be cancelled or not. Calling again is always safe.
func (c *Client) Cancel(ctx context.Context, key string) (wire.CancelReply, error) {
	if !utf8.ValidString(key) { // the encoder would replace its bad bytes, and so name another key
		return wire.CancelReply{}, errors.New("the key is not UTF-8")
	}
	request, _ := json.Marshal(wire.CancelRequest{Key: key, User: c.user}) // strings always encode
	var obstacle error
	for {
		reply, err := c.cancelOnce(ctx, request)
		problem, _ := errors.AsType[*wire.Problem](err)
		switch {
		case err == nil:
			return reply, nil
		case ctx.Err() != nil:
		case lost(err), errors.Is(err, ErrNoWorker), problem != nil && problem.Status == http.StatusServiceUnavailable:
			obstacle = err
		default:
			return wire.CancelReply{}, err
		}
		if !pause(ctx, retryDelay) {
			return wire.CancelReply{}, gaveUp(ctx, "it is not known whether the key is cancelled", obstacle)
		}
	}
}

func (c *Client) cancelOnce(ctx context.Context, request []byte) (wire.CancelReply, error) {
	data, err := c.askWorkers(ctx, wire.CancelSubject(c.agent), request, cancelTimeout)
	if err != nil {
		return wire.CancelReply{}, err
	}
	var reply struct {
		wire.CancelReply
		Problem *wire.Problem `json:"problem"`
	}
	switch err := json.Unmarshal(data, &reply); {
	case reply.Problem != nil:
		return wire.CancelReply{}, reply.Problem
	case err != nil || !reply.Cancelled && reply.Verdict == nil:
		return wire.CancelReply{}, fmt.Errorf("the reply to a cancel request is neither an answer nor a problem: %.80q", data)
	}
	return reply.CancelReply, nil
}
