package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/mcptools"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/config"
)

const (
	// joinTimeout is how long the holder of the data folder gets to start. Most hosts give up after a minute.
	joinTimeout = 50 * time.Second
	// takeoverWait is how long a call waits for another process to take the data folder over.
	takeoverWait = 15 * time.Second
	retryEvery   = 50 * time.Millisecond
)

// serveWithWorker serves the host, and runs a worker whenever no other process holds the data folder.
// Only one worker runs on a folder, since each would start its own copy of every MCP server.
func (m *mcpServer) serveWithWorker(ctx context.Context, log zerolog.Logger, terminal io.Writer) error {
	cfg, err := loadConfig(m.configs)
	if err != nil {
		return err
	}
	data := m.data
	if data == "" {
		data, err = broker.DataBeside(m.configs)
	}
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return m.runWorker(ctx, data, log, terminal) })
	group.Go(func() error {
		defer stop()
		return unlessStopped(ctx, m.join(ctx, data, cfg, log))
	})
	return group.Wait()
}

func (m *mcpServer) runWorker(ctx context.Context, data string, log zerolog.Logger, terminal io.Writer) error {
	for {
		r := runner{configs: m.configs, listen: "127.0.0.1:0", embed: broker.EmbedOptions{Data: data, Port: broker.RandomPort}}
		err := r.run(ctx, broker.ConnectOptions{Name: "writeproof mcp worker", Patient: true, Log: log}, terminal)
		if !errors.Is(err, broker.ErrDataInUse) {
			return err
		}
		log.Info().Str("data", data).Msg("another process holds the data folder; using its worker until it ends")
		if err := broker.AwaitFree(ctx, data); err != nil {
			return unlessStopped(ctx, err)
		}
	}
}

// join serves the host through the process that holds the data folder, which may be this one.
func (m *mcpServer) join(ctx context.Context, data string, cfg *config.Config, log zerolog.Logger) error {
	joining, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	nc, err := broker.Join(joining, data, broker.ConnectOptions{Name: "writeproof mcp", AgentOnly: true, Log: log})
	if err != nil {
		return err
	}
	defer nc.Close()
	options, err := m.options(nc, log)
	if err != nil {
		return err
	}
	// A holder that is shutting down, as when a host restarts its servers, still has NATS but no worker.
	offered, err := options.Operations(joining)
	for err != nil && clock.Sleep(joining, retryEvery) == nil {
		offered, err = options.Operations(joining)
	}
	if err != nil {
		return fmt.Errorf("the process that holds the data folder %s does not list its operations: %w", data, err)
	}
	for _, name := range sortedNames(cfg.Targets) {
		if !slices.ContainsFunc(offered, func(o wire.Operation) bool { return o.Target == name }) {
			log.Warn().Str("target", name).Msg("this target has no tools: the agent may not use it, or the process that holds the data folder has another configuration")
		}
	}
	options.ConsoleURL = func() string { return broker.ConsoleURL(data) }
	server := mcptools.New(options)
	server.AddReceivingMiddleware(waitingForTakeover(nc))
	return m.serve(ctx, server)
}

// waitingForTakeover delays a call while no process has the data folder, which spares the model an error.
func waitingForTakeover(nc *nats.Conn) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			waiting, cancel := context.WithTimeout(ctx, takeoverWait)
			defer cancel()
			for method == "tools/call" && !nc.IsConnected() {
				if clock.Sleep(waiting, retryEvery) != nil {
					break
				}
			}
			return next(ctx, method, request)
		}
	}
}
