package kv

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
)

// The task stream's metadata has restoringKey from the start of a restore or a repair to its end. No
// worker starts while it is there.
const (
	restoringKey = "writeproof.restoring"
	restoreMark  = "true"
	repairMark   = "repair"
)

const (
	errRestoring = Refusal(`a restore into it has begun and not ended: wait for it, or run "worker restore" again`)
	errRepairing = Refusal(`a repair of it has begun and not ended: wait for it, or run "worker repair" again`)
)

// unfinished returns errRestoring, errRepairing or nil.
func unfinished(stream jetstream.Stream) error {
	switch stream.CachedInfo().Config.Metadata[restoringKey] {
	case "":
		return nil
	case repairMark:
		return errRepairing
	}
	return errRestoring
}

// Restoration is a store that is being filled from a backup, or repaired. No worker starts on it.
type Restoration struct {
	*Store
	// firstSeq is where the sequences of a stream that is created start.
	firstSeq uint64
	importer jetstream.JetStream
	pending  []jetstream.PubAckFuture
}

func newRestoration(nc *nats.Conn, settings Settings, firstSeq uint64) (*Restoration, error) {
	if _, err := nc.Request(wire.StatusSubject("restore"), nil, 5*time.Second); !errors.Is(err, nats.ErrNoResponders) {
		return nil, errors.New("a worker is running on this NATS server: stop every worker first")
	}
	importer, err := jetstream.New(nc, jetstream.WithPublishAsyncTimeout(importTimeout))
	return &Restoration{Store: newStore(nc, settings), firstSeq: firstSeq, importer: importer}, err
}

// BeginRestore makes empty streams whose sequences start at firstSeq, all but that of the intents.
// It refuses a server that is in use, and starts afresh on one where a restore was cut short.
func BeginRestore(ctx context.Context, nc *nats.Conn, settings Settings, firstSeq uint64) (*Restoration, error) {
	r, err := newRestoration(nc, settings, firstSeq)
	if err != nil {
		return nil, err
	}
	resumed, err := r.clear(ctx)
	if err != nil {
		return nil, err
	}
	for _, d := range r.definitions() {
		if d.field == &r.Tasks {
			d.config.Metadata = map[string]string{restoringKey: restoreMark}
		}
		if d.field != &r.Intents {
			if err := r.create(ctx, d); err != nil {
				return nil, err
			}
		}
	}
	if resumed {
		return r, r.Tasks.Purge(ctx)
	}
	return r, nil
}

// BeginRepair opens a store that has lost records, and creates any stream that is missing. It refuses
// a server that is in use.
func BeginRepair(ctx context.Context, nc *nats.Conn, settings Settings) (*Restoration, error) {
	// As after a restore, no sequence of a new stream is one that the lost stream can have given out.
	r, err := newRestoration(nc, settings, uint64(time.Now().UnixMicro()))
	if err != nil {
		return nil, err
	}
	if _, err := r.JS.Stream(ctx, wire.VerdictStream); errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, errors.New("this NATS server holds no verdicts to rebuild tasks from. Check --nats or --data, or restore a backup")
	}
	for _, d := range r.definitions() {
		if d.field == &r.Tasks {
			d.config.Metadata = map[string]string{restoringKey: repairMark}
		}
		if err := r.create(ctx, d); err != nil {
			return nil, err
		}
		if err := unfinished(*d.field); errors.Is(err, errRestoring) {
			return nil, fmt.Errorf("stream %s: %w", d.config.Name, err)
		}
	}
	return r, r.mark(ctx, repairMark)
}

// clear deletes the streams that must be made anew. After a restore that was cut short, the task
// stream stays for its mark, and the intent stream for what agents may have put in it since.
func (r *Restoration) clear(ctx context.Context) (resumed bool, err error) {
	var doomed []string
	for _, d := range r.definitions() {
		stream, err := r.JS.Stream(ctx, d.config.Name)
		switch {
		case d.field == &r.Flow || errors.Is(err, jetstream.ErrStreamNotFound): // a target can be paused before a restore
		case err != nil:
			return false, err
		case errors.Is(unfinished(stream), errRestoring):
			resumed = true
		case resumed && d.field == &r.Intents:
		case !resumed && !d.auxiliary && stream.CachedInfo().State.Msgs > 0:
			return false, fmt.Errorf("this NATS server already holds tasks or intents (stream %s is not empty), and a restore never replaces or merges them: "+
				"restore to a new server, account or --data folder", d.config.Name)
		default:
			doomed = append(doomed, d.config.Name)
		}
	}
	for _, name := range doomed {
		if err := r.JS.DeleteStream(ctx, name); err != nil {
			return false, fmt.Errorf("stream %s: %w", name, err)
		}
	}
	return resumed, nil
}

func (r *Restoration) create(ctx context.Context, d definition) error {
	d.config.FirstSeq = r.firstSeq
	return r.setUpStream(ctx, d)
}

// OpenIntents makes the intent stream. Agents reach it at once, so every task must be stored first.
func (r *Restoration) OpenIntents(ctx context.Context) error {
	if err := r.Flush(ctx); err != nil {
		return err
	}
	all := r.definitions()
	return r.create(ctx, all[len(all)-1])
}

// Finish lets workers start.
func (r *Restoration) Finish(ctx context.Context) error {
	if err := r.Flush(ctx); err != nil {
		return err
	}
	if err := r.limit(ctx); err != nil {
		return err
	}
	return r.mark(ctx, "")
}

func (r *Restoration) mark(ctx context.Context, value string) error {
	config := r.Tasks.CachedInfo().Config
	setMetadata(&config, map[string]string{restoringKey: value})
	if value == "" {
		delete(config.Metadata, restoringKey)
	}
	_, err := r.JS.UpdateStream(ctx, config)
	return err
}
