package main

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/consumer/flow"
)

func targetsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "targets",
		Short: "See, pause and resume the work for each target",
		Example: `  worker targets list
  worker targets pause blog --note "migrating until noon"
  worker targets resume blog`,
	}
	cmd.AddCommand(listTargetsCommand(g), pauseCommand(g), resumeCommand(g))
	return cmd
}

func listTargetsCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the targets, with their backlog and what holds it",
		Example: "  worker targets list --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			targets, err := g.targetsAfter(cmd, func(context.Context, *flow.Board) error { return nil })
			if err != nil {
				return err
			} else if g.json {
				return report.JSON(cmd.OutOrStdout(), targets)
			}
			return printTargets(cmd.OutOrStdout(), targets)
		},
	}
}

func pauseCommand(g *globals) *cobra.Command {
	by, note := userName(), ""
	cmd := &cobra.Command{
		Use:   "pause TARGET",
		Short: "Hold a target's writes on all workers",
		Long: `Hold a target's writes on all workers, until it is resumed. Intents are still accepted and
use up no attempts. Sends in flight finish and are verified.`,
		Example: `  worker targets pause blog --note "migrating until noon"`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return g.changeTarget(cmd, args[0], func(ctx context.Context, b *flow.Board) error { return b.Pause(ctx, args[0], by, note) })
		},
	}
	parsedFlag(cmd, &by, "by", "the `NAME` to record (default: your user name)", parseText)
	cmd.Flags().StringVar(&note, "note", "", "`TEXT` to show with the pause")
	return cmd
}

func resumeCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:     "resume TARGET",
		Short:   "End a pause, and have an open breaker try the target now",
		Example: "  worker targets resume blog",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return g.changeTarget(cmd, args[0], func(ctx context.Context, b *flow.Board) error { return b.Resume(ctx, args[0]) })
		},
	}
}

// changeTarget prints where a change leaves the target.
func (g *globals) changeTarget(cmd *cobra.Command, name string, change func(context.Context, *flow.Board) error) error {
	targets, err := g.targetsAfter(cmd, change)
	if err != nil {
		return err
	}
	targets = slices.DeleteFunc(targets, func(t flow.Status) bool { return t.Target != name })
	if g.json && len(targets) == 1 {
		return report.JSON(cmd.OutOrStdout(), targets[0])
	}
	return printTargets(cmd.OutOrStdout(), targets)
}

func (g *globals) targetsAfter(cmd *cobra.Command, change func(context.Context, *flow.Board) error) ([]flow.Status, error) {
	ctx := cmd.Context()
	c, err := g.connectOperator(cmd)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	board, err := flow.Open(ctx, c.Conn)
	if err != nil {
		return nil, onServer(c.Conn, err)
	}
	if err := change(ctx, board); err != nil {
		return nil, err
	}
	return board.Targets(ctx)
}

func printTargets(w io.Writer, targets []flow.Status) error {
	var table report.Table
	table.Row("TARGET", "STATE", "BREAKER", "BACKLOG", "DETAIL")
	for _, t := range targets {
		state, detail := targetState(t)
		table.Row(t.Target, state, string(t.Breaker), strconv.FormatUint(t.Backlog, 10), detail)
	}
	text := table.String()
	if len(targets) == 0 {
		text = "No targets.\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

// targetState returns the main reason why a target is not running, and a description of all of them.
func targetState(t flow.Status) (state, detail string) {
	var details []string
	add := func(holds bool, name, text string) {
		if holds {
			state, details = cmp.Or(state, name), append(details, text)
		}
	}
	stamp := func(at time.Time) string { return at.Local().Format(time.RFC3339) }
	add(t.Paused, "paused", strings.TrimSuffix("by "+t.PausedBy+" since "+stamp(t.PausedAt)+": "+t.Note, ": "))
	add(!t.Served, "unserved", "no running worker has its profile")
	add(t.Breaker == flow.BreakerOpen, "held", "since "+stamp(t.OpenSince)+"; latest cause: "+t.Cause+"; next trial from "+stamp(t.NextTrial))
	add(!t.ThrottledUntil.IsZero(), "throttled", "the target has asked for a wait; sends are held until "+stamp(t.ThrottledUntil))
	return cmp.Or(state, "running"), cmp.Or(strings.Join(details, "; "), "-")
}
