// Package web is what a worker serves on its --listen address.
package web

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/api/mcptools"
	"github.com/writeproof/writeproof/internal/worker"
)

// closeGrace is how long open requests get to send their latest verdict when the server closes.
const closeGrace = time.Second

// Options says what to serve, and where.
type Options struct {
	Listener net.Listener
	Conn     *nats.Conn
	Worker   *worker.Worker
	Log      zerolog.Logger
	// Terminal gets the console's sign-in link, which is for the person who started the worker.
	Terminal io.Writer
}

// Server serves one worker.
type Server struct {
	Options
	// Failed gets the error with which serving has ended.
	Failed chan error

	mux  *http.ServeMux
	http *http.Server
	// secure is true if the server began with TLS.
	secure bool
	// interrupt ends the context of every request.
	interrupt context.CancelCauseFunc
	// closers run when the server closes, the last first.
	closers []func()
}

// Start begins to serve. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Server, error) {
	s := &Server{Options: options, Failed: make(chan error, 1), mux: http.NewServeMux()}
	tlsConfig, err := tlsConfig(s.Worker, s.Log)
	if err != nil {
		return nil, err
	}
	serving, interrupt := context.WithCancelCause(context.Background())
	s.secure, s.interrupt = tlsConfig != nil, interrupt
	s.http = &http.Server{
		Handler: s.mux, TLSConfig: tlsConfig, BaseContext: func(net.Listener) context.Context { return serving },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: errorLog(s.Log),
	}
	for _, mount := range []func(context.Context) error{s.mountHealth, s.mountAPI, s.mountConsole} {
		if err := mount(ctx); err != nil {
			s.Close()
			return nil, err
		}
	}
	go func() { s.Failed <- serve(s.http, s.Listener) }()
	return s, nil
}

func errorLog(to zerolog.Logger) *log.Logger {
	return log.New(to.With().Stringer(zerolog.LevelFieldName, zerolog.WarnLevel).Logger(), "", 0)
}

func serve(server *http.Server, listener net.Listener) error {
	if server.TLSConfig != nil {
		return server.ServeTLS(listener, "", "")
	}
	return server.Serve(listener)
}

func closeServer(server *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		server.Close()
	}
}

// URL is the listener's own address.
func (s *Server) URL() string { return URLOf(s.Listener, s.secure) }

// URLOf is the address that a server on a listener has, with TLS or without.
func URLOf(listener net.Listener, secure bool) string {
	if secure {
		return "https://" + listener.Addr().String()
	}
	return "http://" + listener.Addr().String()
}

// Close stops serving.
func (s *Server) Close() {
	s.interrupt(mcptools.ErrShutdown) // without a cause, an open MCP call would be taken for one that its host has stopped
	closeServer(s.http)
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}
