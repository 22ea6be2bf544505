package task

import (
	"maps"
	"slices"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
)

// DependencyProgress is how far a task has come with the "after" and "from" of its intent.
type DependencyProgress struct {
	// Dependencies holds, by key, what is known of each.
	Dependencies map[string]Dependency `json:"dependencies,omitempty"`
	// Values holds the JSON that has been copied for "from", by place.
	Values map[string][]byte `json:"values,omitempty"`
	// MissingSince is when a dependency was first found missing, where that read may have been stale.
	MissingSince time.Time `json:"missing_since,omitzero"`
	// ReleasedAt is when the latest of the dependencies was confirmed, if that was after the intent was stored.
	ReleasedAt time.Time `json:"released_at,omitzero"`

	ChainFailure
}

// Dependency is what a task knows of one that it depends on.
type Dependency struct {
	// Task is empty while the dependency's intent is queued.
	Task      string `json:"task,omitempty"`
	Confirmed bool   `json:"confirmed,omitempty"`
	// Awaited is true if the task has joined the dependency's wait list.
	Awaited bool `json:"awaited,omitempty"`
}

// OpenDependencies returns the keys of the dependencies that the task has not seen confirmed.
func (t *Task) OpenDependencies() []string {
	return slices.DeleteFunc(t.Intent.Dependencies(), func(key string) bool { return t.Dependencies[key].Confirmed })
}

// AwaitsDependencies reports whether the task cannot start yet, for lack of a dependency or of its values.
func (t *Task) AwaitsDependencies() bool { return t.Intent.Unfilled() || len(t.OpenDependencies()) > 0 }

// DependentsOf is the list of the tasks that wait for one of this task's dependencies.
func (t *Task) DependentsOf(key string) List { return DependentsOf(t.Owner().RecordKey(key)) }

// OrderedDependentsOf is the list of the ordered tasks for this one's target that depend on one of its dependencies.
func (t *Task) OrderedDependentsOf(key string) List {
	return OrderedDependentsOf(t.Target, t.Owner().RecordKey(key))
}

// SpentEntries returns the task's entries among dependents that it needs no more.
func (t *Task) SpentEntries() []Waiter {
	var spent []Waiter
	for _, key := range slices.Sorted(maps.Keys(t.Dependencies)) {
		if d := t.Dependencies[key]; d.Awaited && (d.Confirmed || t.Status.Final()) {
			spent = append(spent, t.EntryIn(t.DependentsOf(key)))
		}
	}
	return spent
}

// OpenDependencyFor returns the key of the open dependency that a list of dependents belongs to, or "".
func (t *Task) OpenDependencyFor(list List) string {
	for _, key := range t.OpenDependencies() {
		if t.DependentsOf(key) == list {
			return key
		}
	}
	return ""
}

// KnowsOrderOf reports whether the task can tell from the record under a dependency's key, which is nil if
// there is none, whether that dependency was stored before it.
func (t *Task) KnowsOrderOf(key string, found *Task) bool {
	return t.Dependencies[key].Task != "" || found != nil && found.IntentSeq < t.IntentSeq
}

func (t *Task) setDependency(key string, d Dependency) {
	if t.Dependencies[key] != d {
		t.Dependencies = with(t.Dependencies, key, d)
		t.changed = true
	}
}

// with returns a copy of a map with one more entry, since copies of a task share their maps.
func with[V any](m map[string]V, key string, value V) map[string]V {
	extended := map[string]V{}
	maps.Copy(extended, m)
	extended[key] = value
	return extended
}

// AwaitDependency records that the task waits for a key, and the id of its task if it has one.
func (t *Task) AwaitDependency(key, id string) {
	t.setDependency(key, Dependency{Task: id, Awaited: true})
}

// CopyValue keeps the JSON for one place of "from". It fails if that would make the intent too large.
func (t *Task) CopyValue(place string, value []byte) error {
	values := with(t.Values, place, value)
	if err := t.Intent.CheckSize(values); err != nil {
		return err
	}
	t.Values = values
	t.changed = true
	return nil
}

// ValueBytes is the size of the values that have been copied.
func (t *Task) ValueBytes() int {
	size := 0
	for _, value := range t.Values {
		size += len(value)
	}
	return size
}

// ConfirmDependency records that a dependency is confirmed, once its values have been copied.
func (t *Task) ConfirmDependency(key string, confirmed *Task, now time.Time) {
	t.setDependency(key, Dependency{Task: confirmed.ID, Confirmed: true, Awaited: t.Dependencies[key].Awaited})
	if confirmed.UpdatedAt.After(t.IntentStoredAt()) {
		t.ReleasedAt = clock.Later(t.ReleasedAt, confirmed.UpdatedAt)
	}
	t.Note(wire.Evidence{At: now, Step: "dependency", Outcome: "confirmed", Detail: "task " + confirmed.ID})
}

// SuspectMissing starts the time for which a missing dependency may be due to a stale read.
func (t *Task) SuspectMissing(now time.Time) {
	if t.MissingSince.IsZero() {
		t.MissingSince = now
		t.changed = true
	}
}

// FillIntent puts the copied values into the intent. The error says why they make it invalid.
func (t *Task) FillIntent() error {
	filled, err := t.Intent.Fill(t.Values)
	if err != nil {
		return err
	}
	t.Intent = filled
	return nil
}

// WaitingForKey is the key of a dependency that an active task waits for, or "".
func (t *Task) WaitingForKey() string {
	if !t.Status.Active() {
		return ""
	}
	if key := t.OpenDependencyFor(t.WaitList); key != "" {
		return key
	}
	// The task has been woken, and has not looked at its dependencies yet.
	for _, key := range t.OpenDependencies() {
		if d := t.Dependencies[key]; d.Awaited && d.Task == t.WaitingFor {
			return key
		}
	}
	return ""
}
