package service

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
)

// callTimeout bounds a call to another worker, and the work that it does for it.
const callTimeout = 90 * time.Second

// Handler answers a call.
type Handler func(ctx context.Context, request []byte) (reply []byte, err error)

// Calls returns the calls that this worker can answer under the configuration in force, by subject.
// They let a command, or a worker without a target's profile, have the work done by one that has it.
func (s *Service) Calls() map[string]Handler {
	calls := map[string]Handler{s.store.CallSubject(cancelKeyCall): answer(s.cancelKey)}
	for name, target := range s.worker.Config().Targets {
		calls[s.store.CallSubject(verifyCall(name))] = answer(s.runVerify)
		calls[s.store.CallSubject(screenCall(name))] = answer(s.makeScreen)
		calls[s.store.CallSubject(laterCall(name))] = answer(s.findLaterWrites)
		for query := range target.Queries {
			calls[s.store.CallSubject(queryCall(name, query))] = answer(s.runQuery)
		}
	}
	return calls
}

// callReply is the reply to a call.
type callReply[T any] struct {
	Value T      `json:"value"`
	Error string `json:"error,omitempty"`
	// Problem is set if the worker was too busy to take the call.
	Problem *wire.Problem `json:"problem,omitempty"`
}

func answer[Request, Reply any](do func(context.Context, Request) (Reply, error)) Handler {
	return func(ctx context.Context, data []byte) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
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

func call[Reply, Request any](ctx context.Context, store *kv.Store, name string, request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout+readTimeout)
	defer cancel()
	var reply callReply[Reply]
	data, err := kv.Encode(request)
	if err == nil {
		data, err = store.Call(ctx, name, data)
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
