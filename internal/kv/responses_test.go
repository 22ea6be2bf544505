package kv

import (
	"fmt"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/task"
)

func TestResponsesNeverTakeMoreThanTheirShare(t *testing.T) {
	s := newTestStore(t)
	s.settings.Storage.MaxSize = 4 * config.MinStorage
	s.Must(s.limit(t.Context()))
	s.Must(s.SetUpResponses(t.Context()))
	const count = 10
	for i := range count {
		s.Must(s.KeepResponse(t.Context(), task.Owner{Agent: "writer"}, fmt.Sprint(i), KeptResponse{Response: wire.Response{Status: i, Body: make([]byte, 100<<10)}}))
	}
	for _, c := range []struct {
		agent string
		key   int
		kept  bool
	}{{"writer", 0, false}, {"writer", count - 1, true}, {"editor", count - 1, false}} {
		kept, err := s.LoadResponse(t.Context(), task.Owner{Agent: c.agent}, fmt.Sprint(c.key))
		if err != nil || (kept != nil) != c.kept || kept != nil && kept.Response.Status != c.key {
			t.Errorf("%+v: found is %t, with %v", c, kept != nil, err)
		}
	}
}
