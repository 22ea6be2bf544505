package httpapi

import (
	"errors"
	"net/http"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service/agents"
)

func (a *API) runQuery(w http.ResponseWriter, c call) *problem {
	if _, p := c.query(); p != nil {
		return p
	}
	reply, err := a.Service.Query(c.Context(), agents.Query{
		Agent: c.member.Name, User: c.user, Target: c.PathValue("target"), Name: c.PathValue("query"), Request: c.body,
	})
	switch {
	case errors.Is(err, agents.ErrBadQuery):
		return fail(badRequest, "%v", err)
	case errors.Is(err, agents.ErrNotAllowed):
		return fail(forbidden, "%v", err)
	case errors.Is(err, agents.ErrNoQuery):
		return fail(notFound, "%v", err)
	case err != nil:
		return fail(unavailable, "the query cannot be run now: %v", err)
	case reply.Problem != nil:
		p := queryFailure(reply.Problem)
		p.RetryAfter = reply.RetryAfter
		return p
	}
	writeJSON(w, http.StatusOK, "application/json", reply)
	return nil
}

// queryFailure keeps the cause's status, which is never the target's own 401 or 403.
func queryFailure(cause *wire.Problem) *problem {
	k := queryFailed
	k.Status = cause.Status
	switch cause.Status {
	case http.StatusBadRequest:
		k = badRequest
	case http.StatusNotFound:
		k = notFound
	}
	p := fail(k, "%v", cause)
	p.Cause = cause
	return p
}
