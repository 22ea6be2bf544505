// Package rig runs the real binary against a real NATS server, and watches it as its users can:
// through subjects, streams and commands.
//
//	func TestMain(m *testing.M) { rig.Main(m) }
//
//	r := rig.New(t)
//	r.Start(rig.Setup{Config: []string{yaml}, Env: []string{"TOKEN=secret"}})
//	verdict := r.Agent("writer", "blog").Submit(`{"key": "k", "operation": "create_post"}`)
//
// Whatever goes wrong fails the test, so methods are called from the test's own goroutine.
package rig

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Patience is the limit of every wait. It is long, because only a failing test waits it out.
const Patience = 45 * time.Second

// The bucket of tasks, and the stream behind it.
const (
	TaskBucket = "writeproof_tasks"
	TaskStream = "KV_" + TaskBucket
)

// Rig is one NATS system and a folder, both gone when the test ends.
type Rig struct {
	URL  string
	Dir  string
	Conn *nats.Conn
	JS   jetstream.JetStream

	t testing.TB
}

// New starts a NATS server of the test's own, on loopback.
func New(t testing.TB) *Rig {
	t.Helper()
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoLog: true, NoSigs: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	if !s.ReadyForConnections(Patience) {
		t.Fatal("the NATS server did not start")
	}
	return Attach(t, s.ClientURL())
}

// Attach uses a NATS server, or a comma-separated cluster, that the caller runs.
func Attach(t testing.TB, url string, options ...nats.Option) *Rig {
	t.Helper()
	defaults := []nats.Option{nats.Timeout(Patience), nats.MaxReconnects(-1), nats.ReconnectWait(50 * time.Millisecond)}
	conn, err := nats.Connect(url, append(defaults, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(Patience))
	if err != nil {
		t.Fatal(err)
	}
	return &Rig{URL: url, Dir: t.TempDir(), Conn: conn, JS: js, t: t}
}

// For is the same rig, failing a subtest in place of the test that made it.
func (r *Rig) For(t testing.TB) *Rig {
	shared := *r
	shared.t = t
	return &shared
}

// WriteFile puts a file in the rig's folder in one step, and returns its path.
func (r *Rig) WriteFile(name, content string) string {
	r.t.Helper()
	path := filepath.Join(r.Dir, name)
	r.check(os.MkdirAll(filepath.Dir(path), 0o700))
	r.check(os.WriteFile(path+".new", []byte(content), 0o600))
	r.check(os.Rename(path+".new", path))
	return path
}

// Until waits for a condition. What finishes the sentence "gave up waiting for".
func (r *Rig) Until(what string, holds func() bool) {
	r.t.Helper()
	if !poll(holds) {
		r.t.Fatalf("gave up waiting for %s", what)
	}
}

func poll(holds func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; !holds(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Stored lists what a stream holds under a subject filter, oldest first.
func (r *Rig) Stored(stream, filter string) []*jetstream.RawStreamMsg {
	r.t.Helper()
	return r.storedFrom(r.stream(stream), filter, 1)
}

func (r *Rig) storedFrom(stream jetstream.Stream, filter string, seq uint64) []*jetstream.RawStreamMsg {
	r.t.Helper()
	var stored []*jetstream.RawStreamMsg
	for {
		msg, err := stream.GetMsg(context.Background(), seq, jetstream.WithGetMsgSubject(filter))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return stored
		}
		r.check(err)
		stored, seq = append(stored, msg), msg.Sequence+1
	}
}

// Streams names every stream, those behind buckets included.
func (r *Rig) Streams() []string {
	r.t.Helper()
	var names []string
	lister := r.JS.StreamNames(context.Background())
	for name := range lister.Name() {
		names = append(names, name)
	}
	r.check(lister.Err())
	return names
}

// Reconfigure changes a stream as an operator would.
func (r *Rig) Reconfigure(stream string, change func(*jetstream.StreamConfig)) {
	r.t.Helper()
	config := r.stream(stream).CachedInfo().Config
	change(&config)
	_, err := r.JS.UpdateStream(context.Background(), config)
	r.check(err)
}

// stream does not use the test's context, so that a cleanup can still read what was stored.
func (r *Rig) stream(name string) jetstream.Stream {
	r.t.Helper()
	stream, err := r.JS.Stream(context.Background(), name)
	r.check(err)
	return stream
}

func (r *Rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}
