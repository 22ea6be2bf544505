package kv

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/clock"
)

// Refusal is an error that trying again will not fix.
type Refusal string

func (r Refusal) Error() string { return string(r) }

const (
	codeNoPeers      jetstream.ErrorCode = 10005
	codeNotClustered jetstream.ErrorCode = 10074
)

// SetUp creates the streams or brings them in line with the settings. Any number of workers may call
// it at once. It waits for a cluster that has no leader. Before it changes anything, it fails with
// the error of the settings' MayChange, and with ErrLost if the task bucket is gone.
func SetUp(ctx context.Context, nc *nats.Conn, settings Settings) (*Store, error) {
	s := newStore(nc, settings)
	if settings.MayChange != nil {
		if err := s.retry(ctx, func() error { return settings.MayChange(ctx, s) }); err != nil {
			return nil, err
		}
	}
	if err := s.retry(ctx, func() error { return s.checkBucket(ctx) }); err != nil {
		return nil, err
	}
	for _, d := range s.definitions() {
		if err := s.setUpStream(ctx, d); err != nil {
			return nil, err
		}
		if err := unfinished(*d.field); err != nil {
			return nil, fmt.Errorf("stream %s: %w", d.config.Name, err)
		}
	}
	if err := s.retry(ctx, func() error { return s.PurgeReplaced(ctx) }); err != nil {
		return nil, err
	}
	return s, s.limit(ctx)
}

// SetUpAgain recreates a stream, other than the task bucket, that has been deleted while the worker runs.
func (s *Store) SetUpAgain(ctx context.Context) error {
	_, err := SetUp(ctx, s.Conn, s.settings)
	return err
}

func (s *Store) setUpStream(ctx context.Context, d definition) error {
	err := s.retry(ctx, func() error {
		handle, err := setUp(ctx, s.JS, d.config)
		s.attach(d, handle)
		return err
	})
	if err != nil {
		return fmt.Errorf("stream %s: %w", d.config.Name, err)
	}
	return nil
}

func (s *Store) limit(ctx context.Context) error {
	return s.retry(ctx, func() error {
		err := s.sizeStore(ctx, s.settings.Storage)
		if err == nil {
			_, err = s.Regulate(ctx)
		}
		return err
	})
}

// setUpTime is how long a step of the set-up may keep failing.
const setUpTime = 10 * time.Second

// retry repeats a step of the set-up. A worker that loses the race to create a stream can get one of
// several errors, and servers that have only just started take no replica yet. So any failure is tried
// again for setUpTime, and a missing leader for as long as the context lasts.
func (s *Store) retry(ctx context.Context, step func() error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 25 * time.Millisecond
	pauses.MaxInterval = time.Second
	for giveUpAt := time.Now().Add(setUpTime); ; {
		err := step()
		_, refused := errors.AsType[Refusal](err)
		switch {
		case err == nil || refused:
			return err
		case broker.Unavailable(err) && !broker.Denied(s.Conn):
			giveUpAt = time.Now().Add(setUpTime)
		case time.Now().After(giveUpAt) || broker.Denied(s.Conn):
			return errors.Join(err, s.Conn.LastError())
		}
		if ended := clock.Sleep(ctx, pauses.NextBackOff()); ended != nil {
			return err
		}
	}
}

func setUp(ctx context.Context, js jetstream.JetStream, want jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := js.Stream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = js.CreateStream(ctx, want)
		return stream, explainReplicas(err, want.Replicas)
	}
	if err != nil {
		return nil, err
	}
	have := stream.CachedInfo().Config
	switch {
	case have.Storage != want.Storage || have.Retention != want.Retention:
		return nil, Refusal(fmt.Sprintf("it exists with %s storage and %s retention, and must have %s and %s: remove it, or use another account",
			have.Storage, have.Retention, want.Storage, want.Retention))
	case have.Replicas > want.Replicas:
		return nil, Refusal(fmt.Sprintf("it has %d replicas and the configuration asks for %d. A worker never lowers them, since one forgotten line "+
			`would leave a single copy. Set "replicas: %[1]d", or move to fewer with "worker backup" and "worker restore"`, have.Replicas, want.Replicas))
	case have.Replicas < want.Replicas && js.Conn().ConnectedClusterName() == "":
		return nil, notClustered(want.Replicas)
	}
	next := have
	next.Subjects = want.Subjects
	next.Replicas = want.Replicas
	if want.MaxAge == 0 || have.MaxAge == 0 { // SetRetention changes the verdicts' age
		next.MaxAge = want.MaxAge
		next.Duplicates = want.Duplicates
	}
	next.Discard = want.Discard
	next.Compression = want.Compression
	next.AllowDirect = false
	next.AllowRollup = want.AllowRollup
	next.AllowAtomicPublish = want.AllowAtomicPublish
	if want.MaxMsgsPerSubject > 0 {
		next.MaxMsgsPerSubject = want.MaxMsgsPerSubject
	}
	if reflect.DeepEqual(next, have) {
		return stream, nil
	}
	stream, err = js.UpdateStream(ctx, next)
	return stream, explainReplicas(err, want.Replicas)
}

func notClustered(replicas int) error {
	return Refusal(fmt.Sprintf(`"replicas: %d" needs a cluster of as many NATS servers, and this one stands alone. Set "replicas: 1", or see deploy/cluster.conf`, replicas))
}

func explainReplicas(err error, replicas int) error {
	switch {
	case broker.HasCode(err, codeNotClustered):
		return notClustered(replicas)
	case broker.HasCode(err, codeNoPeers):
		return fmt.Errorf(`"replicas: %d" needs as many NATS servers that are up and have room: %w`, replicas, err)
	}
	return err
}

// Risks lists the settings of the server that a client can see and that put the promises at risk.
func (s *Store) Risks() (risks []string) {
	if s.Conn.ConnectedServerVersion() == "2.12.0" {
		risks = append(risks, "NATS 2.12.0 is not tested, and refuses batches of verdicts: upgrade it")
	}
	config := s.Tasks.CachedInfo().Config
	if config.Replicas == 1 && s.Conn.ConnectedClusterName() != "" {
		risks = append(risks, `NATS is a cluster, but keeps one copy of each task, so losing one server can make a write happen twice: set "replicas: 3"`)
	}
	for _, d := range s.definitions() {
		if (*d.field).CachedInfo().Config.PersistMode == jetstream.AsyncPersistMode {
			risks = append(risks, "stream "+d.config.Name+" acknowledges writes before it stores them: back up, and restore to a server that has no such stream")
		}
	}
	return risks
}
