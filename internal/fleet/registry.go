// Package fleet knows which workers run, and carries the calls between them. It also settles what they must
// agree on: the retention, and that no worker of an earlier release is among them.
package fleet

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/loop"
)

const (
	// checkEvery is how often a worker checks on the others, and so how late it learns of a change.
	checkEvery = time.Second
	// forgetAfter is how long a silent worker still counts as running. It outlasts a restart.
	forgetAfter = 10 * time.Second
)

// Registry is one worker's copy of the stored list of workers. A worker writes its entry at its start and
// on a reload, and shows that it is alive by answering pings, so an idle system writes nothing.
type Registry struct {
	store         *kv.Store
	log           zerolog.Logger
	id            string
	stopAnswering func()

	// syncing is held while the stored list is read or written, and guards seen.
	syncing sync.Mutex
	// seen is the stored list's version when it was last read whole. It is zero if it must be read again.
	seen kv.WorkersVersion

	mu    sync.Mutex
	own   kv.WorkerInfo
	peers map[string]peer

	// compared holds the peers whose retention has been compared with this worker's. Only the watch uses it.
	compared map[string]bool
}

// peer is another worker.
type peer struct {
	kv.WorkerInfo
	// answered is false for an entry that may have been left by a crash.
	answered bool
	// heard is the time of the last answer, or else when the entry was found.
	heard time.Time
}

// Join enters a new worker in the registry. Unless it fails, the caller must call Leave in the end.
func Join(ctx context.Context, store *kv.Store, info kv.WorkerInfo, log zerolog.Logger) (*Registry, error) {
	r := &Registry{store: store, log: log, id: uuid.NewString(), peers: map[string]peer{}}
	var err error
	r.stopAnswering, err = answerPings(store.Conn, store.Namespace().PingSubject(r.id))
	if err != nil {
		return nil, err
	}
	if err := r.Update(ctx, info); err != nil {
		r.Leave()
		return nil, err
	}
	return r, nil
}

// Update changes this worker's entry. If the write fails, a later pass makes it.
func (r *Registry) Update(ctx context.Context, info kv.WorkerInfo) error {
	info.ID = r.id
	r.syncing.Lock()
	r.seen = kv.WorkersVersion{}
	r.mu.Lock()
	r.own = info
	r.mu.Unlock()
	r.syncing.Unlock()
	return r.checkPeers(ctx)
}

// Leave removes this worker's entry. The others count it as running for forgetAfter more.
func (r *Registry) Leave() {
	r.stopAnswering()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = r.store.RemoveWorker(ctx, r.id) // or else the next worker removes it
}

// Loops keep Workers up to date and the retention agreed. They call fail if this worker must stop.
func (r *Registry) Loops(fail func(error)) []loop.Loop {
	watch := func(ctx context.Context) error { return r.watch(ctx, fail) }
	return []loop.Loop{
		{Pass: r.checkPeers, Pause: loop.Every(checkEvery), Failure: "cannot read the registry of workers"},
		{Pass: watch, Pause: loop.Every(checkEvery)},
	}
}

// Workers lists the running workers, this one first. Their operations must not be changed.
func (r *Registry) Workers() []kv.WorkerInfo {
	own, peers := r.snapshot()
	workers := []kv.WorkerInfo{own}
	for _, p := range peers {
		if p.answered {
			workers = append(workers, p.WorkerInfo)
		}
	}
	return workers
}

// RunsElsewhere reports whether another running worker has an operation, or may turn out to have it.
// It reads the stored list, so it knows a worker that has only just started.
func (r *Registry) RunsElsewhere(ctx context.Context, target, operation string) (bool, error) {
	if err := r.sync(ctx); err != nil {
		return false, err
	}
	_, peers := r.snapshot()
	for _, p := range peers {
		has := p.Unreadable || slices.ContainsFunc(p.Operations, func(o wire.Operation) bool {
			return o.Target == target && o.Name == operation && o.Kind != wire.KindQuery
		})
		if has && (p.answered || r.ping(ctx, p.ID)) {
			return true, nil
		}
	}
	return false, nil
}

func (r *Registry) snapshot() (own kv.WorkerInfo, peers []peer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.own, slices.Collect(maps.Values(r.peers))
}

// changePeer changes what is known of a peer, which it adds if it is new.
func (r *Registry) changePeer(id string, change func(*peer)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p, known := r.peers[id]
	if !known {
		p.ID = id
		p.heard = time.Now()
	}
	change(&p)
	r.peers[id] = p
}

// since is the Since of a peer, or zero if it is not known.
func (r *Registry) since(id string) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.peers[id].Since
}

// checkPeers reads the stored list, pings each peer, and removes those that have been silent for too long.
func (r *Registry) checkPeers(ctx context.Context) error {
	began := time.Now()
	err := r.sync(ctx)
	cutOff := err != nil || time.Since(began) > forgetAfter/2
	_, peers := r.snapshot()
	var pings sync.WaitGroup
	for _, p := range peers {
		if cutOff { // the silence may be this worker's fault
			r.changePeer(p.ID, func(p *peer) { p.heard = time.Now() })
			continue
		}
		pings.Go(func() {
			answered := r.ping(ctx, p.ID)
			if !answered && began.Sub(p.heard) > forgetAfter {
				r.forget(ctx, p.ID)
			}
		})
	}
	pings.Wait()
	return err
}

// ping reports whether a peer answers, and notes it if so.
func (r *Registry) ping(ctx context.Context, id string) bool {
	if !runs(ctx, r.store, id) {
		return false
	}
	r.changePeer(id, func(p *peer) {
		p.answered = true
		p.heard = time.Now()
	})
	return true
}

func (r *Registry) forget(ctx context.Context, id string) {
	if err := r.store.RemoveWorker(ctx, id); err != nil {
		return // the next pass tries again
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.peers, id)
}

// sync copies the entries that have changed. It writes this worker's own entry if that is out of date
// or damaged, or has been removed while the worker was cut off.
func (r *Registry) sync(ctx context.Context) error {
	r.syncing.Lock()
	defer r.syncing.Unlock()
	version, err := r.store.WorkersVersion(ctx)
	if err != nil || version.Values > 0 && version == r.seen {
		return err
	}
	stored, err := r.store.RegisteredWorkers(ctx)
	if err != nil {
		return err
	}
	own, _ := r.snapshot()
	registered := false
	for _, w := range stored {
		if w.ID == own.ID {
			_, err := r.store.LoadOperations(ctx, w)
			registered = err == nil && w.Since.Equal(own.Since)
		} else if err := r.copyPeer(ctx, w); err != nil {
			r.log.Debug().Err(err).Msg("reading a worker's entry again later")
			version = kv.WorkersVersion{}
		}
	}
	if !registered {
		if err := r.store.SaveWorker(ctx, own); err != nil {
			return err
		}
	}
	r.seen = version
	return nil
}

// copyPeer reads a peer's operations, unless they are known. If that fails, the peer still counts for the
// retention, and is removed if it is silent.
func (r *Registry) copyPeer(ctx context.Context, w kv.StoredWorker) error {
	if !w.Unreadable && w.Since.Equal(r.since(w.ID)) {
		return nil
	}
	var err error
	w.Operations, err = r.store.LoadOperations(ctx, w)
	if err != nil {
		w.Unreadable = true
		w.Since = time.Time{}
	}
	r.changePeer(w.ID, func(p *peer) { p.WorkerInfo = w.WorkerInfo })
	return err
}
