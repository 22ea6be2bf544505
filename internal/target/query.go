package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// Query runs one of the profile's queries for an agent. Params and body are JSON values as package
// canon reads them. A problem's status is the one that an HTTP API should answer with.
func (c *Client) Query(ctx context.Context, owner task.Owner, name string, params map[string]any, body any) wire.QueryReply {
	q, ok := c.target.Queries[name]
	if !ok {
		names := strings.Join(slices.Sorted(maps.Keys(c.target.Queries)), ", ")
		return c.queryProblem(http.StatusNotFound, "Unknown query", fmt.Sprintf("%s has no query %.100q. It has: %s", c.target.Name, name, cmp.Or(names, "none")))
	}
	forUser, err := c.ForUser(owner.User)
	if err != nil {
		return c.queryProblem(http.StatusBadRequest, "Invalid query", err.Error())
	}
	c = forUser
	vars := &expr.Vars{Agent: owner.Agent, Body: body, Params: params}
	r, err := renderQuery(q, vars, params)
	if err != nil {
		return c.queryProblem(http.StatusBadRequest, "Invalid query", err.Error())
	}
	base, err := c.target.Base()
	if err != nil {
		return c.queryFailed(c.failure(transport.Unsent(err)))
	}
	req := r.at(base)
	req.Query = true
	if q.Tool != "" {
		if err := c.transport.Prepare(ctx, req); errors.Is(err, ErrUnknownTool) {
			return c.queryProblem(http.StatusNotFound, "Unknown query", err.Error())
		} else if err != nil {
			return c.queryProblem(http.StatusBadRequest, "Invalid query", err.Error())
		}
	}
	reply := c.queryProblem(http.StatusNotFound, "Not found", "the target has no such resource")
	seen := c.read(ctx, &q.Read, req, expectAnswer(q), vars, func(r *response, resource wire.Resource) strategies.Observation {
		r.vars.Response = r.value
		result, err := c.pick(q.Result, r.value, r.vars, maxQueryResult(ctx))
		if err != nil {
			return c.failed(r.HTTPStatus, "the query's result: "+err.Error())
		}
		reply = wire.QueryReply{Result: result, Version: resource.Version}
		return r.observed()
	})
	if seen.Failure != nil {
		return c.queryFailed(*seen.Failure)
	}
	return reply
}

// expectAnswer lets a response of any shape through if the agent will see it whole. It fails one whose
// error "result" would drop, or "absent" would turn into "not found".
func expectAnswer(q *profile.Query) expectation {
	e := expect(q.Absent, func(r *response) bool {
		if q.Absent != nil {
			if absent, _ := q.Absent.One(r.value, &r.vars); absent == true {
				return false
			}
		}
		readsWhole := slices.ContainsFunc(q.Result.Reads(nil, false), expr.Path.IsWhole)
		return q.Result.Format() != expr.JSON || readsWhole || holds(r.value, q.Result, nil)
	}, q.Result)
	e.isQuery = true
	return e
}

func renderQuery(q *profile.Query, vars *expr.Vars, params map[string]any) (*rendered, error) {
	if err := checkParams(q.About, &q.Request, params); err != nil {
		return nil, err
	}
	if err := q.CheckBody(vars.Body); err != nil {
		return nil, fmt.Errorf("the body does not fit the schema of %s: %w", q.Name, err)
	}
	id, _ := scalar(params["id"])
	if vars.ID = orNull(id); id == "" && q.Uses("$id") {
		return nil, fmt.Errorf("params.id is missing, and %s needs it", q.Name)
	}
	return render(&q.Request, inputs{role: "query", vars: vars})
}

// queryFailed passes on what the agent can act on. Anything else, such as our own refused credentials, is a bad gateway.
func (c *Client) queryFailed(r task.Response) wire.QueryReply {
	status, detail := http.StatusBadGateway, r.Detail
	switch {
	case r.Class == task.Unauthorized && r.OfUser:
		status = http.StatusForbidden // the agent can ask its user to connect again
	case r.Class == task.Throttled:
		status = http.StatusTooManyRequests
	case r.Class == task.Refused || r.Class == task.Stale:
		status = http.StatusUnprocessableEntity
	}
	if r.Problem != nil && r.Problem.Detail != "" && r.Problem.Detail != r.Detail {
		detail += ": " + r.Problem.Detail
	}
	reply := c.queryProblem(status, "The query failed", detail)
	if r.Class == task.Throttled || r.Class == task.Unknown {
		reply.RetryAfter = int(math.Ceil(r.RetryAfter.Seconds()))
	}
	return reply
}

func (c *Client) queryProblem(status int, title, detail string) wire.QueryReply {
	return wire.QueryReply{Problem: &wire.Problem{Status: status, Title: title, Detail: c.clean(detail, maxProblem)}}
}
