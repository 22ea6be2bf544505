package httpapi

import (
	"errors"
	"net/http"

	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

func (a *API) cancel(w http.ResponseWriter, c call) *problem {
	if _, p := c.query(); p != nil {
		return p
	}
	reply, err := a.Service.CancelRequested(c.Context(), task.Owner{Agent: c.member.Name, User: c.user}, c.body)
	switch {
	case errors.Is(err, service.ErrBadCancel):
		return fail(badRequest, "%v", err)
	case task.Unreadable(err):
		return fail(unreadable, "the task's record cannot be read, so the key may have written")
	case err != nil:
		return fail(unavailable, "it is not known yet whether the key is cancelled, so ask again: %v", err)
	}
	writeJSON(w, http.StatusOK, "application/json", reply)
	return nil
}
