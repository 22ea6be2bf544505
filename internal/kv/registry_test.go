package kv

import (
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
)

// join registers another worker on the same server. Its operations are on the target blog.
func (f *testStore) join(retention time.Duration, operations ...string) *Store {
	s, err := SetUp(f.Context(), f.Conn, Settings{Replicas: 1, Retention: retention})
	f.must(err)
	info := WorkerInfo{Retention: retention, Since: time.Now().UTC()}
	for _, name := range operations {
		info.Operations = append(info.Operations, wire.Operation{Target: "blog", Name: name})
	}
	f.must(s.Register(f.Context(), info))
	return s
}

// silence makes a store's peers look as if they had last been heard long ago, and has it check on them.
func (f *testStore) silence(s *Store) {
	_, peers := s.registry.snapshot()
	for _, p := range peers {
		s.registry.update(p.ID, func(p *peer) { p.heard = time.Now().Add(-time.Hour) })
	}
	f.must(s.checkWorkers(f.Context()))
}

func (f *testStore) expectRetention(s *Store, want time.Duration) {
	f.Helper()
	f.must(s.AgreeOnRetention(f.Context()))
	if got, err := s.Retention(f.Context()); err != nil || got != want {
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

	long.Unregister()
	f.expectRetention(short, 24*time.Hour) // it may be restarting
	f.until("the worker to be forgotten", func() bool { f.silence(short); return len(short.Workers()) == 2 })
	f.expectRetention(short, time.Minute)
}

func TestOperationRunsElsewhereOnlyWhileItsWorkerAnswers(t *testing.T) {
	f := newTestStore(t)
	runs := func(s *Store, operation string) bool {
		elsewhere, err := s.RunsElsewhere(t.Context(), "blog", operation)
		f.must(err)
		return elsewhere
	}
	first := f.join(time.Hour, "own")
	second := f.join(time.Hour, "new")
	f.until("the new operation", func() bool { return runs(first, "new") })
	if runs(first, "own") || runs(first, "none") {
		t.Error("an operation that no other worker has runs elsewhere")
	}

	for _, sub := range second.registry.subscriptions { // a crash, which leaves the entry
		f.must(sub.Unsubscribe())
	}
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
	f.must(f.removeWorker(t.Context(), large.Workers()[0].ID))
	f.must(large.checkWorkers(t.Context()))
	other := f.join(time.Hour)
	f.until("the other worker", func() bool { return other.checkWorkers(t.Context()) == nil && len(other.Workers()) == 2 })
	if got := other.Workers()[1].Operations; !slices.EqualFunc(got, names, func(o wire.Operation, name string) bool { return o.Name == name }) {
		t.Errorf("got %d of %d operations", len(got), len(names))
	}
}

func TestUnreadableEntryMayHaveAnyOperationAndRetention(t *testing.T) {
	for _, key := range []string{infoKey, "0"} {
		t.Run(key, func(t *testing.T) {
			f := newTestStore(t)
			long := f.join(time.Hour, "new")
			f.must(f.workers.put(t.Context(), joinKey(long.Workers()[0].ID, key), nil, []byte("damaged")))
			short := f.join(time.Minute)
			f.expectRetention(short, time.Hour)
			if elsewhere, err := short.RunsElsewhere(t.Context(), "blog", "new"); err != nil || !elsewhere {
				t.Errorf("the operation is taken for unknown (%v)", err)
			}
			f.must(long.checkWorkers(t.Context())) // it writes its entry again
			if elsewhere, err := short.RunsElsewhere(t.Context(), "blog", "none"); err != nil || elsewhere {
				t.Errorf("the entry is still unreadable (%v)", err)
			}
		})
	}
}
