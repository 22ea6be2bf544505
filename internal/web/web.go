// Package web is what a worker serves on its --listen address.
package web

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/worker"
)

// Options says what to serve, and where.
type Options struct {
	Listener net.Listener
	Conn     *nats.Conn
	Worker   *worker.Worker
	Version  string
	Log      zerolog.Logger
	// Terminal gets what is for the person who started the worker, and not for a log.
	Terminal io.Writer
}

// Server serves one worker.
type Server struct {
	Options
	// Failed gets the error with which serving has ended.
	Failed chan error

	mux  *http.ServeMux
	http *http.Server
	// closers run when the server closes, the last first.
	closers []func()
}

// Start begins to serve. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Server, error) {
	s := &Server{Options: options, Failed: make(chan error, 1), mux: http.NewServeMux()}
	s.http = &http.Server{Handler: s.mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	for _, mount := range []func(context.Context) error{s.mountHealth, s.mountDoors, s.mountConsole} {
		if err := mount(ctx); err != nil {
			s.Close()
			return nil, err
		}
	}
	go func() { s.Failed <- s.http.Serve(s.Listener) }()
	return s, nil
}

// URL is the listener's own address.
func (s *Server) URL() string { return "http://" + s.Listener.Addr().String() }

// Close stops serving.
func (s *Server) Close() {
	s.http.Close()
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}
