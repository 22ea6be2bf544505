package web

import (
	"context"
	"fmt"
	"net/http"
)

func (s *Server) mountHealth(context.Context) error {
	s.mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.Worker.Ready() {
			http.Error(w, "not taking intents", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	return nil
}
