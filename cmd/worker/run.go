package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/worker"
	"github.com/writeproof/writeproof/internal/worker/web"
)

const (
	defaultConfig = config.DefaultFile
	defaultListen = "127.0.0.1:8422"

	noTargets = "the configuration has no targets, so every intent would become a dead letter"

	cannotSeeSync = `a worker cannot see the sync_interval of a NATS server that it does not embed. Unless it is "always", ` +
		"a power cut can make NATS forget an intent that it acknowledged, or a send, which would then be made again"
)

type runner struct {
	configs  []string
	listen   string
	logLevel string
	embed    broker.EmbedOptions
	// embedded is nil unless the worker runs a NATS server of its own.
	embedded *broker.Embedded
	// diskFailed is nil unless the server is embedded.
	diskFailed <-chan error
}

func runCommand(g *globals) *cobra.Command {
	var r runner
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run a worker",
		Long: `Run a worker. Without --nats it embeds a NATS server, on 127.0.0.1:4222. That keeps its store
beside the first configuration file, in NAME-data for NAME.yaml, and asks for a token. The file nats-url
in that folder has the URL for agents, token included. The other commands find it by themselves.

On --listen, GET /readyz is 200 while intents are being taken, /healthz while the process is
alive, and /metrics is for Prometheus. A target with a proxy gets a port of its own.

SIGHUP reloads the configuration; a bad one leaves the old in force. A change to lease, retention,
replicas or storage, and switching tls on or off, need a restart.

On SIGTERM or Ctrl-C the worker finishes and records the sends in flight, and exits 0; a second
signal ends it at once.`,
		Example: `  worker run
  worker run --config targets/ --nats nats://nats.internal:4222 --creds worker.creds`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			level, err := zerolog.ParseLevel(cmp.Or(r.logLevel, "info"))
			if err != nil {
				return err
			}
			options := g.connectOptions(cmd)
			options.Log = g.logger(cmd.ErrOrStderr(), level)
			return r.run(cmd.Context(), options, cmd.ErrOrStderr())
		},
	}
	configFlag(cmd, &r.configs)
	cmd.Flags().StringVar(&r.listen, "listen", defaultListen, "serve HTTP on this `ADDR`")
	parsedFlag(cmd, &r.embed.Data, "data", "keep the embedded server's store in `DIR` (default: NAME-data beside NAME.yaml)", parseText)
	cmd.Flags().StringVar(&r.embed.ConfigFile, "nats-config", "", "configure the embedded server with this `FILE` in place of nats.conf")
	parsedFlag(cmd, &r.embed.Port, "nats-port", "the embedded server's `PORT`; 0 takes a free one (default: 4222)", parsePort)
	choiceFlag(cmd, &r.logLevel, "log-level", "log from this `LEVEL` up: debug, info, warn or error (default: info)", []string{"debug", "info", "warn", "error"})
	return cmd
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0, errors.New("a port is a number up to 65535")
	}
	return cmp.Or(int(port), broker.RandomPort), nil
}

func configFlag(cmd *cobra.Command, into *[]string) {
	cmd.Flags().StringArrayVarP(into, "config", "c", nil, "a configuration `FILE`, or a folder of them; may be repeated (default: "+defaultConfig+")")
}

func orDefaultConfig(paths []string) []string {
	if len(paths) == 0 {
		return []string{defaultConfig}
	}
	return paths
}

func loadConfig(paths []string) (*config.Config, error) {
	if len(paths) > 0 {
		return config.Load(paths...)
	}
	if _, err := os.Stat(defaultConfig); errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("there is no " + defaultConfig + " in this folder.\n" + `Write one with "worker init", or name yours with --config`)
	}
	return config.Load(defaultConfig)
}

// loadConfig also holds the tokens to what a listener needs that other machines can reach.
func (r *runner) loadConfig() (*config.Config, error) {
	cfg, err := loadConfig(r.configs)
	if err != nil {
		return nil, err
	}
	// An address that does not resolve is reported when it is listened on.
	if address, err := net.ResolveTCPAddr("tcp", r.listen); err == nil && !address.IP.IsLoopback() {
		return cfg, cfg.Access.RequireLongTokens("--listen is not on loopback")
	}
	return cfg, nil
}

func (r *runner) run(ctx context.Context, options broker.ConnectOptions, terminal io.Writer) error {
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	defer signal.Stop(hangUp)
	cfg, err := r.loadConfig()
	if err != nil {
		return err
	}
	if len(cfg.Targets) == 0 {
		options.Log.Warn().Msg(noTargets)
	}
	nc, closeNATS, err := r.connect(ctx, options)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer closeNATS()
	closed := nc.StatusChanged(nats.CLOSED)

	listener, err := net.Listen("tcp", r.listen)
	if err != nil {
		return fmt.Errorf("cannot serve HTTP: %w.\nChoose another address with --listen; 127.0.0.1:0 takes a free port", err)
	}
	defer listener.Close()
	// This comes before the worker starts, or the result of an early tool call would link to the last holder's console.
	if r.embedded != nil {
		err := broker.AdvertiseConsole(r.embedded.Data(), cmp.Or(cfg.PublicURL, web.URLOf(listener, cfg.TLS != nil)))
		if err != nil {
			return err
		}
	}

	log := options.Log
	proxies := web.NewProxies(log)
	defer proxies.Close()
	if err := proxies.Listen(cfg); err != nil {
		return err
	}

	workerOptions := worker.Options{Version: version(), Log: log}
	if r.embedded != nil {
		workerOptions.Data = r.embedded.Data()
		workerOptions.ServerSyncs = r.embedded.Syncs()
		workerOptions.DigestFiles = r.embedded.Digest
		workerOptions.SpareMemory = r.embedded.SpareMemory
	}
	w, err := onceLed(ctx, log, func() (*worker.Worker, error) {
		return worker.Start(ctx, nc, cfg, workerOptions)
	})
	if err != nil {
		return unlessStopped(ctx, err)
	}
	if err := proxies.Start(w); err != nil {
		w.Stop()
		return err
	}
	server, err := onceLed(ctx, log, func() (*web.Server, error) {
		return web.Start(ctx, web.Options{Listener: listener, Conn: nc, Worker: w, Log: log, Terminal: terminal})
	})
	if err != nil {
		w.Stop()
		return unlessStopped(ctx, err)
	}
	defer server.Close()
	log.Info().Str("version", version()).Stringer("listen", listener.Addr()).Int("targets", len(cfg.Targets)).Msg("ready")

	for running := true; running; {
		running = false
		select {
		case <-hangUp:
			r.reload(ctx, w, proxies)
			running = true
		case <-ctx.Done():
			log.Info().Msg("finishing the sends in flight; a second signal stops at once")
		case <-closed:
			err = fmt.Errorf("NATS closed the connection for good: %w", cmp.Or(nc.LastError(), nats.ErrConnectionClosed))
		case err = <-server.Failed:
		case err = <-proxies.Failed:
		case err = <-w.Failed():
		case err = <-r.diskFailed:
		}
	}
	w.Stop()
	log.Info().Msg("stopped")
	return err
}

// reload opens the proxies' new ports first, so that one which is taken leaves the old configuration in force.
func (r *runner) reload(ctx context.Context, w *worker.Worker, proxies *web.Proxies) {
	_ = w.Reload(ctx, func() (*config.Config, error) { // an error is logged
		cfg, err := r.loadConfig()
		if err != nil {
			return nil, err
		}
		return cfg, proxies.Listen(cfg)
	})
	proxies.Follow()
}

// onceLed tries a start again for as long as it fails for want of a leader in NATS.
func onceLed[T *worker.Worker | *web.Server](ctx context.Context, log zerolog.Logger, start func() (T, error)) (T, error) {
	for {
		started, err := start()
		if !broker.Unavailable(err) || errors.Is(err, nats.ErrPermissionViolation) || clock.Sleep(ctx, time.Second) != nil {
			return started, err
		}
		log.Warn().Err(err).Msg("NATS cannot answer yet; trying again")
	}
}

// unlessStopped drops the error of a start that a signal cut short: nothing was in flight yet.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = nil
	}
	return err
}

// connect reaches the server that was named, or embeds one.
func (r *runner) connect(ctx context.Context, options broker.ConnectOptions) (*nats.Conn, func(), error) {
	log := options.Log
	if options.URL != "" {
		if r.embed.Data != "" || r.embed.ConfigFile != "" || r.embed.Port != 0 {
			log.Warn().Msg("--data, --nats-config and --nats-port have no effect: with --nats or NATS_URL no server is embedded")
		}
		nc, err := broker.Connect(ctx, options)
		if err != nil {
			return nil, nil, err
		}
		log.Info().Str("nats", broker.Redact(nc.ConnectedUrl())).Msg("connected to NATS")
		log.Warn().Msg(cannotSeeSync)
		return nc, nc.Close, nil
	}
	r.embed.Beside, r.embed.Log = orDefaultConfig(r.configs), log
	server, err := broker.Embed(ctx, r.embed)
	if err != nil {
		return nil, nil, err
	}
	nc, err := server.Connect(ctx, options)
	if err != nil {
		server.Close()
		return nil, nil, err
	}
	r.embedded, r.diskFailed = server, server.Failed()
	log.Info().Str("nats", server.Address()).Str("data", server.Data()).Str("url_file", broker.URLFile(server.Data())).Msg("embedded a NATS server")
	return nc, func() { nc.Close(); server.Close() }, nil
}
