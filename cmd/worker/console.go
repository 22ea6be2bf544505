package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/worker/web"
)

func consoleCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "console",
		Short: "Print a new link that signs in to the console",
		Long: `Print a link to the console of a worker on this machine. It signs in once, within an hour, as the
user who runs that worker.

If the worker listens beyond loopback, or "access" lists people, they sign in with their tokens. The
link is then only the console's address.`,
		Example: `  worker console
  worker console --config /home/me/github.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			nc, err := g.connect(cmd, g.connectOptions(cmd))
			if err != nil {
				return err
			}
			defer nc.Close()
			link, err := web.AskForLink(cmd.Context(), nc)
			if err != nil {
				return err
			}
			if g.json {
				return report.JSON(cmd.OutOrStdout(), link)
			}
			if !link.SignsIn {
				fmt.Fprintln(cmd.ErrOrStderr(), `Sign in there with the token of a viewer or a reviewer from "access".`)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), report.Line(link.URL))
			return err
		},
	}
}
