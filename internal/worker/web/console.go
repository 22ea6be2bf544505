package web

import (
	"context"
	"fmt"
	"net"
	"os/user"
	"sync"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/api/console"
	"github.com/writeproof/writeproof/internal/api/notify"
	"github.com/writeproof/writeproof/internal/api/report"
)

// mountConsole serves every path that nothing else does, and notifies people with links to it.
func (s *Server) mountConsole(context.Context) error {
	c, err := console.New(console.Options{Store: s.Worker.Store, Service: s.Worker.Operators, Config: s.Worker.Config, Log: s.Log, Owner: s.owner()})
	if err != nil {
		return err
	}
	s.mux.Handle("/", c)
	if err := s.serveLinks(c); err != nil {
		return err
	}
	link := s.newLink(c)
	if link.SignsIn {
		s.showLink(link.URL)
	}

	notifier := &notify.Notifier{Store: s.Worker.Store, Service: s.Worker.Operators, Config: s.Worker.Config, Address: s.URL(), Log: s.Log}
	running, stop := context.WithCancel(context.Background())
	var stopped sync.WaitGroup
	stopped.Go(func() { notifier.Run(running) })
	stopped.Go(func() { c.Run(running) })
	s.closers = append(s.closers, stopped.Wait, stop)
	return nil
}

// showLink writes JSON where no person is reading, as the log beside it does.
func (s *Server) showLink(link string) {
	if report.IsTerminal(s.Terminal) {
		fmt.Fprintf(s.Terminal, "\nSign in to the console: %s\nThe link works once. \"worker console\" prints a new one.\n\n", link)
		return
	}
	log := zerolog.New(s.Terminal)
	log.Info().Timestamp().Str("url", link).Msg("sign in to the console")
}

// owner names who started the worker, if only this machine can reach it and they can be shown a link.
func (s *Server) owner() string {
	if address, ok := s.Listener.Addr().(*net.TCPAddr); !ok || !address.IP.IsLoopback() || s.Terminal == nil {
		return ""
	}
	if me, err := user.Current(); err == nil && me.Username != "" {
		return me.Username
	}
	return "owner"
}
