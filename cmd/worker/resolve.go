package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

// resolution is one way to settle a review. One with a verb can be applied to many tasks at once.
type resolution struct {
	action            task.Action
	flag, usage, done string
	verb, bulkDone    string
	chosen            bool
}

func resolveCommand(g *globals) *cobra.Command {
	b := &bulk{view: operators.Reviews, noun: "review"}
	resolutions := []*resolution{
		{action: task.Written, flag: "written", usage: "the write is there: confirm it, reading it back where that is possible", done: "Recorded as written"},
		{action: task.NotWritten, flag: "not-written", usage: "the write is not there: send it again", done: "Recorded as not written"},
		{action: task.Recheck, flag: "recheck", usage: "have the worker look again", done: "Asked to look again", verb: "recheck", bulkDone: "sent for a recheck"},
		{action: task.Abandon, flag: "abandon", usage: "close the task; the write may be there", done: "Abandoned", verb: "abandon", bulkDone: "abandoned"},
	}
	cmd := &cobra.Command{
		Use:   "resolve [TASK...] (--written [--id ID] [--force] | --not-written | --recheck | --abandon)",
		Short: "Settle a task whose outcome could not be proved",
		Long: `Settle a task that is needs_review. Look at the target first: --not-written sends the write
again on your word, and makes a duplicate if it was there.

--recheck and --abandon also take many tasks.` + picking,
		Example: `  worker review resolve launch-post --agent writer --written --id 17
  worker review resolve launch-post --agent writer --not-written --revision 4
  worker review resolve --recheck --target blog --since 2h`,
		RunE: func(cmd *cobra.Command, args []string) error {
			chosen := slices.DeleteFunc(slices.Clone(resolutions), func(r *resolution) bool { return !r.chosen })
			if len(chosen) != 1 {
				return usageError("Give exactly one of --written, --not-written, --recheck and --abandon.")
			}
			r := chosen[0]
			b.decision.Action, b.verb, b.done = r.action, r.verb, r.bulkDone
			oneTask := len(args) == 1 && args[0] != "" && !b.all && !b.dryRun && b.selection == selection{filter: b.ownerOnly()}
			switch {
			case b.decision.ResourceID != "" && r.action != task.Written:
				return usageError("--id names what was written, so it goes only with --written.")
			case b.decision.Force && r.action != task.Written:
				return usageError("--force confirms a write that cannot be verified, so it goes only with --written.")
			case oneTask:
				return b.decideOne(g, cmd, refer(args[0], b.owner()), r.done)
			case r.verb == "":
				return usageError("--%s is your word about one write, so it takes one argument and no filter: %s.", r.flag, aTask)
			}
			return b.run(g, cmd, args)
		},
	}
	for _, r := range resolutions {
		cmd.Flags().BoolVar(&r.chosen, r.flag, false, r.usage)
	}
	parsedFlag(cmd, &b.decision.ResourceID, "id", "with --written: the resource's `ID` at the target", parseText)
	cmd.Flags().BoolVar(&b.decision.Force, "force", false, "with --written: confirm even if that resource is missing or has other content")
	b.register(cmd, wire.NeedsReview)
	return cmd
}
