package natsapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service/agents"
)

func (r *Responder) query(ctx context.Context, m request) ([]byte, error) {
	reply, err := r.service.Query(ctx, agents.Query{Agent: m.agent, Target: m.target, Request: m.data})
	switch {
	case errors.Is(err, agents.ErrBadQuery):
		return problem(http.StatusBadRequest, err.Error())
	case errors.Is(err, agents.ErrNotAllowed):
		return problem(http.StatusForbidden, err.Error())
	case errors.Is(err, agents.ErrNoQuery):
		return problem(http.StatusNotFound, err.Error())
	case err != nil:
		return problem(http.StatusServiceUnavailable, err.Error())
	}
	return kv.Encode(reply)
}
