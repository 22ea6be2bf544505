package kv

import (
	"context"
	"encoding/json"

	"github.com/writeproof/writeproof/internal/task"
)

// duplicatesPrefix starts the keys in the task bucket that list tasks with the same content.
const duplicatesPrefix = "d."

// LoadDuplicates reads a list of tasks with the same content. One that is not stored is empty. One that is
// unreadable is empty too, and comes with an error that says so.
func (s *Store) LoadDuplicates(ctx context.Context, name string) (task.DuplicateList, error) {
	m, err := s.Tasks.last(ctx, duplicatesPrefix+name)
	if m == nil || isTombstone(m) {
		return task.DuplicateList{}, s.Tasks.failed("read", err)
	}
	var list task.DuplicateList
	err = task.Unmarshal(m.Data, m.Sequence, &list, &list.Format)
	if err != nil {
		list = task.DuplicateList{}
	}
	list.KVRevision = m.Sequence
	list.SavedAt = m.Time
	return list, err
}

// SaveDuplicates stores a list if it is still the one that was loaded.
func (s *Store) SaveDuplicates(ctx context.Context, name string, list task.DuplicateList) error {
	list.Format = task.Format
	data, err := json.Marshal(list)
	if err != nil {
		return err
	}
	return s.saveValue(ctx, duplicatesPrefix+name, nil, data, &list.KVRevision)
}
