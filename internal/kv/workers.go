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

// storedWorker is the value of an <id>.info key.
type storedWorker struct {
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

// saveWorker writes the operations first, so that whoever finds the info also finds them.
func (s *Store) saveWorker(ctx context.Context, w WorkerInfo) error {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	if err := errors.Join(json.NewEncoder(zipper).Encode(w.Operations), zipper.Close()); err != nil {
		return err
	}
	stored := storedWorker{WorkerInfo: w, Format: task.Format}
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

// listWorkers returns every registered worker, without its operations.
func listWorkers(ctx context.Context, bucket *Stream) (workers []storedWorker, err error) {
	for from := uint64(0); ; {
		m, err := bucket.next(ctx, joinKey("*", infoKey), from)
		if m == nil {
			return workers, bucket.failed("read", err)
		}
		var w storedWorker
		id := strings.TrimSuffix(bucket.key(m.Subject), "."+infoKey)
		if json.Unmarshal(m.Data, &w) != nil || w.ID != id {
			w = storedWorker{WorkerInfo: WorkerInfo{ID: id, Unreadable: true}}
		}
		if wire.ValidName(id) {
			workers = append(workers, w)
		}
		from = m.Sequence + 1
	}
}

// loadOperations fails gzip's checksum if the worker is replacing its parts just now.
func (s *Store) loadOperations(ctx context.Context, w storedWorker) (operations []wire.Operation, err error) {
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

func (s *Store) removeWorker(ctx context.Context, id string) error {
	return s.workers.failed("remove from", s.workers.Purge(ctx, jetstream.WithPurgeSubject(s.workers.subject(id+".*"))))
}
