package kv

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/internal/task"
)

// noticeHeader holds a notice. Headers can be read far faster than bodies, and a busy list has many notices.
const noticeHeader = "Writeproof-Notice"

// AddNotice stores a notice. It may be stored twice.
func (s *Store) AddNotice(ctx context.Context, n task.Notice) error {
	data, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return s.notices.put(ctx, n.List, nats.Header{noticeHeader: {string(data)}}, nil)
}

// EachNotice calls visit for each of a list's notices since a time, oldest first, until that returns false.
// A notice that cannot be read is given as one that names no task.
func (s *Store) EachNotice(ctx context.Context, list string, since time.Time, visit func(task.Notice) bool) error {
	for m, err := range s.notices.read(ctx, list, Range{Since: since, HeadersOnly: true}) {
		if err != nil {
			return err
		}
		var n task.Notice
		if err := json.Unmarshal([]byte(m.Header.Get(noticeHeader)), &n); err != nil {
			n = task.Notice{}
		}
		if !visit(n) {
			break
		}
	}
	return nil
}
