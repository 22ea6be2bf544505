package kv

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/writeproof/writeproof/internal/task"
)

// A list is the messages under the keys <list>.<task>-<round>, in the order of their sequences. The key
// alone says who is in the list, so an entry whose value is damaged still counts.

// maxVisiting is how many entries of a list are dealt with at once.
const maxVisiting = 32

// waiterValue is the stored value of an entry.
type waiterValue struct {
	Task   string `json:"task"`
	Target string `json:"target"`
}

func waiterKey(w task.Waiter) string {
	return joinKey(w.List.String(), w.Task+"-"+strconv.Itoa(w.Round))
}

func (s *Store) waiterOf(m *Message) task.Waiter {
	list, rest, _ := strings.Cut(s.waiters.key(m.Subject), ".")
	entry := task.Waiter{List: task.ParseList(list), At: m.Time}
	if i := strings.LastIndexByte(rest, '-'); i >= 0 {
		entry.Task = rest[:i]
		entry.Round, _ = strconv.Atoi(rest[i+1:])
	}
	var value waiterValue
	if err := json.Unmarshal(m.Data, &value); err == nil {
		entry.Target = value.Target
	}
	return entry
}

// AddWaiter appends a task to a list. A task that is in the list already keeps its position.
func (s *Store) AddWaiter(ctx context.Context, w task.Waiter) error {
	data, err := json.Marshal(waiterValue{w.Task, w.Target})
	if err != nil {
		return err
	}
	_, err = s.waiters.compareAndSet(ctx, waiterKey(w), nil, data, 0)
	if errors.Is(err, task.ErrConflict) {
		return nil
	}
	return err
}

// RemoveWaiter takes a task out of a list, if it is there.
func (s *Store) RemoveWaiter(ctx context.Context, w task.Waiter) error {
	return s.waiters.removeKey(ctx, waiterKey(w))
}

// Waiters yields the entries of a list in the order in which they were added, and reads each only when it
// is asked for. It ends with the entry that was the last when it began.
func (s *Store) Waiters(ctx context.Context, list task.List) iter.Seq2[task.Waiter, error] {
	return func(yield func(task.Waiter, error) bool) {
		// Most lists are empty. The server answers "last" from its index of subjects, whereas "next" may
		// scan a block of messages.
		filter := joinKey(list.String(), "*")
		last, err := s.waiters.last(ctx, filter)
		for from := uint64(0); err == nil && last != nil && from <= last.Sequence; {
			var m *Message
			m, err = s.waiters.next(ctx, filter, from)
			if m == nil || !yield(s.waiterOf(m), nil) {
				break
			}
			from = m.Sequence + 1
		}
		if err != nil {
			yield(task.Waiter{}, s.waiters.failed("read", err))
		}
	}
}

// FirstWaiters returns the first entries of a list.
func (s *Store) FirstWaiters(ctx context.Context, list task.List, limit int) ([]task.Waiter, error) {
	var first []task.Waiter
	for entry, err := range s.Waiters(ctx, list) {
		if err != nil {
			return nil, err
		}
		first = append(first, entry)
		if len(first) == limit {
			break
		}
	}
	return first, nil
}

// EachWaiter calls visit for every entry of a list, for several at once.
func (s *Store) EachWaiter(ctx context.Context, list task.List, visit func(task.Waiter) error) error {
	if s.noListHasEntries(ctx) {
		return nil
	}
	var visits errgroup.Group
	visits.SetLimit(maxVisiting)
	for entry, err := range s.Waiters(ctx, list) {
		if err != nil {
			return errors.Join(visits.Wait(), err)
		}
		visits.Go(func() error { return visit(entry) })
	}
	return visits.Wait()
}

// NextWaiter returns the first entry of a list after a sequence, and its own sequence. If there is
// none, it returns nil and the sequence that it was given.
func (s *Store) NextWaiter(ctx context.Context, list task.List, after uint64) (*task.Waiter, uint64, error) {
	m, err := s.waiters.next(ctx, joinKey(list.String(), "*"), after+1)
	if m == nil {
		return nil, after, s.waiters.failed("read", err)
	}
	return new(s.waiterOf(m)), m.Sequence, nil
}

// Lists returns every list that has an entry, the one with the oldest first, and the number of all entries.
func (s *Store) Lists(ctx context.Context) (lists []task.List, entries int, err error) {
	state, err := s.waiters.State(ctx)
	if err != nil || state.Msgs == 0 {
		return nil, 0, err
	}
	seen := map[task.List]bool{}
	for m, err := range s.waiters.read(ctx, "", Range{HeadersOnly: true}) {
		if err != nil {
			return nil, 0, err
		}
		entries++
		if list := s.waiterOf(m).List; !seen[list] {
			seen[list] = true
			lists = append(lists, list)
		}
		if m.Sequence >= state.LastSeq {
			break // or a busy store could keep it going for ever
		}
	}
	return lists, entries, nil
}
