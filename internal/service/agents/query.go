package agents

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// The ways in which a query fails before it reaches its target.
var (
	ErrBadQuery   = errors.New("the query request is invalid")
	ErrNoQuery    = errors.New("no running worker has this query")
	ErrNotAllowed = errors.New("not allowed")
)

// Query is an agent's request to read a target.
type Query struct {
	Agent, Target string
	// User may be empty if Request names the user, or if there is none.
	User string
	// Name may be empty if Request names the query.
	Name string
	// Request is a wire.QueryRequest as the agent sent it.
	Request []byte
}

// queryCall hashes the names, since an agent may give any text for either.
func queryCall(target, name string) string { return "query." + canon.Sum([]any{target, name}) }

// Query runs a query, here or on a worker that has it. A failure of the target, or a hold on it, is the reply's Problem.
func (s *Service) Query(ctx context.Context, q Query) (wire.QueryReply, error) {
	request, err := q.parse()
	if err != nil {
		return wire.QueryReply{}, err
	}
	q.Name = request.Query
	cfg := s.worker.Config()
	if !cfg.Agents.Allows(q.Agent, q.Target, q.Name) {
		s.worker.QueryRefused(q.Target)
		return wire.QueryReply{}, fmt.Errorf("%w: agent %s may not use %.80s.%.80s, so do not try again", ErrNotAllowed, q.Agent, q.Target, q.Name)
	}
	if target := cfg.Targets[q.Target]; target != nil && target.Queries[q.Name] != nil {
		ctx, cancel := context.WithTimeout(ctx, service.CallTimeout)
		defer cancel()
		return s.runQuery(ctx, q)
	}
	reply, err := service.Call[wire.QueryReply](ctx, s.store, queryCall(q.Target, q.Name), q)
	if errors.Is(err, fleet.ErrNoAnswerer) {
		err = fmt.Errorf("%w: %.80q of the target %.80q", ErrNoQuery, q.Name, q.Target)
	}
	return reply, err
}

func (q Query) parse() (request wire.QueryRequest, err error) {
	var fields map[string]any
	if size := len(q.Request); size > wire.MaxIntentBytes {
		err = fmt.Errorf("it has %d bytes, and the limit is %d", size, wire.MaxIntentBytes)
	} else if len(bytes.TrimSpace(q.Request)) > 0 {
		fields, err = canon.ParseObject(q.Request, wire.MaxIntentDepth, "query", "user", "params", "body", "response")
	}
	name, _ := fields["query"].(string)
	params, _ := fields["params"].(map[string]any)
	name = cmp.Or(name, q.Name)
	user, userErr := userOf(fields, q.User)
	err = cmp.Or(err, userErr)
	switch {
	case err != nil:
		return request, fmt.Errorf("%w: %.300w", ErrBadQuery, err)
	case name == "":
		return request, fmt.Errorf(`%w: it needs "query", a string`, ErrBadQuery)
	case q.Name != "" && fields["query"] != nil && fields["query"] != any(q.Name):
		return request, fmt.Errorf(`%w: its "query" is not %.80q`, ErrBadQuery, q.Name)
	case params == nil && fields["params"] != nil:
		return request, fmt.Errorf(`%w: "params" must be an object`, ErrBadQuery)
	}
	return wire.QueryRequest{Query: name, User: user, Params: params, Body: fields["body"], Response: fields["response"] == true}, nil
}

// runQuery runs a query with this worker's own profile.
func (s *Service) runQuery(ctx context.Context, q Query) (wire.QueryReply, error) {
	request, err := q.parse()
	if err != nil {
		return wire.QueryReply{}, err
	}
	var reply wire.QueryReply
	owner := task.Owner{Agent: q.Agent, User: request.User}
	err = s.worker.RunQuery(ctx, q.Target, owner, func(ctx context.Context) {
		client := s.worker.Target(q.Target)
		if client == nil {
			reply = heldReply(&flow.HeldError{Why: "a reload has removed the target"})
			return
		}
		ask := client.Query
		if request.Response {
			ask = client.QueryAndRelay
		}
		reply = ask(ctx, owner, request.Query, request.Params, request.Body)
		if reply.RetryAfter > 0 { // before the next query gets this one's turn
			s.worker.HoldReads(ctx, q.Target, owner.User, time.Duration(reply.RetryAfter)*time.Second)
		}
	})
	if held, ok := errors.AsType[*flow.HeldError](err); ok {
		return heldReply(held), nil
	}
	return reply, err
}

// heldReply answers a query that the target has not seen.
func heldReply(held *flow.HeldError) wire.QueryReply {
	status := http.StatusServiceUnavailable
	if held.Throttled {
		status = http.StatusTooManyRequests
	}
	seconds := max(int(math.Ceil(time.Until(held.RetryAt).Seconds())), 1)
	detail := fmt.Sprintf("%s: ask again in %d s", held.Why, seconds)
	return wire.QueryReply{RetryAfter: seconds, Problem: &wire.Problem{Status: status, Title: "The query was not made", Detail: detail}}
}

// Query asks the workers to run a query. A problem comes back as a *wire.Problem.
func (a *Agent) Query(ctx context.Context, target string, request wire.QueryRequest) (wire.QueryReply, error) {
	if !a.nc.IsConnected() {
		return wire.QueryReply{}, nats.ErrDisconnected
	}
	return a.client.Query(ctx, target, request)
}
