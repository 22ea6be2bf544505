package target

import (
	"context"
	"encoding/json"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/strategies"
)

// Revisit observes the resource of a write that has been confirmed, by the read or by the lookup. Of a lookup's
// matches only the one with the known id counts. If there is just one, it is also given as redacted JSON.
func (w *Write) Revisit(ctx context.Context, source strategies.Source, k strategies.Known) (strategies.Observation, json.RawMessage) {
	var trial Trial
	observe := w.Try(&trial).Read
	if source == strategies.Lookup {
		observe = w.Try(&trial).Lookup
	}
	seen := observe(ctx, k)
	if len(trial.Remotes) != len(seen.Items) {
		return seen, nil // a lookup leaves the comparing to the read, where there is one
	}

	var items []strategies.Item
	var remote any
	for i, item := range seen.Items {
		if source == strategies.Read || k.ID == "" || item.Resource.ID == k.ID {
			items = append(items, item)
			remote = trial.Remotes[i].Value
		}
	}
	seen.Items = items
	if len(items) != 1 {
		return seen, nil
	}
	return seen, expr.Marshal(w.client.redactValue(remote))
}
