package httpapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// location is the path at which a verdict's task, or its queued intent, can be read.
func location(v wire.Verdict) string {
	ref := service.RefOf(v)
	if ref.Fingerprint == "" {
		return "/v1/tasks/" + ref.Task
	}
	return "/v1/tasks/" + ref.Task + "?fingerprint=" + ref.Fingerprint
}

func (a *API) showTask(w http.ResponseWriter, c call) *problem {
	query, p := c.query("fingerprint")
	if p != nil {
		return p
	}
	return a.writeTask(w, c, service.Ref{Task: c.PathValue("task"), User: c.user, Fingerprint: query.Get("fingerprint")})
}

func (a *API) findTask(w http.ResponseWriter, c call) *problem {
	query, p := c.query("key", "agent", "user")
	if p != nil {
		return p
	}
	agent, p := c.agent(query)
	if p != nil {
		return p
	}
	user, p := c.askedUser(query)
	if p != nil {
		return p
	}
	if agent == "" || query.Get("key") == "" {
		return fail(badRequest, "name the task with ?key=KEY, and with &agent=AGENT if the token is not that agent's")
	}
	return a.writeTask(w, c, service.Ref{Agent: agent, User: user, Key: query.Get("key")})
}

// writeTask responds with a task's verdict, after the wait that the caller prefers.
func (a *API) writeTask(w http.ResponseWriter, c call, ref service.Ref) *problem {
	wait := c.wait()
	ctx, cancel := context.WithTimeout(c.Context(), wait)
	defer cancel()
	v, err := a.Service.Wait(ctx, ref, c.sees)
	switch {
	case errors.Is(err, service.ErrNoTask):
		return fail(notFound, "you have no such task, and no such intent is queued. A finished task is removed after its retention")
	case task.Unreadable(err):
		return fail(unreadable, "the task's record cannot be read. Send its intent again with the same key, which brings it before a person.")
	case err != nil:
		return fail(unavailable, "the task cannot be read now: %v", err)
	}
	writeVerdict(w, http.StatusOK, v, wait)
	return nil
}
