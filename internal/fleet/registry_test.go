package fleet

import (
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
)

// join registers another worker on the same server. Its operations are on the target blog.
func (f *testStore) join(retention time.Duration, operations ...string) *Registry {
	s, err := kv.SetUp(f.Context(), f.Conn, kv.Settings{Replicas: 1, Retention: retention})
	f.Must(err)
	info := kv.WorkerInfo{Retention: retention, Since: time.Now().UTC()}
	for _, name := range operations {
		info.Operations = append(info.Operations, wire.Operation{Target: "blog", Name: name})
	}
	r, err := Join(f.Context(), s, info, zerolog.Nop())
	f.Must(err)
	return r
}

// silence makes a worker's peers look as if they had last been heard long ago, and has it check on them.
func (f *testStore) silence(s *Registry) {
	_, peers := s.snapshot()
	for _, p := range peers {
		s.changePeer(p.ID, func(p *peer) { p.heard = time.Now().Add(-time.Hour) })
	}
	f.Must(s.checkPeers(f.Context()))
}

func (f *testStore) expectRetention(s *Registry, want time.Duration) {
	f.Helper()
	f.Must(s.AgreeOnRetention(f.Context()))
	if got, err := f.Retention(f.Context()); err != nil || got != want {
		f.Errorf("the retention is %s (%v), want %s", got, err, want)
	}
}

func TestLongestRetentionHoldsUntilItsWorkerIsGone(t *testing.T) {
	f := newTestStore(t)
	short := f.join(time.Minute)
	f.expectRetention(short, time.Minute)
	long := f.join(24 * time.Hour)
	f.expectRetention(short, 24*time.Hour)
	f.expectRetention(f.join(time.Second), 24*time.Hour)

	long.Leave()
	f.expectRetention(short, 24*time.Hour) // it may be restarting
	f.Until("the worker to be forgotten", func() bool {
		f.silence(short)
		return len(short.Workers()) == 2
	})
	f.expectRetention(short, time.Minute)
}

func TestOperationRunsElsewhereOnlyWhileItsWorkerAnswers(t *testing.T) {
	f := newTestStore(t)
	runs := func(s *Registry, operation string) bool {
		elsewhere, err := s.RunsElsewhere(t.Context(), "blog", operation)
		f.Must(err)
		return elsewhere
	}
	first := f.join(time.Hour, "own")
	second := f.join(time.Hour, "new")
	f.Until("the new operation", func() bool { return runs(first, "new") })
	if runs(first, "own") || runs(first, "none") {
		t.Error("an operation that no other worker has runs elsewhere")
	}

	second.stopAnswering() // a crash, which leaves the entry
	if runs(f.join(time.Hour), "new") {
		t.Error("the entry of a crashed worker counts")
	}
}

func TestRemovedWorkerRegistersAgain(t *testing.T) {
	f := newTestStore(t)
	names := make([]string, 40_000) // random, so that they take several messages even when gzipped
	for i := range names {
		names[i] = rand.Text()
	}
	large := f.join(time.Hour, names...)
	f.Must(f.RemoveWorker(t.Context(), large.Workers()[0].ID))
	f.Must(large.checkPeers(t.Context()))
	other := f.join(time.Hour)
	f.Until("the other worker", func() bool { return other.checkPeers(t.Context()) == nil && len(other.Workers()) == 2 })
	if got := other.Workers()[1].Operations; !slices.EqualFunc(got, names, func(o wire.Operation, name string) bool { return o.Name == name }) {
		t.Errorf("got %d of %d operations", len(got), len(names))
	}
}

func TestUnreadableEntryMayHaveAnyOperationAndRetention(t *testing.T) {
	for _, key := range []string{"info", "0"} {
		t.Run(key, func(t *testing.T) {
			f := newTestStore(t)
			long := f.join(time.Hour, "new")
			f.Put(workersStream, long.id+"."+key, nil, "damaged")
			short := f.join(time.Minute)
			f.expectRetention(short, time.Hour)
			if elsewhere, err := short.RunsElsewhere(t.Context(), "blog", "new"); err != nil || !elsewhere {
				t.Errorf("the operation is taken for unknown (%v)", err)
			}
			f.Must(long.checkPeers(t.Context())) // it writes its entry again
			if elsewhere, err := short.RunsElsewhere(t.Context(), "blog", "none"); err != nil || elsewhere {
				t.Errorf("the entry is still unreadable (%v)", err)
			}
		})
	}
}
