package main

import (
	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

func dlqCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dlq",
		Short: "Read, replay and discard dead letters",
		Long: `A dead letter is an intent that could not be carried out, and changed nothing.
TASK is ` + aTask + ".",
		Example: `  worker dlq list
  worker dlq replay --target blog --reason unauthorized`,
	}
	cmd.AddCommand(
		listCommand(g, &cobra.Command{
			Use:     "list",
			Short:   "List dead letters, oldest first",
			Example: "  worker dlq list --reason invalid_intent --since 1d",
		}, operators.DeadLetters, "No dead letters.", wire.DeadLetter, wire.Rejected),
		showCommand(g, &cobra.Command{
			Use:     "show TASK",
			Short:   "Show a dead letter with its cause and its intent",
			Example: "  worker dlq show launch-post --agent writer",
		}, true),
		bulkCommand(g, &cobra.Command{
			Use:   "replay [TASK...]",
			Short: "Try dead letters again, once their cause is fixed",
			Long:  "Try dead letters again. Invalid intents are never replayed: correct and submit them." + picking,
			Example: `  worker dlq replay --target blog --reason unauthorized --dry-run
  worker dlq replay --all --limit 100`,
		}, task.Replay, "replay", "replayed"),
		bulkCommand(g, &cobra.Command{
			Use:     "discard [TASK...]",
			Short:   "Give dead letters up",
			Long:    "Give dead letters up. Their tasks end as rejected / discarded, which cannot be undone." + picking,
			Example: `  worker dlq discard --reason invalid_intent --note "Fixed in the agent."`,
		}, task.Discard, "discard", "discarded"),
	)
	return cmd
}

func bulkCommand(g *globals, cmd *cobra.Command, action task.Action, verb, done string) *cobra.Command {
	b := &bulk{view: operators.DeadLetters, noun: "dead letter", verb: verb, done: done}
	b.decision.Action = action
	b.register(cmd, wire.DeadLetter, wire.Rejected)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return b.run(g, cmd, args) }
	return cmd
}
