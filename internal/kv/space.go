package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/config"
)

// Only the intent stream has limits, since a limit on any other stream could refuse to record a write
// that has been made. Workers keep adjusting those limits, so that the stream accepts no more intents
// than the store has room to finish. Lowering them drops nothing: a full stream refuses new messages.

const (
	// defaultSize holds a backlog of a million small intents beside a million finished tasks.
	defaultSize = 16 << 30
	// taskCost is what a task is taken to need beyond its intent: a record and its verdicts.
	taskCost = 4 << 10
	// Room is counted in steps of the size, so that the limits seldom change. The reserve is for
	// tasks in flight, for people's decisions, and for what arrives between two measurements.
	steps        = 32
	reserveSteps = 4
)

// The intent stream's metadata, which gives all workers the same figures.
const (
	askedKey   = "writeproof.asked"
	sizeKey    = "writeproof.max_size"
	backlogKey = "writeproof.max_backlog"
	roomKey    = "writeproof.room"
)

// The server's ways of saying that it cannot set that many bytes aside.
const (
	codeAccountFull    jetstream.ErrorCode = 10002
	codeNoResources    jetstream.ErrorCode = 10023
	codeNoStorage      jetstream.ErrorCode = 10047
	codeStreamTooLarge jetstream.ErrorCode = 10122
)

// Space is how full the store is, in bytes of one copy.
type Space struct {
	Size int64
	// Used counts every stream but that of the intents.
	Used int64
	// Room is what is left for new intents and their tasks. At zero, intents are refused.
	Room int64
}

// sizeStore records the size that the settings ask for, and has the intent stream reserve it to see that it fits.
//
// The default is halved until it does, because there is nothing to ask. NATS tells a client only its account's
// limit, and an account without one is told "unlimited" however small the server's disk or max_file_store is.
func (s *Store) sizeStore(ctx context.Context, storage config.Storage) error {
	stream, err := s.JS.Stream(ctx, s.ns.Name(wire.IntentStream))
	if err != nil {
		return err
	}
	cfg := stream.CachedInfo().Config
	asked := fmt.Sprint(storage.MaxSize, "/", storage.MaxBacklog)
	if cfg.Metadata[askedKey] == asked {
		return nil
	}
	for size := cmp.Or(storage.MaxSize, defaultSize); ; size /= 2 {
		cfg.MaxBytes = size - size/steps // the responses reserve their own step
		setMetadata(&cfg, map[string]string{askedKey: asked, sizeKey: fmt.Sprint(size), backlogKey: fmt.Sprint(storage.MaxBacklog), roomKey: ""})
		_, err := s.JS.UpdateStream(ctx, cfg)
		switch {
		case !broker.HasCode(err, codeNoStorage) && !broker.HasCode(err, codeAccountFull) && !broker.HasCode(err, codeNoResources) && !broker.HasCode(err, codeStreamTooLarge):
			return err
		case storage.MaxSize > 0 || size <= config.MinStorage:
			return Refusal(fmt.Sprintf("the NATS server has no room for a store of %d MiB (%v): lower storage.max_size, "+
				"or give the server more disk, a higher max_file_store or a higher limit for this account", size>>20, err))
		}
	}
}

// Regulate measures the store, and limits the intent stream to what there is room for.
func (s *Store) Regulate(ctx context.Context) (Space, error) {
	var space Space
	var cfg jetstream.StreamConfig
	// The intent stream comes last, so its configuration is fresh when it is changed.
	for _, d := range s.definitions() {
		stream, err := s.JS.Stream(ctx, d.config.Name)
		if d.auxiliary && errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		}
		if err != nil {
			return space, err
		}
		cfg = stream.CachedInfo().Config
		if d.field != &s.Intents {
			space.Used += int64(stream.CachedInfo().State.Bytes)
		}
	}
	space.Size, _ = strconv.ParseInt(cfg.Metadata[sizeKey], 10, 64)
	if space.Size < config.MinStorage {
		return space, fmt.Errorf("stream %s has lost the metadata %s: restart a worker", wire.IntentStream, sizeKey)
	}
	step := space.Size / steps
	space.Room = max(0, steps-reserveSteps-space.Used/step) * step
	s.valueRoom.refill(space)
	room := fmt.Sprint(space.Room)
	if cfg.Metadata[roomKey] == room {
		return space, nil
	}
	// Half of the room is for the intents' bytes, which are stored twice, and half for records and verdicts.
	// A limit of zero would mean no limit.
	cfg.MaxBytes = max(1, space.Room/4)
	cfg.MaxMsgs = max(1, space.Room/2/taskCost)
	if backlog, _ := strconv.ParseInt(cfg.Metadata[backlogKey], 10, 64); backlog > 0 {
		cfg.MaxMsgs = min(cfg.MaxMsgs, backlog)
	}
	if space.Room == 0 {
		cfg.MaxMsgs = -1 // so that agents are told "maximum bytes exceeded"
	}
	setMetadata(&cfg, map[string]string{roomKey: room})
	_, err := s.JS.UpdateStream(ctx, cfg)
	return space, err
}

func setMetadata(cfg *jetstream.StreamConfig, values map[string]string) {
	if cfg.Metadata == nil {
		cfg.Metadata = map[string]string{}
	}
	maps.Copy(cfg.Metadata, values)
}
