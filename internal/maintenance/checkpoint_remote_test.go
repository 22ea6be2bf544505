package maintenance

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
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
	// The tasks go in the third of five files, which NATS does not read at its start.
	fillFile := func(name string) {
		for i := range 20 {
			_, err := f.JS.Publish(t.Context(), kv.KeySubject("l."+name+strconv.Itoa(i)), make([]byte, 500_000))
			f.Must(err)
		}
	}

	f.Must(startWorker())
	fillFile("before")
	for i := range 12 {
		f.work(strconv.Itoa(i))
	}
	fillFile("after")
	f.Must(startWorker())
	f.stopWorker()
	block := filepath.Join(hub.StoreDir(), "$G", "streams", kv.TaskStream, "msgs", "3.blk")
	hub.Shutdown()
	hub.WaitForShutdown()
	data, err := os.ReadFile(block)
	f.Must(err)
	record := bytes.Index(data, []byte(recordKeyOf("5")))
	clear(data[record-200 : record+200])
	f.Must(os.WriteFile(block, data, 0o600))
	f.startServer(hubOptions.Clone())

	if err := startWorker(); !errors.Is(err, kv.ErrLost) {
		t.Errorf("got %v", err)
	}
}
