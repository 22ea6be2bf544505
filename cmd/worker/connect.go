package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/worker/desktop"
)

// connection is an operator's way to a store.
type connection struct {
	*nats.Conn
	// desktop is set if the store is one of "worker wrap", which a command opens by itself.
	desktop *desktop.Desktop
}

func (c connection) Close() {
	if c.desktop != nil {
		c.desktop.Close()
		return
	}
	c.Conn.Close()
}

// connect reaches the server at --nats, or else the embedded one of a running worker.
func (g *globals) connect(cmd *cobra.Command, options broker.ConnectOptions) (*nats.Conn, error) {
	options, err := g.locate(cmd, options)
	if err != nil {
		return nil, err
	}
	return broker.Connect(cmd.Context(), options)
}

// locate fills in the data folder, unless the server is named by its URL.
func (g *globals) locate(cmd *cobra.Command, options broker.ConnectOptions) (_ broker.ConnectOptions, err error) {
	if g.data != "" && !cmd.Flags().Changed("nats") {
		options.URL = "" // a flag wins over NATS_URL
	}
	if options.URL == "" {
		options.Data, err = g.dataFolder()
	}
	return options, err
}

// dataFolder is empty if none was named and no worker has run here, which leaves a stock server on its usual port.
func (g *globals) dataFolder() (string, error) {
	switch {
	case g.data != "":
		return g.data, nil
	case len(g.configs) > 0:
		return broker.DataBeside(g.configs)
	}
	if _, err := os.Stat(broker.URLFile(broker.DefaultData)); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return broker.DefaultData, nil
}

// connectOperator is connect for the commands that also work on the store of "worker wrap".
func (g *globals) connectOperator(cmd *cobra.Command) (connection, error) {
	options, err := g.locate(cmd, g.connectOptions(cmd))
	switch {
	case err != nil:
		return connection{}, err
	case options.Data != "" && desktop.Owns(options.Data):
		return g.openDesktop(cmd, options.Data)
	case options.Data == "" && options.URL == "":
		options.URL = broker.DefaultURL
		return g.connectOrOpenDesktop(cmd, options)
	}
	nc, err := broker.Connect(cmd.Context(), options)
	return connection{Conn: nc}, err
}

// connectOrOpenDesktop opens the store of the user's wraps if there is one, and no server answers at options.URL.
func (g *globals) connectOrOpenDesktop(cmd *cobra.Command, options broker.ConnectOptions) (connection, error) {
	nc, err := broker.Connect(cmd.Context(), options)
	if err == nil {
		return connection{Conn: nc}, nil
	}
	folder, found := desktop.Find()
	switch {
	case !found:
		return connection{}, err
	case broker.NoServer(err):
		return g.openDesktop(cmd, folder)
	}
	return connection{}, fmt.Errorf("%w.\nFor the tasks of \"worker wrap\", give --data %s", err, folder)
}

func (g *globals) openDesktop(cmd *cobra.Command, folder string) (connection, error) {
	d, err := desktop.Open(desktop.Options{Data: folder, Version: version(), Log: zerolog.Nop()})
	if err != nil {
		return connection{}, err
	}
	nc, err := d.Conn(cmd.Context())
	if err == nil {
		err = d.StandIn(cmd.Context())
	}
	if err != nil {
		d.Close()
		return connection{}, err
	}
	return connection{Conn: nc, desktop: d}, nil
}

// onServer says which server an error is about.
func onServer(nc *nats.Conn, err error) error {
	return fmt.Errorf("on the NATS server at %s: %w", broker.Redact(nc.ConnectedUrl()), err)
}

// withService connects to NATS and runs work.
func (g *globals) withService(cmd *cobra.Command, work func(*operators.Service) error) error {
	c, err := g.connectOperator(cmd)
	if err != nil {
		return err
	}
	defer c.Close()
	svc, err := operators.Open(cmd.Context(), c.Conn)
	if err != nil {
		return onServer(c.Conn, err)
	}
	return work(svc)
}
