package kv

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/client/wire"
)

const (
	// pingEvery is how often a worker checks on the others, and so how late it learns of a change.
	pingEvery = time.Second
	// forgetAfter is how long a silent worker still counts as running. It outlasts a restart.
	forgetAfter = 10 * time.Second
	// pingSubject is followed by the id of the worker that answers.
	pingSubject = "writeproof.workers.ping."
)

// registry is this worker's copy of the workers' bucket. A worker writes its entry at its start and
// on a reload, and shows that it is alive by answering pings, so an idle system writes nothing.
type registry struct {
	// syncing is held while the bucket is read or written, and guards seen.
	syncing sync.Mutex
	// seen is the bucket's last sequence and size when it was last read.
	seen [2]uint64

	mu            sync.Mutex
	own           WorkerInfo
	peers         map[string]peer
	subscriptions []*nats.Subscription
}

// peer is another worker.
type peer struct {
	WorkerInfo
	// answered is false for an entry that may have been left by a crash.
	answered bool
	// heard is the time of the last answer, or else when the entry was found.
	heard time.Time
}

// Register enters this worker in the registry, or updates its entry. If the write fails, RunRegistry
// makes it later. The caller must call Unregister in the end.
func (s *Store) Register(ctx context.Context, info WorkerInfo) error {
	r := &s.registry
	r.syncing.Lock()
	r.mu.Lock()
	first := r.peers == nil
	if info.ID = r.own.ID; first {
		info.ID, r.peers = uuid.NewString(), map[string]peer{}
	}
	r.own, r.seen = info, [2]uint64{}
	r.mu.Unlock()
	r.syncing.Unlock()
	if first {
		if err := s.subscribe(pingSubject+info.ID, func(m *nats.Msg) { respond(m, nil) }); err != nil {
			return err
		}
	}
	return s.checkWorkers(ctx)
}

// Unregister removes this worker's entry. The others count it as running for forgetAfter more.
func (s *Store) Unregister() {
	for _, sub := range s.registry.subscriptions {
		_ = sub.Unsubscribe() // it fails only if the connection is closed
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.removeWorker(ctx, s.registry.own.ID) // or else the next worker removes it
}

// RunRegistry keeps Workers up to date until the context ends.
func (s *Store) RunRegistry(ctx context.Context) {
	s.repeat(ctx, pingEvery, "cannot read the registry of workers", func() error { return s.checkWorkers(ctx) })
}

// Workers lists the running workers, this one first. The result must not be changed.
func (s *Store) Workers() []WorkerInfo {
	own, peers := s.registry.snapshot()
	workers := []WorkerInfo{own}
	for _, p := range peers {
		if p.answered {
			workers = append(workers, p.WorkerInfo)
		}
	}
	return workers
}

// RunsElsewhere reports whether another running worker has an operation, or may turn out to have it.
// It reads the bucket, so it knows a worker that has only just started.
func (s *Store) RunsElsewhere(ctx context.Context, target, operation string) (bool, error) {
	if err := s.syncWorkers(ctx); err != nil {
		return false, err
	}
	_, peers := s.registry.snapshot()
	for _, p := range peers {
		has := p.Unreadable || slices.ContainsFunc(p.Operations, func(o wire.Operation) bool {
			return o.Target == target && o.Name == operation && o.Kind != wire.KindQuery
		})
		if has && (p.answered || s.ping(ctx, p.ID)) {
			return true, nil
		}
	}
	return false, nil
}

func (r *registry) snapshot() (own WorkerInfo, peers []peer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.own, slices.Collect(maps.Values(r.peers))
}

// update changes what is known of a peer, which it adds if it is new.
func (r *registry) update(id string, change func(*peer)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p, known := r.peers[id]
	if !known {
		p.ID, p.heard = id, time.Now()
	}
	change(&p)
	r.peers[id] = p
}

// since is the Since of a peer, or zero if it is not known.
func (r *registry) since(id string) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.peers[id].Since
}

// checkWorkers reads the bucket, pings each peer, and removes those that have been silent for too long.
func (s *Store) checkWorkers(ctx context.Context) error {
	began := time.Now()
	err := s.syncWorkers(ctx)
	_, peers := s.registry.snapshot()
	var pings sync.WaitGroup
	for _, p := range peers {
		pings.Go(func() {
			switch {
			case err != nil || time.Since(began) > forgetAfter/2: // the silence may be this worker's fault
				s.registry.update(p.ID, func(p *peer) { p.heard = time.Now() })
			case s.ping(ctx, p.ID):
			case began.Sub(p.heard) > forgetAfter && s.removeWorker(ctx, p.ID) == nil:
				s.registry.mu.Lock()
				defer s.registry.mu.Unlock()
				delete(s.registry.peers, p.ID)
			}
		})
	}
	pings.Wait()
	return err
}

// ping reports whether a peer answers, and notes it if so.
func (s *Store) ping(ctx context.Context, id string) bool {
	answered := s.answers(ctx, id)
	if answered {
		s.registry.update(id, func(p *peer) { p.answered, p.heard = true, time.Now() })
	}
	return answered
}

func (s *Store) answers(ctx context.Context, id string) bool {
	ctx, cancel := context.WithTimeout(ctx, pingEvery)
	defer cancel()
	_, err := s.Conn.RequestWithContext(ctx, s.ns.Name(pingSubject+id), nil)
	return err == nil
}

// syncWorkers copies the entries that have changed. It writes this worker's own entry if that is out
// of date or damaged, or has been removed while the worker was cut off.
func (s *Store) syncWorkers(ctx context.Context) error {
	r := &s.registry
	r.syncing.Lock()
	defer r.syncing.Unlock()
	state, err := s.workers.State(ctx)
	now := [2]uint64{state.LastSeq, state.Msgs}
	if err != nil || state.Msgs > 0 && now == r.seen {
		return err
	}
	stored, err := listWorkers(ctx, s.workers)
	own, _ := r.snapshot()
	registered := false
	for _, w := range stored {
		if w.ID != own.ID && !w.Unreadable && w.Since.Equal(r.since(w.ID)) {
			continue
		}
		operations, loadErr := s.loadOperations(ctx, w)
		if w.ID == own.ID {
			registered = loadErr == nil && w.Since.Equal(own.Since)
			continue
		}
		w.Operations = operations
		if loadErr != nil {
			// The peer still counts for retention, and is removed if it is silent.
			s.log.Debug().Err(loadErr).Msg("reading a worker's entry again later")
			w.Unreadable, w.Since, now = true, time.Time{}, [2]uint64{}
		}
		r.update(w.ID, func(p *peer) { p.WorkerInfo = w.WorkerInfo })
	}
	if err == nil && !registered {
		err = s.saveWorker(ctx, own)
	}
	if err == nil {
		r.seen = now
	}
	return err
}

func (s *Store) subscribe(subject string, handle nats.MsgHandler) error {
	sub, err := s.Conn.Subscribe(s.ns.Name(subject), handle)
	if err == nil {
		s.registry.subscriptions = append(s.registry.subscriptions, sub)
	}
	return err
}

// respond answers a request, unless its reply subject would put the answer in a stream or a bucket.
// NATS permissions do not cover reply subjects.
func respond(m *nats.Msg, data []byte) {
	if !strings.HasPrefix(m.Reply, "$") && !strings.HasPrefix(m.Reply, "writeproof") {
		_ = m.Respond(data) // the caller asks again
	}
}
