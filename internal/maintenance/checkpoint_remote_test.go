package maintenance

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/internal/kv"
)

// startServer runs a server that lets JetStream's requests cross its leaf node connections.
func (f *testStore) startServer(opts *server.Options) *server.Server {
	opts.Host = "127.0.0.1"
	opts.Port = server.RANDOM_PORT
	opts.NoSigs = true
	opts.JsAccDefaultDomain = map[string]string{server.DEFAULT_GLOBAL_ACCOUNT: ""}
	s, err := server.NewServer(opts)
	f.Must(err)
	s.Start()
	f.Cleanup(s.Shutdown)
	f.Until("the server", func() bool { return s.ReadyForConnections(time.Second) })
	return s
}

// The worker is connected to a leaf node, which stays up while the server with the store restarts.
func TestCheckpointHidesNoLossOnAnotherServer(t *testing.T) {
	f := newTestStore(t)
	hubOptions := &server.Options{JetStream: true, StoreDir: t.TempDir(), LeafNode: server.LeafNodeOpts{Host: "127.0.0.1", Port: server.RANDOM_PORT}}
	hub := f.startServer(hubOptions)
	remote := &server.RemoteLeafOpts{URLs: server.RoutesFromStr(fmt.Sprintf("nats://127.0.0.1:%d", hubOptions.LeafNode.Port))}
	leaf := f.startServer(&server.Options{LeafNode: server.LeafNodeOpts{Remotes: []*server.RemoteLeafOpts{remote}, ReconnectInterval: 10 * time.Millisecond}})
	conn, err := nats.Connect(leaf.ClientURL())
	f.Must(err)
	t.Cleanup(conn.Close)
	startWorker := func() error {
		f.Until("JetStream", func() bool {
			_, err := conn.Request("$JS.API.INFO", nil, time.Second)
			return err == nil
		})
		f.Store, err = kv.SetUp(t.Context(), conn, kv.Settings{Replicas: 1, Retention: time.Hour})
		f.Must(err)
		return f.lossCheck().checkRecords(t.Context())
	}

	f.workBetweenFiles(startWorker)
	f.stopWorker()
	block := filepath.Join(hub.StoreDir(), "$G", "streams", kv.TaskStream, "msgs", "3.blk")
	hub.Shutdown()
	hub.WaitForShutdown()
	f.decay(block)
	f.startServer(hubOptions.Clone())

	if err := startWorker(); !errors.Is(err, kv.ErrLost) {
		t.Errorf("got %v", err)
	}
}
