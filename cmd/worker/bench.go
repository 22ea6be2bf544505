package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/tools/bench"
)

// The sandbox keeps every post in memory, several times over.
const (
	maxBenchIntents = 1_000_000
	maxBenchSize    = 500_000
	maxBenchBytes   = 1 << 30
	maxBenchWorkers = 64
)

func benchCommand(g *globals) *cobra.Command {
	o := bench.Options{Intents: 10_000, Size: 1000, Workers: 1, Concurrency: 128, Replicas: 1}
	var via string
	var embed broker.EmbedOptions
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure verified writes a second, and the time from intent to verdict",
		Long: `Put intents through a real worker to the sandbox API, both in this process, and check each verdict
against what the sandbox stored. A duplicate or an untrue verdict makes it exit 1.

Without --nats it embeds a server in a temporary folder. With --nats it needs the workers' login,
and uses streams and subjects of its own, which it removes: no real task, worker or subscriber
sees them. They do share the server's disk and processors.

With --via nats, the default, agents submit through the Go client and read the verdict stream. With
--via http they post to the HTTP API and wait for the verdict. With --via proxy they send the
API's own requests to the proxy, with no key. Those two need the embedded server.`,
		Example: `  worker bench
  worker bench --agents 1 --intents 1000
  worker bench --via http --workers 2
  worker bench --latency 200ms --concurrency 1000 --faults 5%
  worker bench --nats nats://nats.internal:4222 --replicas 3`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.Intents > maxBenchIntents || o.Size > maxBenchSize || int64(o.Intents)*int64(o.Size) > maxBenchBytes {
				return usageError("a run has at most %d intents, of at most %d bytes, and 1 GiB in all.", maxBenchIntents, maxBenchSize)
			}
			options := g.connectOptions(cmd)
			o.Via, o.Shared = cmp.Or(bench.Interface(via), bench.NATS), options.URL != ""
			if o.Via != bench.NATS && o.Shared {
				return usageError("--via %s would share its subjects with the real workers on that server: leave out --nats, and unset NATS_URL.", via)
			} else if o.Workers > maxBenchWorkers {
				return usageError("a run has at most %d workers.", maxBenchWorkers)
			}
			options.Log = g.logger(cmd.ErrOrStderr(), zerolog.ErrorLevel)
			progress := g.progress(cmd, "verdicts", o.Intents)
			o.Agents, o.Log, o.Step = cmp.Or(o.Agents, 2*o.Concurrency*o.Workers), options.Log, progress.Step
			result, err := runBench(cmd.Context(), options, embed, o)
			progress.Close()
			if cmd.Context().Err() != nil {
				return errors.New("the bench was interrupted")
			} else if err != nil {
				return err
			}
			return g.printBench(cmd.OutOrStdout(), result)
		},
	}
	parsedFlag(cmd, &o.Intents, "intents", "submit `N` intents (default: 10000)", parsePositive)
	parsedFlag(cmd, &o.Size, "size", "`BYTES` of text in each (default: 1000)", parsePositive)
	parsedFlag(cmd, &o.Agents, "agents", "`N` agents, each waiting for one verdict at a time (default: twice the concurrency of all workers)", parsePositive)
	choiceFlag(cmd, &via, "via", "submit through this `INTERFACE`: nats, http or proxy (default: nats)", []string{"nats", "http", "proxy"})
	parsedFlag(cmd, &o.Workers, "workers", "run `N` workers, each with a connection of its own (default: 1)", parsePositive)
	parsedFlag(cmd, &o.Concurrency, "concurrency", "each worker runs `N` tasks at once (default: 128)", parsePositive)
	parsedFlag(cmd, &o.Replicas, "replicas", "keep `N` copies, on a cluster (default: 1)", parsePositive)
	parsedFlag(cmd, &o.Latency, "latency", "the target takes this `TIME` for each request", parseLatency)
	parsedFlag(cmd, &o.Faults, "faults", "this `SHARE` of writes is lost or answered 5xx, such as 5% or 0.05", parseShare)
	parsedFlag(cmd, &o.Repeats, "repeats", "this `SHARE` of intents is submitted again after its verdict", parseShare)
	cmd.Flags().StringVar(&embed.Data, "data", "", "make the embedded server's temporary folder in `DIR`, to measure that disk")
	cmd.Flags().StringVar(&embed.ConfigFile, "nats-config", "", "configure the embedded server with this `FILE` in place of nats.conf")
	return cmd
}

func parseLatency(text string) (time.Duration, error) {
	if none, err := time.ParseDuration(text); err == nil && none == 0 {
		return 0, nil
	}
	return parseTimeout(text)
}

func parseShare(text string) (float64, error) {
	scale := 1.0
	if n := len(text) - 1; n > 0 && text[n] == '%' {
		text, scale = text[:n], 100
	}
	number, err := strconv.ParseFloat(text, 64)
	if share := number / scale; err == nil && share >= 0 && share <= 0.5 {
		return share, nil
	}
	return 0, errors.New("a share is from 0 to 0.5, or from 0% to 50%")
}

func runBench(ctx context.Context, options broker.ConnectOptions, embed broker.EmbedOptions, o bench.Options) (_ bench.Result, err error) {
	connect := func() (*nats.Conn, error) { return broker.Connect(ctx, options) }
	connectWorker := connect
	if options.URL == "" {
		if embed.Data, err = os.MkdirTemp(embed.Data, "writeproof-bench-"); err != nil {
			return bench.Result{}, err
		}
		defer os.RemoveAll(embed.Data)
		embed.Port, embed.Log = broker.RandomPort, options.Log
		server, err := broker.Embed(ctx, embed)
		if err != nil {
			return bench.Result{}, err
		}
		defer server.Close()
		o.ServerSyncs = server.Syncs()
		options.URL = server.URL()
		connectWorker = func() (*nats.Conn, error) { return server.Connect(ctx, options) }
	}
	agents, err := connect()
	if err != nil {
		return bench.Result{}, err
	}
	defer agents.Close()
	return bench.Run(ctx, agents, connectWorker, o)
}

func (g *globals) printBench(w io.Writer, r bench.Result) (err error) {
	if g.json {
		err = report.JSON(w, r)
	} else {
		_, err = fmt.Fprintf(w, `Verified writes    %.0f a second (%d of %d in %.1fs)
Intent to verdict  p50 %.1f ms, p99 %.1f ms
Ledger             %s, %s, %s, %d not confirmed
`, r.PerSecond, r.Verified, r.Intents, r.Seconds, r.P50, r.P99,
			report.Count(r.WriteRequests, "write request"), report.Count(r.Duplicates, "duplicate"), report.Count(r.Untrue, "untrue verdict"), r.Unconfirmed)
	}
	if r.Duplicates+r.Untrue > 0 {
		return errors.New("the ledger does not bear out every verdict. That is a bug: please report it")
	}
	return err
}
