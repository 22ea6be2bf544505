package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/broker"
)

// globals holds the flags that every command takes.
type globals struct {
	json  bool
	nats  string
	login broker.Login
	// data and configs name a worker whose embedded server a command uses.
	data    string
	configs []string
}

// natsSetting is a flag with a variable behind it. Those for logging in are named as the nats command names them.
type natsSetting struct {
	value                 *string
	flag, variable, usage string
}

func (g *globals) natsSettings() []natsSetting {
	return []natsSetting{
		{&g.nats, "nats", "NATS_URL", "`URL` of the NATS server; without it, run embeds one and the rest use that"},
		{&g.login.Creds, "creds", "NATS_CREDS", "NATS credentials `FILE`"},
		{&g.login.NKey, "nkey", "NATS_NKEY", "`FILE` with a NATS user's nkey seed"},
		{&g.login.User, "user", "NATS_USER", "NATS user `NAME`"},
		{&g.login.Password, "password", "NATS_PASSWORD", "NATS `PASSWORD`"},
		{&g.login.Token, "token", "NATS_TOKEN", "NATS `TOKEN`"},
		{&g.login.Cert, "tlscert", "NATS_CERT", "client certificate `FILE` for NATS"},
		{&g.login.Key, "tlskey", "NATS_KEY", "`FILE` with that certificate's key"},
		{&g.login.CA, "tlsca", "NATS_CA", "`FILE` with the authorities to trust for NATS"},
	}
}

func (g *globals) register(flags *pflag.FlagSet) {
	flags.BoolVar(&g.json, "json", false, "print JSON")
	for _, s := range g.natsSettings() {
		flags.StringVar(s.value, s.flag, "", fmt.Sprintf("%s [$%s]", s.usage, s.variable))
		*s.value = os.Getenv(s.variable) // not as the default, which --help would print
	}
}

func (g *globals) connectOptions(cmd *cobra.Command) broker.ConnectOptions {
	return broker.ConnectOptions{URL: g.nats, Login: g.login, Name: "writeproof " + cmd.Name(), Patient: cmd.Name() == "run", Log: zerolog.Nop()}
}

// findsWorker gives a command, and those below it, the flags that lead to a worker's embedded server.
func (g *globals) findsWorker(cmd *cobra.Command) *cobra.Command {
	flags := cmd.PersistentFlags()
	flags.Var(&parsed[string]{into: &g.data, parse: parseText}, "data", "use the worker whose data folder is `DIR` (default: "+broker.DefaultData+")")
	flags.StringArrayVarP(&g.configs, "config", "c", nil, "use the worker whose first configuration `FILE` is this")
	return cmd
}

// progress goes to standard error, unless a script has asked for JSON and may be reading it.
func (g *globals) progress(cmd *cobra.Command, what string, total int) *report.Progress {
	w := cmd.ErrOrStderr()
	if g.json && !report.IsTerminal(w) {
		w = io.Discard
	}
	return report.NewProgress(w, what, total)
}

// logger is readable on a terminal, and JSON elsewhere or on request.
func (g *globals) logger(w io.Writer, level zerolog.Level) zerolog.Logger {
	if !g.json && report.IsTerminal(w) {
		w = zerolog.ConsoleWriter{Out: w, TimeFormat: time.TimeOnly, FormatPrepare: func(event map[string]any) error {
			// The writer quotes the other fields where they need it.
			if message, ok := event[zerolog.MessageFieldName].(string); ok {
				event[zerolog.MessageFieldName] = report.Line(message)
			}
			return nil
		}}
	}
	return zerolog.New(zerolog.SyncWriter(w)).Level(level).With().Timestamp().Logger()
}
