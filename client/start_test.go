package client_test

import (
	"errors"
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/internal/catalog"
	"github.com/writeproof/writeproof/internal/profile"
	"github.com/writeproof/writeproof/internal/sandbox"
	"github.com/writeproof/writeproof/internal/worker"
)

// laggingLink delays what it sends, so that another connection's request overtakes it.
type laggingLink struct{ net.Conn }

func (laggingLink) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return laggingLink{conn}, err
}

func (l laggingLink) Write(p []byte) (int, error) {
	time.Sleep(30 * time.Millisecond)
	return l.Conn.Write(p)
}

func TestWorkerAnswersFromTheMomentItHasStarted(t *testing.T) {
	t.Parallel()
	ctx, s := newSystem(t)
	cfg := sure(profile.Parse("test.yaml", []byte(sandbox.Profile{}.YAML("blog", s.api.URL))))
	s.workerNC = sure(nats.Connect(s.server.URL(), nats.SetCustomDialer(laggingLink{})))

	s.worker = sure(worker.Start(ctx, s.workerNC, cfg, zerolog.Nop()))
	if _, err := s.writer.Status(ctx, "a"); !errors.Is(err, client.ErrNoTask) {
		t.Errorf("status: %v", err)
	}

	defer sure(catalog.Start(s.workerNC, s.worker.Config)).Stop()
	if operations, err := s.writer.Operations(ctx); err != nil || len(operations) == 0 {
		t.Errorf("operations: got %d and %v", len(operations), err)
	}
}
