package main

import (
	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

func reviewCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "review",
		Short: "Approve writes, and settle those that could not be proved",
		Long:  "The queue for people: tasks that are awaiting_approval or needs_review.\nTASK is " + aTask + ".",
		Example: `  worker review list
  worker review show launch-post --agent writer
  worker review approve launch-post --agent writer`,
	}
	cmd.AddCommand(
		listCommand(g, &cobra.Command{
			Use:     "list",
			Short:   "List the tasks that wait for a person, oldest first",
			Example: "  worker review list --status needs_review --target blog",
		}, operators.Reviews, "No task waits for a person.", wire.AwaitingApproval, wire.NeedsReview),
		showCommand(g, &cobra.Command{
			Use:     "show TASK",
			Short:   "Show a task with its intent, its evidence, what differs, and what an approval would cover",
			Example: "  worker review show launch-post --agent writer",
		}, true),
		approvalCommand(g, &cobra.Command{
			Use:     "approve TASK",
			Short:   "Let a write that awaits approval be sent",
			Example: `  worker review approve launch-post --agent writer --note "Legal agreed."`,
		}, task.Approve, "Approved"),
		approvalCommand(g, &cobra.Command{
			Use:     "decline TASK",
			Short:   "Refuse a write that awaits approval",
			Example: `  worker review decline launch-post --agent writer --note "Not before Monday."`,
		}, task.Decline, "Declined"),
		resolveCommand(g),
	)
	return cmd
}

func approvalCommand(g *globals, cmd *cobra.Command, action task.Action, done string) *cobra.Command {
	var owner task.Owner
	c := decider{decision: service.Decision{Action: action}}
	c.register(cmd)
	keyFlags(cmd, &owner)
	cmd.Args = needs(aTask)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return c.decideOne(g, cmd, refer(args[0], owner), done)
	}
	return cmd
}
