package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/config/duration"
	"github.com/writeproof/writeproof/internal/task/intent"
	"github.com/writeproof/writeproof/internal/tools/probe"
)

// probeFlags holds the flags. prepare turns them into options once the configuration and the intents are read.
type probeFlags struct {
	probe.Options
	configs                    []string
	target, second, file, user string
	yes                        bool
}

func probeCommand(g *globals) *cobra.Command {
	f := probeFlags{Options: probe.Options{Wait: probe.DefaultWait}}
	cmd := &cobra.Command{
		Use:   "probe --target TARGET --intent FILE",
		Short: "Find out by experiment what a target does with keys, lookups, text and versions",
		Long: `Experiment on a target's test account, and end with the profile lines that the evidence supports.
Without --yes it only says how many resources it would create. NATS is not needed.

The file's first intent is a create, of which the probe sends marked variants. Write ` + probe.Placeholder + ` in
its strings to say where marks go. Further intents give the body and params for the operations
that --update, --delete and --other name, if the first one's do not fit.

Exits 1 if a guarantee that the profile declares was seen broken, if write.id or a compared field
is wrong, or if the probe had to stop.`,
		Example: `  worker probe --target blog --intent post.json
  worker probe --target blog --intent post.json --update update_post --delete delete_post --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.target == "" || f.file == "" {
				return usageError("The probe needs --target and --intent: where to write, and a create to vary.")
			}
			if f.second == f.target {
				return usageError("--second-account must name another target: the same API under other credentials.")
			}
			p, err := f.prepare(cmd)
			if err != nil {
				return err
			}
			return g.runProbe(cmd, p, f.yes)
		},
	}
	configFlag(cmd, &f.configs)
	parsedFlag(cmd, &f.target, "target", "experiment on this `TARGET`", parseName)
	parsedFlag(cmd, &f.file, "intent", "vary the create in `FILE`; - is standard input", parseText)
	userFlag(cmd, &f.user, "write with the token of this end `USER`")
	parsedFlag(cmd, &f.Update, "update", "try a stale if_match with this update `OPERATION`", parseText)
	parsedFlag(cmd, &f.Other, "other", "try a used key on this other create `OPERATION`", parseText)
	parsedFlag(cmd, &f.second, "second-account", "try a used key as this `TARGET`: the same API under other credentials", parseName)
	parsedFlag(cmd, &f.KeyWait, "key-wait", "try keys again at ages up to this `DURATION`", parseTimeout)
	cmd.Flags().Var(&parsed[time.Duration]{into: &f.Wait, parse: parseTimeout, text: duration.Format(f.Wait)}, "wait", "give a write this `DURATION` to show")
	cmd.Flags().StringArrayVar(&f.Deletes, "delete", nil, "clean up with this delete `OPERATION`; give it again for what --other creates")
	cmd.Flags().BoolVar(&f.yes, "yes", false, "really write to the target")
	return cmd
}

func (f *probeFlags) prepare(cmd *cobra.Command) (*probe.Probe, error) {
	cfg, err := loadConfig(f.configs)
	if err != nil {
		return nil, err
	}
	if f.Target, err = namedTarget(cfg, f.target); err != nil {
		return nil, err
	}
	if f.second != "" {
		if f.SecondAccount, err = namedTarget(cfg, f.second); err != nil {
			return nil, err
		}
	}
	entries, err := readIntentsFor(cmd, f.file, f.user)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		in, err := intent.Parse(e.raw)
		if err != nil {
			return nil, err
		}
		f.Intents = append(f.Intents, in)
	}
	return probe.New(f.Options)
}

func (g *globals) runProbe(cmd *cobra.Command, p *probe.Probe, agreed bool) error {
	out := cmd.OutOrStdout()
	var err error
	switch {
	case !g.json:
		_, err = io.WriteString(out, p.Plan().Text())
	case !agreed:
		err = report.JSON(out, map[string]probe.Plan{"plan": p.Plan()})
	}
	if err != nil {
		return err
	}
	if !agreed {
		return usageError("Nothing was sent. Add --yes to go ahead.")
	}
	result := p.Run(cmd.Context(), func(step string) {
		if !g.json {
			fmt.Fprintf(cmd.ErrOrStderr(), "%s…\n", step)
		}
	})
	if g.json {
		err = report.JSON(out, result)
	} else {
		_, err = io.WriteString(out, result.Text())
	}
	return errors.Join(err, probeFailure(result))
}

func probeFailure(r probe.Report) error {
	var lines []string
	for _, b := range r.Broken {
		lines = append(lines, fmt.Sprintf("%s declares %s, which does not hold. Remove it from the profile.", b.Operation, b.Guarantee))
	}
	lines = append(lines, r.Mistakes...)
	if r.Stopped != "" {
		lines = append(lines, "The probe stopped because "+r.Stopped+".")
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}
