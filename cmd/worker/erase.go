package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/service/operators"
)

func eraseCommand(g *globals) *cobra.Command {
	request := operators.EraseRequest{By: userName()}
	cmd := &cobra.Command{
		Use:   "erase --user-id USER",
		Short: "Remove an end user's data from the store",
		Long: `Cancel an end user's writes that have not been made. Then remove from each of their finished tasks
all that came from the agent or the target, and remove their invalid intents. Hashes, names, statuses
and times stay, so a repeat of an intent still writes nothing. Nothing is changed at any target.

Stop the agents' work for the user first. It is safe to stop the command and to run it again.
The exit code is 4 if tasks are left that wait for a person, and otherwise 5 if any is still under way.`,
		Example: `  worker erase --user-id u-1042 --dry-run
  worker erase --user-id u-1042 --note "Request 381"`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			request.Progress = func(stage string, total int) operators.Stage { return g.progress(cmd, stage, total) }
			return g.withService(cmd, func(svc *operators.Service) error {
				result, err := svc.Erase(cmd.Context(), request)
				if err != nil {
					return fmt.Errorf("%w.\nThe erasure is unfinished: run the command again", err)
				}
				if g.json {
					err = report.JSON(cmd.OutOrStdout(), result)
				} else {
					err = printErasure(cmd.OutOrStdout(), result, request.DryRun)
				}
				switch {
				case err != nil || request.DryRun:
					return err
				case len(result.Waiting) > 0:
					return &exitError{code: exitNeedsPerson}
				case len(result.UnderWay) > 0:
					return &exitError{code: exitNoVerdict}
				}
				return nil
			})
		},
	}
	userFlag(cmd, &request.Owner.User, "the end `USER` to erase")
	cobra.CheckErr(cmd.MarkFlagRequired("user-id"))
	parsedFlag(cmd, &request.Owner.Agent, "agent", "only the tasks of this `AGENT`", parseName)
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "count what would be erased, and change nothing")
	parsedFlag(cmd, &request.By, "by", "the `NAME` to record (default: your user name)", parseText)
	cmd.Flags().StringVar(&request.Note, "note", "", "`TEXT` to record in each erased task; it must not name the user")
	timeoutFlag(cmd, &request.Patience, 15*time.Second, "the `DURATION` to wait for writes that are under way")
	return cmd
}

func printErasure(w io.Writer, e operators.Erasure, dryRun bool) error {
	format := "Erased %s, of which %d had to be cancelled first. Removed %s.\n"
	if dryRun {
		format = "Would erase %s, of which %d would be cancelled first, and remove %s. Nothing was changed.\n"
	}
	if _, err := fmt.Fprintf(w, format, report.Count(e.Erased, "task"), e.Cancelled, report.Count(e.Refused, "refused intent")); err != nil {
		return err
	}
	if err := printLeft(w, e.Waiting, `These wait for a person. Settle them with "worker review", and erase again:`); err != nil {
		return err
	}
	return printLeft(w, e.UnderWay, "These are under way, or wait for a worker. Erase again when they have ended:")
}

func printLeft(w io.Writer, left []wire.Verdict, heading string) error {
	if len(left) == 0 {
		return nil
	}
	var t report.Table
	t.Row("TASK", "STATUS", "AGENT", "TARGET", "SUMMARY")
	for _, v := range left {
		t.Row(v.Task, report.State(v), v.Agent, v.Target, v.Summary)
	}
	_, err := fmt.Fprintf(w, "\n%s\n%s", heading, t.String())
	return err
}
