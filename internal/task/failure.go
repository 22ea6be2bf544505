package task

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/writeproof/writeproof/client/wire"
)

// ChainFailure is why a task was rejected for the sake of a dependency.
type ChainFailure struct {
	// FailedKey is the key of that dependency.
	FailedKey string `json:"failed_key,omitempty"`
	// FailedBy is the first task of the chain that failed. It is that dependency, or one that it depends on in turn.
	FailedBy Ending `json:"failed_by,omitzero"`
}

// Ending is how the task under a key has ended.
type Ending struct {
	Key    string      `json:"key"`
	Task   string      `json:"task,omitempty"`
	Status wire.Status `json:"status"`
	Reason wire.Reason `json:"reason"`
}

// Ending is how a finished task has ended.
func (t *Task) Ending() Ending {
	return Ending{Key: t.Intent.Key, Task: t.ID, Status: t.Status, Reason: t.Reason}
}

// String is what follows the key in a sentence.
func (e Ending) String() string {
	text := fmt.Sprintf("ended as %s / %s", e.Status, e.Reason)
	if e.Task != "" {
		text += " (task " + e.Task + ")"
	}
	return text
}

// FailWith records that a dependency has ended without being confirmed. First is that dependency's own FailedBy.
func (t *Task) FailWith(dependency, first Ending) {
	t.FailedKey, t.FailedBy = dependency.Key, cmp.Or(first, dependency)
	t.setDependency(dependency.Key, Dependency{Task: dependency.Task, Awaited: t.Dependencies[dependency.Key].Awaited})
}

// FailedWith reports whether the task was rejected because of the other, directly or at the end of a chain.
func (t *Task) FailedWith(other *Task) bool {
	if t.FailedKey == "" || t.Owner() != other.Owner() {
		return false
	}
	// A dependency that was cancelled while it was queued had no id yet.
	is := func(key, id string) bool { return key == other.Intent.Key && cmp.Or(id, other.ID) == other.ID }
	return is(t.FailedBy.Key, t.FailedBy.Task) || is(t.FailedKey, t.Dependencies[t.FailedKey].Task)
}

// DependencyKeys returns the keys that the task depends on, also once it has ended and lost its body.
func (t *Task) DependencyKeys() []string {
	if keys := t.Intent.Dependencies(); len(keys) > 0 {
		return keys
	}
	return slices.Sorted(maps.Keys(t.Dependencies))
}

// keepDependencyKeys gives each dependency an entry, since the intent is about to lose them with its body.
func (t *Task) keepDependencyKeys() {
	for _, key := range t.Intent.Dependencies() {
		if _, known := t.Dependencies[key]; !known {
			t.Dependencies = with(t.Dependencies, key, Dependency{})
		}
	}
}
