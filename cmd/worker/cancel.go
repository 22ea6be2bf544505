package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

func cancelCommand(g *globals) *cobra.Command {
	var owner task.Owner
	var c decider
	cmd := &cobra.Command{
		Use:   "cancel TASK",
		Short: "Stop a write that has not been made",
		Long: `Stop a write that cannot have changed anything: one that is pending, throttled, awaiting approval
or a dead letter. TASK is ` + aTask + `. A key need not have a task yet: its
intent is then cancelled when it comes.

The exit code is 0 if the key has written nothing and never will, and 3 if it is too late.`,
		Example: `  worker cancel launch-post --agent writer --note "Wrong blog."`,
		Args:    needs(aTask),
		RunE: func(cmd *cobra.Command, args []string) error {
			return g.withService(cmd, func(svc *operators.Service) error {
				ctx, cancel := context.WithTimeout(cmd.Context(), c.timeout)
				defer cancel()
				ref := refer(args[0], owner)
				reply, err := svc.Cancel(ctx, ref, c.decision.By, c.decision.Note)
				switch {
				case err != nil:
					return explainRef(ref, c.explainTimeout(err))
				case g.json:
					err = report.JSON(cmd.OutOrStdout(), reply)
				default:
					_, err = fmt.Fprintln(cmd.OutOrStdout(), cancelText(ref, reply))
				}
				if err == nil && !reply.Cancelled {
					return &exitError{code: exitNotConfirmed}
				}
				return err
			})
		},
	}
	c.registerWithoutRevision(cmd)
	keyFlags(cmd, &owner)
	return cmd
}

func cancelText(ref service.Ref, reply wire.CancelReply) string {
	switch v := reply.Verdict; {
	case v == nil:
		return fmt.Sprintf("Cancelled. Agent %s has no task with the key %q yet. If its intent is queued or comes later, nothing will be sent.", ref.Agent, ref.Key)
	case v.Task == "":
		return fmt.Sprintf("Cancelled. The intent of agent %s with the key %q was still queued, and nothing was changed.", ref.Agent, ref.Key)
	case v.Reason == wire.Cancelled:
		return report.Line(task.Attributed(fmt.Sprintf("Cancelled. Task %s is %s, and nothing was changed.", v.Task, report.State(*v)), v.Evidence))
	case reply.Cancelled:
		return report.Line(task.Attributed(fmt.Sprintf("Task %s had already ended as %s, and nothing was changed.", v.Task, report.State(*v)), v.Evidence))
	default:
		return fmt.Sprintf("Too late to cancel. Task %s is %s: %s", report.Line(v.Task), report.State(*v), report.Line(v.Summary))
	}
}
