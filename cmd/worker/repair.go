package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/tools/backup"
)

func repairCommand(g *globals) *cobra.Command {
	var store storeFlags
	var options backup.Options
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Rebuild the tasks that a store has lost",
		Long: `Rebuild the tasks that a store has lost, from their verdicts. Run it when a worker refuses to start
and names this command. Stop every worker first. Without --nats it works on the data folder of an
embedded server, as "worker run" would use it.

A finished task comes back as it was. One whose last verdict is not final comes back as needs_review.
Every other unfinished task and stored intent may have been sent, so workers look for its write first,
send it only on a ground that its profile guarantees, and otherwise ask a person.`,
		Example: `  worker repair --config targets/ --data writeproof-data
  worker repair --config targets/ --nats nats://nats.internal:4222`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Config, err = loadConfig(store.configs); err != nil {
				return err
			}
			return store.open(g, cmd, store.given() || g.nats == "", func(nc *nats.Conn) error {
				repaired, err := backup.Repair(cmd.Context(), nc, options)
				if err != nil {
					return err
				} else if g.json {
					return report.JSON(cmd.OutOrStdout(), repaired)
				}
				_, err = io.WriteString(cmd.OutOrStdout(), describeRepair(repaired))
				return err
			})
		},
	}
	store.register(cmd, "repair the embedded server's store in `DIR` (default without --nats: the one that \"worker run\" uses)")
	cmd.Flags().BoolVar(&options.NoResend, "no-resend", false, "rely on no guarantee, because a profile has changed since the oldest unfinished task was stored")
	return cmd
}

func describeRepair(r backup.Repaired) string {
	text := fmt.Sprintf("Rebuilt %s, and %s for review.\n%s may have been sent, and will be looked for.\n",
		report.Count(r.Finished, "finished task"), report.Count(r.ForReview, "task"), report.Count(r.InDoubt, "other task"))
	list := func(ids []string, meaning string) {
		if len(ids) > 0 {
			text += "\n" + meaning + "\n  " + strings.Join(ids, "\n  ") + "\n"
		}
	}
	list(r.Unlocked, "These tasks no longer hold their resource, so another key could write it a second time. Review them first:")
	list(r.Vanished, "These tasks waited for others, and cannot be rebuilt. They get no verdict unless their agents send them again:")
	return text + "\nA repair does not bring back cancelled keys that had no task, or what duplicate_window and superseded go by.\n" +
		"Start the workers, then see: worker review list\n"
}
