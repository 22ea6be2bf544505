package kv

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// The bucket of batches has three kinds of key:
//
//	running.<target>.<reason>   the batch that is running on a group, so that there is only one
//	ended.<id>                  a batch that has ended
//	letters.<list>.<n>          a part of a batch's list of dead letters
const lettersPerPart = 1000

// Batch is one decision about a group of dead letters, and how far it has come.
type Batch struct {
	Format int         `json:"format"`
	ID     string      `json:"id"`
	Action task.Action `json:"action"`
	Target string      `json:"target"`
	Reason wire.Reason `json:"reason"`
	By     string      `json:"by"`
	Note   string      `json:"note,omitempty"`

	// List names the stored list of the batch's letters, and Total is its length.
	List  string `json:"list"`
	Total int    `json:"total"`
	// The first Claimed letters get a decision whatever happens, and the first Stored have one already.
	Claimed int `json:"claimed"`
	Stored  int `json:"stored"`
	// Worker is the one that made the latest claim.
	Worker    string `json:"worker"`
	StoppedBy string `json:"stopped_by,omitempty"`
	Ended     bool   `json:"ended,omitempty"`

	// KVRevision is the store's sequence of this value, which the next save must name.
	KVRevision uint64    `json:"-"`
	SavedAt    time.Time `json:"-"`
}

func (b Batch) runningKey() string { return joinKey("running", b.Target, string(b.Reason)) }

// batchOf reads a stored batch. One that is damaged counts as stopped, since nobody can say which letters it
// had left. They stay dead letters, and a person can start another batch on them.
func (s *Store) batchOf(m *Message) (Batch, error) {
	var b Batch
	err := json.Unmarshal(m.Data, &b)
	if b.Format > task.Format {
		return b, task.ErrNewerFormat
	}
	if err != nil || b.Format < 1 {
		b = Batch{ID: "damaged-" + strconv.FormatUint(m.Sequence, 10), StoppedBy: "writeproof", Note: "the batch's record is damaged", Ended: true}
		if key := strings.Split(s.batches.key(m.Subject), "."); len(key) == 3 {
			b.Target = key[1]
			b.Reason = wire.Reason(key[2])
		}
	}
	b.KVRevision = m.Sequence
	b.SavedAt = m.Time
	return b, nil
}

// SaveBatch stores a running batch by compare-and-set. For a new one, task.ErrConflict means that
// another batch is running on its group.
func (s *Store) SaveBatch(ctx context.Context, b *Batch) error {
	b.Format = task.Format
	data, err := json.Marshal(b)
	if err == nil {
		b.KVRevision, err = s.batches.compareAndSet(ctx, b.runningKey(), nil, data, b.KVRevision)
	}
	return err
}

// RetireBatch frees the group of a batch that was saved as ended. It is safe to call twice.
func (s *Store) RetireBatch(ctx context.Context, b Batch) error {
	b.Format = task.Format
	data, err := json.Marshal(b)
	if err == nil {
		_, err = s.batches.compareAndSet(ctx, joinKey("ended", b.ID), nil, data, 0)
	}
	if err != nil && !errors.Is(err, task.ErrConflict) {
		return err
	}
	return s.batches.failed("remove from", s.batches.remove(ctx, b.KVRevision))
}

// RunningBatches lists the batches that have not been retired.
func (s *Store) RunningBatches(ctx context.Context) (batches []Batch, err error) {
	for from := uint64(0); ; {
		m, err := s.batches.next(ctx, "running.*.*", from)
		if m == nil {
			return batches, s.batches.failed("read", err)
		}
		from = m.Sequence + 1
		b, err := s.batchOf(m)
		if err != nil {
			return nil, s.batches.failed("read", err)
		}
		// One that is saved meanwhile comes a second time.
		batches = append(slices.DeleteFunc(batches, func(old Batch) bool { return old.ID == b.ID }), b)
	}
}

// LoadBatch returns nil if there is no batch with that id.
func (s *Store) LoadBatch(ctx context.Context, id string) (*Batch, error) {
	if !wire.ValidName(id) {
		return nil, nil
	}
	// The running ones come first, because a batch leaves them only after it is stored as ended.
	running, err := s.RunningBatches(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(running, func(b Batch) bool { return b.ID == id }); i >= 0 {
		return &running[i], nil
	}
	m, err := s.batches.lastChecked(ctx, joinKey("ended", id))
	if m == nil {
		return nil, s.batches.failed("read", err)
	}
	b, err := s.batchOf(m)
	b.ID = id
	return &b, s.batches.failed("read", err)
}

// SaveLetters stores a batch's list.
func (s *Store) SaveLetters(ctx context.Context, list string, letters []Letter) error {
	for part := 0; part*lettersPerPart < len(letters); part++ {
		data, err := json.Marshal(letters[part*lettersPerPart : min((part+1)*lettersPerPart, len(letters))])
		if err == nil {
			err = s.batches.put(ctx, joinKey("letters", list, strconv.Itoa(part)), nil, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// LoadLetters returns a list's letters from one index to just before another. It fails with
// task.ErrMissing once the list has expired, or if it is damaged.
func (s *Store) LoadLetters(ctx context.Context, list string, from, to int) (letters []Letter, err error) {
	for from < to {
		m, err := s.batches.last(ctx, joinKey("letters", list, strconv.Itoa(from/lettersPerPart)))
		if err != nil {
			return nil, s.batches.failed("read", err)
		}
		var part []Letter
		start := from % lettersPerPart
		if m == nil {
			return nil, task.ErrMissing
		}
		if err := json.Unmarshal(m.Data, &part); err != nil || start >= len(part) {
			return nil, task.ErrMissing
		}
		part = part[start:min(len(part), start+to-from)]
		letters = append(letters, part...)
		from += len(part)
	}
	return letters, nil
}
