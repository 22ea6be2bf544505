package main

import (
	"errors"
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
link is then only the console's address.

On the store of "worker wrap", while no wrap runs, this command serves the console itself until Ctrl-C.`,
		Example: `  worker console
  worker console --config /home/me/github.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := g.connectOperator(cmd)
			if err != nil {
				return err
			}
			defer c.Close()
			link, err := web.AskForLink(cmd.Context(), c.Conn)
			if errors.Is(err, web.ErrNoConsole) && c.desktop != nil {
				return g.serveConsole(cmd, c)
			}
			if err != nil {
				return err
			}
			return g.printLink(cmd, link)
		},
	}
}

// serveConsole is for the store of "worker wrap" while no wrap runs. It returns at a signal.
func (g *globals) serveConsole(cmd *cobra.Command, c connection) error {
	ctx := cmd.Context()
	if err := c.desktop.ServeConsole(ctx); err != nil {
		return err
	}
	link, err := web.AskForLink(ctx, c.Conn)
	if err != nil {
		return err
	}
	if err := g.printLink(cmd, link); err != nil {
		return err
	}
	if !g.json {
		fmt.Fprintln(cmd.ErrOrStderr(), "No wrap is running, so this command serves the console. Ctrl-C ends it.")
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-c.desktop.Failed():
		return err
	}
}

func (g *globals) printLink(cmd *cobra.Command, link web.Link) error {
	if g.json {
		return report.JSON(cmd.OutOrStdout(), link)
	}
	if !link.SignsIn {
		fmt.Fprintln(cmd.ErrOrStderr(), `Sign in there with the token of a viewer or a reviewer from "access".`)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), report.Line(link.URL))
	return err
}
