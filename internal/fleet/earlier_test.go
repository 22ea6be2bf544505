package fleet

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
		f.Must(err)
	}
	for name, c := range map[string]struct {
		start func(*testStore)
		want  error
	}{
		"a paused worker": {func(f *testStore) { listen(f, "writeproof.workers.catalog") }, ErrEarlierRelease},
		"a listener and a worker of this release": {func(f *testStore) {
			f.join(time.Hour)
			listen(f, ">")
		}, nil},
		"a listener and a worker that is registered": {func(f *testStore) {
			listen(f, "writeproof.>")
			f.Put(workersStream, "old.info", nil, `{"id": "old"}`)
			_, err := answerPings(f.Conn, "writeproof.workers.ping.old")
			f.Must(err)
		}, ErrEarlierRelease},
		"a listener and a worker that announces itself": {func(f *testStore) {
			listen(f, "writeproof.>")
			f.Background(func(ctx context.Context) {
				for clock.Sleep(ctx, 20*time.Millisecond) == nil {
					_ = f.Conn.Publish("writeproof.workers.catalog", []byte(`{"worker": "old"}`))
				}
			})
		}, ErrEarlierRelease},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTestStore(t)
			c.start(f)
			if err := CheckRelease(t.Context(), f.Store); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
		})
	}
}
