package natsapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

func (r *Responder) cancel(ctx context.Context, m request) ([]byte, error) {
	reply, err := r.service.CancelRequested(ctx, task.Owner{Agent: m.agent}, m.data)
	switch {
	case errors.Is(err, service.ErrBadCancel):
		return problem(http.StatusBadRequest, err.Error())
	case task.Unreadable(err):
		return problem(http.StatusInternalServerError, err.Error())
	case err != nil:
		return problem(http.StatusServiceUnavailable, "it is not known yet whether the key is cancelled, so ask again: "+err.Error())
	}
	return kv.Encode(reply)
}
