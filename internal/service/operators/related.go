package operators

import (
	"context"
	"errors"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
)

// Dependency is a key that a task depends on.
type Dependency struct {
	Key string
	// Verdict is nil if the key has no task: its intent is queued or never came, or its task has been removed.
	Verdict *wire.Verdict
	// Confirmed is true once the dependent task has seen it confirmed.
	Confirmed bool
}

// Dependencies returns the tasks that one depends on, as they are now.
func (s *Service) Dependencies(ctx context.Context, item service.Item) (all []Dependency, err error) {
	t := item.Record
	if t == nil {
		return nil, nil
	}
	for d, err := range prefetch(Each(t.Intent.Dependencies()), func(key string) (Dependency, error) {
		known := t.Dependencies[key]
		d := Dependency{Key: key, Confirmed: known.Confirmed}
		// A task that was admitted later under the key is not the one that is meant.
		if other, err := s.tasks.Load(ctx, task.RecordKey(t.Agent, key)); err == nil && (other.Record.ID == known.Task || other.Record.IntentSeq < t.IntentSeq) {
			d.Verdict = &other.Verdict
		} else if !service.AffectsOneTask(err) && !errors.Is(err, task.ErrMissing) {
			return d, err
		}
		return d, nil
	}) {
		if err != nil {
			return nil, err
		}
		all = append(all, d)
	}
	return all, nil
}
