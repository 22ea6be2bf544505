package main

import (
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/tools/backup"
)

func restoreCommand(g *globals) *cobra.Command {
	var store storeFlags
	var options backup.Options
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring a backup back, on a server that holds no tasks",
		Long: `Bring a backup back, on a server that holds no tasks. Stop every worker first, those of the lost
system too. Without --nats it fills the data folder of an embedded server, as "worker run" would use it.

Whatever was unfinished may have been sent since the backup. So workers look for each such write
first, send it only on a ground that its profile guarantees, and otherwise ask a person. Keys that
were first used after the backup are unknown: an agent that sends one again causes a second write.`,
		Example: `  worker restore nightly.backup --config targets/ --nats nats://nats.internal:4222
  worker restore nightly.backup --data new-data && worker run --data new-data`,
		Args: needs(`a file that "worker backup" wrote`),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return fmt.Errorf("cannot read the backup: %w", err)
			}
			defer file.Close()
			b, err := backup.Open(file)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			if options.Config, err = loadConfig(store.configs); err != nil {
				return err
			}
			return store.open(g, cmd, store.given() || g.nats == "", func(nc *nats.Conn) error {
				progress := g.progress(cmd, "restore", b.Messages)
				options.Step = progress.Step
				restored, err := b.Restore(cmd.Context(), nc, options)
				progress.Close()
				if err != nil {
					return err
				} else if g.json {
					return report.JSON(cmd.OutOrStdout(), restored)
				}
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "Restored %s, as of %s.\n%s may have been sent since, and will be looked for. "+
					"Start the workers, then see: worker review list\n",
					describeBackup(restored.Contents), restored.Began.Format(time.RFC3339), report.Count(restored.InDoubt, "task"))
				return err
			})
		},
	}
	store.register(cmd, "fill the embedded server's store in `DIR` (default without --nats: the one that \"worker run\" uses)")
	cmd.Flags().BoolVar(&options.NoResend, "no-resend", false, "rely on no guarantee, because a profile has changed since the backup")
	return cmd
}
