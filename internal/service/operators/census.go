package operators

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
)

// maxCounted is how many values of the task bucket a census covers.
const maxCounted = 50_000

// Census has each task once, as its record has it. So its counts are those of the Tasks view.
type Census struct {
	// Tasks is by id.
	Tasks map[string]CountedTask
	// Since is set if the store holds too many tasks. The census then has those that have changed since
	// that time, and those that wait for a person.
	Since time.Time
	// QueuesCutShort is true if there are too many even of those.
	QueuesCutShort bool
}

// CountedTask is what a census knows of a task.
type CountedTask struct {
	ID, Target string
	Status     wire.Status
	// ChangedAt is zero for a task from before Census.Since.
	ChangedAt time.Time
}

// recordCache keeps what each value of the task bucket said when it was read, so that the next census
// reads only the new ones. A value that is no task, such as a lock, has a zero entry.
type recordCache struct {
	mu      sync.Mutex
	byStamp map[kv.Stamp]CountedTask
}

// Census lists the tasks for counting.
func (s *Service) Census(ctx context.Context) (Census, error) { return s.census(ctx, maxCounted) }

func (s *Service) census(ctx context.Context, limit uint64) (Census, error) {
	s.counted.mu.Lock()
	defer s.counted.mu.Unlock()
	began := time.Now()
	stamps, cutShort, err := s.store.RecordStamps(ctx, limit)
	if err != nil {
		return Census{}, err
	}
	if err := s.counted.update(ctx, s.store, stamps); err != nil {
		return Census{}, err
	}

	census := Census{Tasks: map[string]CountedTask{}}
	for counted := range maps.Values(s.counted.byStamp) {
		// A task that changed while it was being read is there twice.
		if counted.Target != "" && !counted.ChangedAt.Before(census.Tasks[counted.ID].ChangedAt) {
			census.Tasks[counted.ID] = counted
		}
	}
	if !cutShort {
		return census, nil
	}
	census.Since = began
	if len(stamps) > 0 {
		census.Since = stamps[0].StoredAt
	}
	err = s.addWaiting(ctx, &census)
	return census, err
}

// update forgets the values that have been replaced or removed, and reads those that are new. What it
// has read stays even if it fails, so a first census that runs out of time brings the next one further.
func (c *recordCache) update(ctx context.Context, store *kv.Store, stamps []kv.Stamp) error {
	extent, err := store.Extent(ctx, kv.FromRecords)
	if err != nil {
		return err
	}
	kept := make(map[kv.Stamp]CountedTask, len(stamps))
	for _, stamp := range stamps {
		if counted, known := c.byStamp[stamp]; known {
			kept[stamp] = counted
		}
	}
	c.byStamp = kept
	if len(stamps) == 0 {
		return nil
	}

	from := stamps[len(stamps)-1].Seq + 1
	firstNew := slices.IndexFunc(stamps, func(stamp kv.Stamp) bool {
		_, known := kept[stamp]
		return !known
	})
	if firstNew >= 0 {
		from = stamps[firstNew].Seq
	}
	if from >= extent.End {
		return nil
	}
	for row, err := range store.List(ctx, kv.Listing{Source: kv.FromRecords, From: from}) {
		if err != nil || row.Seq >= extent.End {
			return err
		}
		v := row.Verdict
		kept[row.Stamp()] = CountedTask{ID: v.Task, Target: v.Target, Status: v.Status, ChangedAt: v.At}
	}
	return nil
}

// addWaiting adds the tasks in the two queues for people that the census lacks.
func (s *Service) addWaiting(ctx context.Context, census *Census) error {
	add := func(entry kv.QueueHeader) {
		if _, counted := census.Tasks[entry.Task]; counted || entry.Reason == wire.InvalidIntent {
			return
		}
		status := entry.Status
		if status == "" {
			status = wire.DeadLetter
		}
		census.Tasks[entry.Task] = CountedTask{ID: entry.Task, Target: entry.Target, Status: status}
	}
	for _, queue := range []kv.Source{kv.FromReviews, kv.FromDeadLetters} {
		cutShort, err := s.visitQueue(ctx, queue, "", "", add)
		if err != nil {
			return err
		}
		census.QueuesCutShort = census.QueuesCutShort || cutShort
	}
	return nil
}
