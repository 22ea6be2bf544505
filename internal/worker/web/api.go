package web

import (
	"context"

	"github.com/writeproof/writeproof/internal/api/httpapi"
)

// mountAPI serves /v1/, /openapi.json and /mcp.
func (s *Server) mountAPI(context.Context) error {
	httpapi.New(httpapi.Options{Service: s.Worker.Agents, Config: s.Worker.Config, Catalog: s.Worker.Catalog, Version: s.Worker.Version, Log: s.Log}).Mount(s.mux)
	return nil
}
