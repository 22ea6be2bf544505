package operators

import (
	"context"

	"github.com/writeproof/writeproof/internal/service"
)

// Find is Get, but for a key without a task it also looks for a queued intent, whose verdict has no task id.
func (s *Service) Find(ctx context.Context, ref service.Ref) (service.Item, error) {
	return s.tasks.Find(ctx, ref)
}
