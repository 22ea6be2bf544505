package task

import "time"

// DuplicateCheck is what came of a task's duplicate_window.
type DuplicateCheck struct {
	// Distinct is true once the task has passed the check.
	Distinct bool `json:"distinct,omitempty"`
	// DuplicateOf is the key of the task that kept it from passing.
	DuplicateOf string `json:"duplicate_of,omitempty"`
}

// MarkDistinct records that the task has passed its duplicate_window. That is not worth a save of its
// own, since the check gives the same answer again.
func (t *Task) MarkDistinct() { t.Distinct = true }

// MarkDuplicate records the key of the task that has the same content.
func (t *Task) MarkDuplicate(key string) { t.DuplicateOf = key }

// DuplicateList holds an owner's latest tasks that have one target and content, and have passed
// duplicate_window. It only names tasks: their records say whether they have written or still may.
type DuplicateList struct {
	Format int              `json:"format"`
	Tasks  []DuplicateEntry `json:"tasks"`
	// KVRevision is the store's sequence of this value, which the next save must name.
	KVRevision uint64 `json:"-"`
	// SavedAt is when the store got this value. It is known even if the value is damaged.
	SavedAt time.Time `json:"-"`
}

// DuplicateEntry is one task in a DuplicateList.
type DuplicateEntry struct {
	Task string `json:"task"`
	// Key is empty for an end user's task, so that an erasure has nothing to remove from a list.
	Key string `json:"key"`
	// StoredAt is when the task's intent was stored. Format 2 has the time of admission here.
	StoredAt time.Time `json:"admitted_at"`
	// ReleasedAt is when the task's wait for its dependencies ended, if it had one.
	ReleasedAt time.Time `json:"released_at,omitzero"`
}

// DuplicateEntry is how a DuplicateList names the task.
func (t *Task) DuplicateEntry() DuplicateEntry {
	entry := DuplicateEntry{Task: t.ID, StoredAt: t.IntentStoredAt(), ReleasedAt: t.ReleasedAt}
	if t.Intent.User == "" {
		entry.Key = t.Intent.Key
	}
	return entry
}

// DuplicateListName is where the tasks with this one's content are listed. It is part of the stored format.
func (t *Task) DuplicateListName() string {
	return t.Owner().Digest("twins", t.Target+"."+t.Intent.ContentDigest())
}

// Within reports whether two tasks were asked for less than a window apart. Each counts as asked for when
// its intent was stored, and again when its dependencies let it go. When a worker got to it plays no part.
func (e DuplicateEntry) Within(window time.Duration, other DuplicateEntry) bool {
	for _, own := range [...]time.Time{e.StoredAt, e.ReleasedAt} {
		for _, others := range [...]time.Time{other.StoredAt, other.ReleasedAt} {
			if !own.IsZero() && !others.IsZero() && own.Sub(others).Abs() < window {
				return true
			}
		}
	}
	return false
}
