package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

const aTask = "a task's id, or its key with --agent"

func statusCommand(g *globals) *cobra.Command {
	return showCommand(g, &cobra.Command{
		Use:   "status TASK",
		Short: "Tell what happened to one task",
		Long:  "Tell what happened to one task, with its evidence. TASK is " + aTask + ".\nIt reads the record, so no worker needs to be running.",
		Example: `  worker status launch-post --agent writer
  worker status launch-post --agent writer --json | jq .resource`,
	}, false)
}

// showCommand completes cmd to one that prints a task.
func showCommand(g *globals, cmd *cobra.Command, withIntent bool) *cobra.Command {
	var owner task.Owner
	keyFlags(cmd, &owner)
	cmd.Args = needs(aTask)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return g.withService(cmd, func(svc *operators.Service) error {
			ref := refer(args[0], owner)
			c, err := svc.Find(cmd.Context(), ref)
			if err != nil {
				return explainRef(ref, err)
			}
			if !withIntent {
				c.Intent = nil
			}
			detail := report.WithIntent(c.Verdict, c.Intent)
			behind, more, err := svc.Behind(cmd.Context(), c)
			if err != nil { // the account is still worth having
				fmt.Fprintln(cmd.ErrOrStderr(), "Cannot tell which tasks wait for this one:", report.Line(err.Error()))
			}
			detail.SetWaiters(behind, more)
			if withIntent && c.Verdict.Status == wire.AwaitingApproval {
				detail.Screen = screenOf(cmd, svc, c)
			}
			if g.json {
				return report.JSON(cmd.OutOrStdout(), detail)
			}
			return report.Account(cmd.OutOrStdout(), detail)
		})
	}
	return cmd
}

// screenOf gets what a person must see to approve a task, and remembers it for "review approve".
// The account is worth having without it, so a failure is only a warning.
func screenOf(cmd *cobra.Command, svc *operators.Service, item service.Item) *operators.Screen {
	const fallback = "An approval covers the request and the resource as they were when the task began to wait."
	screen, screenErr := svc.Screen(cmd.Context(), item)
	err := rememberShown(item, screen.Shown) // an empty text replaces what an earlier command has shown
	if screenErr != nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "Cannot show the request: %s. %s\n", report.Line(screenErr.Error()), fallback)
		return nil
	}
	if err != nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "Cannot remember what is shown: %s. %s\n", report.Line(err.Error()), fallback)
	}
	return &screen
}

func keyFlags(cmd *cobra.Command, owner *task.Owner) {
	parsedFlag(cmd, &owner.Agent, "agent", "take TASK as a key of this `AGENT`", parseName)
	userFlag(cmd, &owner.User, "the end `USER` whose key or task it is")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
}

func refer(arg string, owner task.Owner) service.Ref {
	if owner.Agent == "" {
		return service.Ref{Task: arg, User: owner.User}
	}
	return service.Ref{Agent: owner.Agent, User: owner.User, Key: arg}
}

// explainRef says what to try when a task was not found, and leaves other errors as they are.
func explainRef(ref service.Ref, err error) error {
	switch cancelled, isCancelled := errors.AsType[*task.CancelledKey](err); {
	case !errors.Is(err, service.ErrNoTask):
		return err
	case isCancelled:
		return fmt.Errorf("agent %s has no task with the key %q: %w, so its intent will not be sent", ref.Agent, ref.Key, cancelled)
	case ref.Agent == "":
		return fmt.Errorf("no task has the id %q.\nIf that is a key, add --agent. \"worker tasks\" lists the tasks", ref.Task)
	default:
		return fmt.Errorf("agent %s has no task with the key %q.\n"+
			"No such intent is queued either. It may have been invalid: see \"worker dlq list\". If that is a task's id, leave out --agent.\n"+
			"An end user's key needs their --user-id", ref.Agent, ref.Key)
	}
}
