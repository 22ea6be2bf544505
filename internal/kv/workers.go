package kv

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task"
)

// WorkerInfo is what a worker tells the others about itself. The workers' bucket holds it under the key
// <id>.info, and its operations, which may not fit one message, gzipped under <id>.0, <id>.1 and so on.
type WorkerInfo struct {
	ID        string        `json:"id"`
	Version   string        `json:"version"`
	Retention time.Duration `json:"retention"`
	// Since is when the worker last loaded its configuration.
	Since      time.Time        `json:"since"`
	Operations []wire.Operation `json:"-"`
	// Unreadable marks a worker whose entry cannot be read just now. It may have any operation and any retention.
	Unreadable bool `json:"-"`
}

// StoredWorker is the value of an <id>.info key.
type StoredWorker struct {
	WorkerInfo
	// Format is the one that the worker writes. It is zero for an earlier release.
	Format int `json:"format"`
	Parts  int `json:"parts"`
}

const (
	workersStream = "KV_writeproof_workers"
	workersPrefix = "$KV.writeproof_workers."

	infoKey = "info"
	// partBytes keeps a part of the operations well within a NATS message.
	partBytes = 256 << 10
)

// SaveWorker writes the operations first, so that whoever finds the info also finds them.
func (s *Store) SaveWorker(ctx context.Context, w WorkerInfo) error {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	if err := errors.Join(json.NewEncoder(zipper).Encode(w.Operations), zipper.Close()); err != nil {
		return err
	}
	stored := StoredWorker{WorkerInfo: w, Format: task.Format}
	for part := range slices.Chunk(zipped.Bytes(), partBytes) {
		if err := s.workers.put(ctx, joinKey(w.ID, strconv.Itoa(stored.Parts)), nil, part); err != nil {
			return err
		}
		stored.Parts++
	}
	data, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	return s.workers.put(ctx, joinKey(w.ID, infoKey), nil, data)
}

// WorkersVersion changes whenever a worker's entry is written or removed.
type WorkersVersion struct{ LastSeq, Values uint64 }

// WorkersVersion costs one request, however many workers there are.
func (s *Store) WorkersVersion(ctx context.Context) (WorkersVersion, error) {
	state, err := s.workers.State(ctx)
	return WorkersVersion{LastSeq: state.LastSeq, Values: state.Msgs}, err
}

// RegisteredWorkers returns every worker that has an entry, without its operations. It also works before the set-up.
func (s *Store) RegisteredWorkers(ctx context.Context) (workers []StoredWorker, err error) {
	bucket := &Stream{name: s.ns.Name(workersStream), prefix: s.ns.Name(workersPrefix), js: s.JS}
	bucket.Stream, err = bucket.fresh(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for from := uint64(0); ; {
		m, err := bucket.next(ctx, joinKey("*", infoKey), from)
		if m == nil {
			return workers, bucket.failed("read", err)
		}
		var w StoredWorker
		id := strings.TrimSuffix(bucket.key(m.Subject), "."+infoKey)
		decodeErr := json.Unmarshal(m.Data, &w)
		if decodeErr != nil || w.ID != id {
			w = StoredWorker{WorkerInfo: WorkerInfo{ID: id, Unreadable: true}}
		}
		if wire.ValidName(id) {
			workers = append(workers, w)
		}
		from = m.Sequence + 1
	}
}

// LoadOperations reads a worker's operations. It fails gzip's checksum if the worker is replacing its parts just now.
func (s *Store) LoadOperations(ctx context.Context, w StoredWorker) (operations []wire.Operation, err error) {
	var zipped, text bytes.Buffer
	for part := range w.Parts {
		m, err := s.workers.last(ctx, joinKey(w.ID, strconv.Itoa(part)))
		if m == nil {
			return nil, s.workers.failed("read", cmp.Or(err, task.ErrMissing))
		}
		zipped.Write(m.Data)
	}
	unzipper, err := gzip.NewReader(&zipped)
	if err == nil {
		_, err = text.ReadFrom(unzipper)
	}
	if err == nil {
		err = json.Unmarshal(text.Bytes(), &operations)
	}
	return operations, s.workers.failed("read a worker's operations from", err)
}

// RemoveWorker removes a worker's entry, if it has one.
func (s *Store) RemoveWorker(ctx context.Context, id string) error {
	return s.workers.failed("remove from", s.workers.Purge(ctx, jetstream.WithPurgeSubject(s.workers.subject(id+".*"))))
}
