package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/tools/backup"
)

func backupCommand(g *globals) *cobra.Command {
	var store storeFlags
	var force bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy tasks, intents and verdicts to a file",
		Long: `Copy tasks, stored intents, decisions, verdicts and queues to a file. Workers may keep running: the
file covers every intent that was acknowledged before the backup began. It holds the bodies of
intents, and no credentials.

It reads the server at --nats, or else a running worker's embedded one. With --data or --config it
also reads the folder of a worker that is stopped.`,
		Example: `  worker backup writeproof-2026-01-05.backup
  worker backup nightly.backup --force --data writeproof-data`,
		Args: needs("the file to write"),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := args[0]
			if info, err := os.Stat(path); err == nil && (!force || !info.Mode().IsRegular()) {
				return fmt.Errorf("%s exists: choose another name, or replace an older backup with --force", path)
			}
			stopped, err := store.findForBackup(g)
			if err != nil {
				return err
			}
			return store.open(g, cmd, stopped, func(nc *nats.Conn) error {
				contents, err := writeBackup(g, cmd, nc, path)
				if err != nil {
					return err
				} else if g.json {
					return report.JSON(cmd.OutOrStdout(), contents)
				}
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s to %s.\n", describeBackup(contents), report.Line(path))
				return err
			})
		},
	}
	store.register(cmd, "read the embedded server's store in `DIR`")
	cmd.Flags().BoolVar(&force, "force", false, "replace FILE, once the new backup is whole")
	return cmd
}

// writeBackup gives the file its name only once it is whole and on disk.
func writeBackup(g *globals, cmd *cobra.Command, nc *nats.Conn, path string) (contents backup.Contents, err error) {
	store, err := kv.Open(cmd.Context(), nc)
	if err != nil {
		return contents, err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return contents, fmt.Errorf("cannot write the backup: %w", err)
	}
	defer os.Remove(file.Name())
	progress := g.progress(cmd, "back up", store.ExportSize())
	defer progress.Close()
	contents, err = backup.Write(cmd.Context(), store, file, progress.Step)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return contents, fmt.Errorf("%w.\nNo backup was written", err)
	}
	return contents, os.Rename(file.Name(), path)
}

func describeBackup(c backup.Contents) string {
	return fmt.Sprintf("%s, %s, %s and %s", report.Count(c.Tasks, "task"), report.Count(c.Intents, "stored intent"),
		report.Count(c.Decisions, "decision"), report.Count(c.Verdicts, "verdict"))
}

// storeFlags name an embedded server's store, for commands that work on it while no worker does.
type storeFlags struct {
	broker.EmbedOptions
	configs []string
}

func (s *storeFlags) register(cmd *cobra.Command, dataUsage string) {
	configFlag(cmd, &s.configs)
	parsedFlag(cmd, &s.Data, "data", dataUsage, parseText)
	cmd.Flags().StringVar(&s.ConfigFile, "nats-config", "", "the `FILE` that configures the embedded server, if it has one")
}

func (s *storeFlags) given() bool { return s.Data != "" || s.ConfigFile != "" }

// findForBackup works out which store the flags name, and reports whether it is one that no worker serves.
func (s *storeFlags) findForBackup(g *globals) (stopped bool, err error) {
	if !s.given() && g.nats == "" && len(s.configs) > 0 {
		s.Data, err = broker.DataBeside(s.configs)
		if err != nil {
			return false, err
		}
	}
	if s.Data == "" {
		return s.given(), nil
	}
	if !broker.HasStore(s.Data) {
		return false, fmt.Errorf(`%s is not the data folder of an embedded server: give the --config or --data that "worker run" had`, s.Data)
	}
	g.data = s.Data
	return !broker.Served(s.Data), nil
}

// open runs work on the embedded server's store, which no client can reach meanwhile, or on the server at --nats.
func (s *storeFlags) open(g *globals, cmd *cobra.Command, embed bool, work func(*nats.Conn) error) error {
	if s.given() && cmd.Flags().Changed("nats") {
		return usageError("--data and --nats-config are for an embedded server, and --nats names another: give one or the other.")
	}
	connect := func() (*nats.Conn, error) { return g.connect(cmd, g.connectOptions(cmd)) }
	if embed {
		s.Beside, s.Private, s.Log = orDefaultConfig(s.configs), true, zerolog.Nop()
		server, err := broker.Embed(cmd.Context(), s.EmbedOptions)
		if err != nil {
			return err
		}
		defer server.Close()
		connect = func() (*nats.Conn, error) { return server.Connect(cmd.Context(), g.connectOptions(cmd)) }
	}
	nc, err := connect()
	if err != nil {
		return err
	}
	defer nc.Close()
	return work(nc)
}
