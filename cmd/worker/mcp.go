package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/mcptools"
	"github.com/writeproof/writeproof/internal/service/agents"
)

// mcpServer is one run of "worker mcp".
type mcpServer struct {
	agent   string
	user    string
	wait    time.Duration
	configs []string
	data    string
	stdio   mcp.Transport
}

func mcpCommand(g *globals) *cobra.Command {
	var m mcpServer
	cmd := &cobra.Command{
		Use:   "mcp --agent NAME",
		Short: "Offer the operations as MCP tools, over standard input and output",
		Long: `Offer the operations and queries as MCP tools, over standard input and output. An MCP host
starts this command.

With --config it also runs a worker, on an embedded NATS server and free loopback ports, so the host
needs nothing else. If another process has the data folder, it uses that one's worker, and takes over
when that process ends.

Without --config it uses the workers on a NATS server, and needs no target's credentials. A running
worker serves the same tools at /mcp.`,
		Example: `  worker mcp --agent writer --config /home/me/writeproof.yaml
  worker mcp --agent writer --nats nats://nats.internal:4222 --creds writer.creds`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case m.wait > wire.MaxStatusWait:
				return usageError("--timeout is at most %s.", wire.MaxStatusWait)
			case cmd.Flags().Changed("nats") && len(m.configs) > 0:
				return usageError("--config embeds a NATS server, so it cannot go with --nats. To use your own, start \"worker run --nats\" and leave out --config here.")
			}
			// SIGHUP reloads a worker. It must not end a process that runs none at that moment.
			// Ignoring the signal would do too, but MCP commands would inherit that.
			hangUp := make(chan os.Signal, 1)
			signal.Notify(hangUp, syscall.SIGHUP)
			defer signal.Stop(hangUp)
			m.stdio = mcptools.Stdio(cmd.InOrStdin(), cmd.OutOrStdout())
			log := g.logger(cmd.ErrOrStderr(), zerolog.InfoLevel)
			if len(m.configs) > 0 {
				return m.serveWithWorker(cmd.Context(), log, cmd.ErrOrStderr())
			}
			connection := g.connectOptions(cmd)
			connection.AgentOnly, connection.Log = true, log
			g.data = m.data
			nc, err := g.connect(cmd, connection)
			if err != nil {
				return err
			}
			defer nc.Close()
			options, err := m.options(nc, log)
			if err != nil {
				return err
			}
			return m.serve(cmd.Context(), mcptools.New(options))
		},
	}
	parsedFlag(cmd, &m.agent, "agent", "write as the agent `NAME`", parseName)
	cobra.CheckErr(cmd.MarkFlagRequired("agent"))
	userFlag(cmd, &m.user, "act for this end `USER` in every call")
	timeoutFlag(cmd, &m.wait, mcptools.DefaultWait, "a call waits for its verdict for this `DURATION`")
	cmd.Flags().StringArrayVarP(&m.configs, "config", "c", nil, "also run a worker, with this configuration `FILE` or folder; may be repeated")
	parsedFlag(cmd, &m.data, "data", "the data folder `DIR` (default: NAME-data beside NAME.yaml); without --config, that of a running worker", parseText)
	return cmd
}

func (m *mcpServer) options(nc *nats.Conn, log zerolog.Logger) (mcptools.Options, error) {
	agent, err := agents.NewAgent(nc, m.agent)
	if err == nil {
		agent, err = agent.ForUser(m.user)
	}
	return mcptools.Options{Agent: agent, Operations: agent.Operations, Wait: m.wait, Version: version(), Log: log}, err
}

func (m *mcpServer) serve(ctx context.Context, server *mcptools.Server) error {
	server.AddReceivingMiddleware(reservingMemory)
	if err := unlessStopped(ctx, server.Serve(ctx, m.stdio)); err != nil {
		return fmt.Errorf("the MCP session broke off: %w.\nThis command is for an MCP host, which sends JSON-RPC on standard input", err)
	}
	return nil
}
