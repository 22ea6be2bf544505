// Package brokertest gives a test an embedded NATS server of its own, which it can restart, crash and damage.
package brokertest

import (
	"bytes"
	"context"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/internal/broker"
)

// Server runs until its test ends. Its methods fail the test on an error.
type Server struct {
	*testing.T
	Client *nats.Conn

	js       jetstream.JetStream
	embedded *broker.Embedded
}

// Start starts a server, and lets the test run beside others.
func Start(t *testing.T) *Server {
	t.Parallel()
	s := &Server{T: t}
	var err error
	s.embedded, err = broker.Embed(t.Context(), broker.EmbedOptions{Data: t.TempDir(), Port: broker.RandomPort})
	s.Must(err)
	t.Cleanup(func() { s.embedded.Close() })
	s.Client, err = broker.Connect(t.Context(), broker.ConnectOptions{URL: s.embedded.URL()})
	s.Must(err)
	t.Cleanup(s.Client.Close)
	s.js, err = jetstream.New(s.Client)
	s.Must(err)
	return s
}

// Must ends the test if there is an error.
func (s *Server) Must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// Until waits for a condition.
func (s *Server) Until(what string, done func() bool) {
	s.Helper()
	deadline := time.Now().Add(time.Minute)
	for !done() {
		if time.Now().After(deadline) {
			s.Fatalf("waited a minute for %s", what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Background runs a function whose context ends with the test.
func (s *Server) Background(run func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { run(s.Context()) })
	s.Cleanup(running.Wait)
}

// Restart stops the server, calls meanwhile, and starts it on the same port and folder.
func (s *Server) Restart(meanwhile func()) {
	address, err := url.Parse(s.embedded.URL())
	s.Must(err)
	port, err := strconv.Atoi(address.Port())
	s.Must(err)
	s.embedded.Close()
	meanwhile()
	embedded, err := broker.Embed(s.Context(), broker.EmbedOptions{Data: s.embedded.Data(), Port: port})
	s.Must(err)
	s.embedded = embedded
	s.Until("JetStream", func() bool {
		_, err := s.js.AccountInfo(s.Context())
		return err == nil
	})
}

// Crash restarts the server without the indexes that it writes when it stops, as after kill -9.
func (s *Server) Crash() {
	s.Restart(func() {
		s.Must(filepath.WalkDir(s.embedded.Data(), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == "index.db" {
				err = os.Remove(path)
			}
			return err
		}))
	})
}

// Digest sums up the files of a stream.
func (s *Server) Digest(ctx context.Context, stream string) (string, error) {
	return s.embedded.Digest(ctx, stream)
}

// Block is the path of one of a stream's files of messages. They are numbered from 1.
func (s *Server) Block(stream string, number int) string {
	return filepath.Join(s.embedded.Data(), "jetstream", "$G", "streams", stream, "msgs", strconv.Itoa(number)+".blk")
}

// FlipBit restarts the server with a bad checksum on the message of a stream that has a text.
func (s *Server) FlipBit(stream, text string) {
	s.Restart(func() {
		block := s.Block(stream, 1)
		data, err := os.ReadFile(block)
		s.Must(err)
		data[bytes.Index(data, []byte(text))] ^= 1
		s.Must(os.WriteFile(block, data, 0o600))
	})
}

// Stream returns a handle on a stream, whose CachedInfo is current.
func (s *Server) Stream(name string) jetstream.Stream {
	s.Helper()
	stream, err := s.js.Stream(s.Context(), name)
	s.Must(err)
	return stream
}

// Count is how many messages a stream holds.
func (s *Server) Count(stream string) int { return int(s.Stream(stream).CachedInfo().State.Msgs) }

// Put stores any value in a stream, under what follows the fixed start of its subjects.
func (s *Server) Put(stream, key string, header nats.Header, value string) {
	s.Helper()
	prefix := strings.TrimRight(s.Stream(stream).CachedInfo().Config.Subjects[0], ".*>")
	_, err := s.js.PublishMsg(s.Context(), &nats.Msg{Subject: prefix + "." + key, Header: header, Data: []byte(value)})
	s.Must(err)
}
