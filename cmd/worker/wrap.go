package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/api/wrap"
	"github.com/writeproof/writeproof/internal/api/wrap/upstream"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/tools/draft"
	"github.com/writeproof/writeproof/internal/tools/wrapped"
	"github.com/writeproof/writeproof/internal/worker/desktop"
)

// wrapper is one run of "worker wrap".
type wrapper struct {
	name, agent, data, url    string
	configs, headers, command []string
}

func wrapCommand(g *globals) *cobra.Command {
	w := wrapper{agent: "assistant"}
	cmd := &cobra.Command{
		Use:   "wrap -- COMMAND...",
		Short: "Protect the writes of an MCP server, with no set-up",
		Long: `Stand between an MCP host and a server. The host sees the server as it is, and each call of a
tool that writes is sent once, and read back where the server allows.

In the host's configuration, put "worker wrap --" before the server's command. All wraps of a user
share one store, which "worker tasks", "worker review" and "worker console" find by themselves.`,
		Example: `  worker wrap -- npx -y @modelcontextprotocol/server-filesystem /home/me
  worker wrap --url https://mcp.example.com/mcp --header 'Authorization: Bearer ${TOKEN}'
  worker wrap --config files.yaml --name files`,
		RunE: func(cmd *cobra.Command, args []string) error {
			w.command = args
			switch {
			case cmd.Flags().Changed("nats"):
				return usageError("wrap keeps its own store, so it cannot go with --nats. Choose another folder with --data.")
			case len(args) > 0 && w.url != "":
				return usageError("Give either a command or --url.")
			case len(w.headers) > 0 && w.url == "":
				return usageError("--header goes with --url.")
			}
			return w.run(cmd, g.logger(cmd.ErrOrStderr(), zerolog.WarnLevel))
		},
	}
	cmd.Flags().SetInterspersed(false) // the server's flags are its own, even without the --
	parsedFlag(cmd, &w.name, "name", "the target's `NAME` (default: the server's own, and a hash of its command and folder)", parseName)
	parsedFlag(cmd, &w.agent, "agent", "write as the agent `NAME` (default: assistant)", parseName)
	cmd.Flags().StringArrayVarP(&w.configs, "config", "c", nil, "take the profile --name from this configuration `FILE` or folder; may be repeated")
	parsedFlag(cmd, &w.data, "data", "the data folder `DIR` (default: writeproof in the user's state folder)", parseText)
	parsedFlag(cmd, &w.url, "url", "in place of a command, the server at `URL`", parseAddress)
	cmd.Flags().StringArrayVar(&w.headers, "header", nil, "with --url: send this `'Name: value'`; ${NAME} in it is a variable")
	return cmd
}

func (w *wrapper) run(cmd *cobra.Command, log zerolog.Logger) error {
	worker, dial, err := w.configure(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	// A host that has gone must not end this process in the middle of a write, as SIGPIPE would.
	// Ignoring the signal would do too, but the server would inherit that.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)

	store, err := desktop.Open(desktop.Options{Data: w.data, Version: version(), Log: log})
	if err != nil {
		return err
	}
	worker.Desktop = store
	session, err := wrap.Start(wrap.Options{Dial: dial, Worker: worker, ID: store.Session(), Agent: w.agent, Person: userName(), Log: log}, cmd.OutOrStdout())
	if err != nil {
		store.Close()
		return err
	}
	// The worker stops first, since it needs the server for the writes that are under way.
	defer session.Close()
	defer store.Close()
	return serveWhileStoreLasts(cmd.Context(), session, store, cmd.InOrStdin())
}

func serveWhileStoreLasts(ctx context.Context, session *wrap.Session, store *desktop.Desktop, in io.Reader) error {
	// The server starts meanwhile. The host gets no answer from a wrap that has no store.
	if _, err := store.Conn(ctx); err != nil {
		return unlessStopped(ctx, err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() { served <- session.Serve(ctx, in) }()
	select {
	case err := <-served:
		return err
	case err := <-store.Failed():
		stop()
		<-served
		return err
	}
}

// configure reads the user's profile if there is one, and says how the server is reached. The command line comes first.
func (w *wrapper) configure(stderr io.Writer) (*wrapped.Worker, upstream.Dialer, error) {
	headers, err := parseHeaders(w.headers)
	if err != nil {
		return nil, nil, err
	}
	cfg, own, err := w.loadProfile()
	if err != nil {
		return nil, nil, err
	}
	address := draft.MCPOptions{Target: w.name, Command: w.command, URL: w.url, Headers: headers}
	environment := os.Environ()
	if own != nil && own.IsCommand() && w.url == "" {
		base, _ := own.Base() // Command meets the same fault
		command, variables, err := own.Command(base)
		if err != nil {
			return nil, nil, err
		}
		environment = append(environment, variables...)
		if len(address.Command) == 0 {
			address.Command = command
		}
	}

	worker := &wrapped.Worker{Address: address, Own: cfg, Agent: w.agent}
	switch {
	case len(address.Command) > 0:
		return worker, upstream.Command(address.Command, environment, stderr), nil
	case w.url != "":
		address.Target = "server"
		server, err := address.Profile("--url")
		if err != nil {
			return nil, nil, err
		}
		return worker, upstream.URL(server), nil
	case own != nil:
		base, _ := own.Base() // each request meets the same fault
		worker.Address.URL = base.URL.Scheme + "://" + base.URL.Host
		return worker, upstream.URL(own), nil
	}
	return nil, nil, usageError("Give the server's command after --, or its address with --url.")
}

// loadProfile gives nil without --config, and no profile for a configuration that has only settings.
func (w *wrapper) loadProfile() (*config.Config, *profile.Target, error) {
	if len(w.configs) == 0 {
		return nil, nil, nil
	}
	cfg, err := loadConfig(w.configs)
	if err != nil || len(cfg.Targets) == 0 {
		return cfg, nil, err
	}
	names := sortedNames(cfg.Targets)
	if w.name == "" && len(names) == 1 {
		w.name = names[0]
	}
	switch own := cfg.Targets[w.name]; {
	case own == nil:
		return nil, nil, usageError("Give --name one of the configuration's targets: %s.", strings.Join(names, ", "))
	case own.MCP == nil:
		return nil, nil, fmt.Errorf("the target %s is an HTTP API, and wrap is for an MCP server", w.name)
	default:
		return cfg, own, nil
	}
}
