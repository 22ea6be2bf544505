package natsapi

import (
	"context"
	"net/http"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// response answers a status request that asks for the target's own response. The subject names the
// agent, so nobody gets another's.
func (r *Responder) response(ctx context.Context, agent string, asked wire.StatusRequest) ([]byte, error) {
	if asked.Key == "" || asked.Wait != "" {
		return problem(http.StatusBadRequest, `"response" goes with "key" alone`)
	}
	reply, err := r.service.Response(ctx, task.Owner{Agent: agent, User: asked.User}, asked.Key)
	if err != nil {
		return problem(http.StatusServiceUnavailable, err.Error())
	}
	return kv.Encode(reply)
}
