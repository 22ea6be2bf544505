package service

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/kv"
)

// CallTimeout bounds a call to another worker, and the work that it does for it.
const CallTimeout = 90 * time.Second

// Handler answers a call.
type Handler func(ctx context.Context, request []byte) (reply []byte, err error)

// callReply is the reply to a call.
type callReply[T any] struct {
	Value T      `json:"value"`
	Error string `json:"error,omitempty"`
	// Problem is set if the worker was too busy to take the call.
	Problem *wire.Problem `json:"problem,omitempty"`
}

// Answer makes a handler of a function.
func Answer[Request, Reply any](do func(context.Context, Request) (Reply, error)) Handler {
	return func(ctx context.Context, data []byte) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, CallTimeout)
		defer cancel()
		var request Request
		var reply callReply[Reply]
		err := json.Unmarshal(data, &request)
		if err == nil {
			reply.Value, err = do(ctx, request)
		}
		if err != nil {
			reply.Error = err.Error()
		}
		return kv.Encode(reply)
	}
}

// Call has one of the workers that answer a name do the work. So a command, or a worker without a
// target's profile, can use a worker that has it.
func Call[Reply, Request any](ctx context.Context, store *kv.Store, name string, request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout+ReadTimeout)
	defer cancel()
	var reply callReply[Reply]
	data, err := kv.Encode(request)
	if err == nil {
		data, err = fleet.Call(ctx, store, name, data)
	}
	if err == nil {
		err = json.Unmarshal(data, &reply)
	}
	if reply.Problem != nil {
		err = reply.Problem
	} else if reply.Error != "" {
		err = errors.New(reply.Error)
	}
	return reply.Value, err
}
