package kv

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/internal/clock"
)

// The tests with the tag "release" in test/fleet run the released workers themselves.
func TestWorkerOfAnEarlierReleaseIsFoundAndAListenerIsNot(t *testing.T) {
	listen := func(f *testStore, subject string) {
		_, err := f.Conn.Subscribe(subject, func(*nats.Msg) {})
		f.must(err)
	}
	for name, c := range map[string]struct {
		start func(*testStore)
		want  error
	}{
		"a paused worker": {func(f *testStore) { listen(f, earlierSubject) }, ErrEarlierRelease},
		"a listener and a worker of this release": {func(f *testStore) {
			f.join(time.Hour)
			listen(f, ">")
		}, nil},
		"a listener and a worker that is registered": {func(f *testStore) {
			listen(f, "writeproof.>")
			f.must(f.workers.put(f.Context(), "old.info", nil, []byte(`{"id": "old"}`)))
			f.must(f.subscribe(pingSubject+"old", func(m *nats.Msg) { respond(m, nil) }))
		}, ErrEarlierRelease},
		"a listener and a worker that announces itself": {func(f *testStore) {
			listen(f, "writeproof.>")
			f.background(func(ctx context.Context) {
				for clock.Sleep(ctx, 20*time.Millisecond) == nil {
					_ = f.Conn.Publish(earlierSubject, []byte(`{"worker": "old"}`))
				}
			})
		}, ErrEarlierRelease},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTestStore(t)
			c.start(f)
			if err := f.CheckRelease(t.Context()); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
		})
	}
}
