package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/tools/demo"
)

func demoCommand(g *globals) *cobra.Command {
	var serve bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show Writeproof at work, with nothing set up",
		Long: `Play ten things that go wrong with writes, once with a plain retrying client and once through
a real worker, and show what the API holds after each. Then play three of them again with the
plain client behind the proxy, and run a chain of three steps.

The demo brings its own NATS server and API, on free loopback ports and in a temporary folder
that it removes. It never uses --nats or your configuration.`,
		Example: `  worker demo
  worker demo --serve`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := g.runDemo(cmd, serve)
			if err != nil && cmd.Context().Err() != nil {
				return errors.New("the demo was interrupted")
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&serve, "serve", false, "keep running, with a task in each queue, and print a link to the console and commands to try")
	return cmd
}

// demoOutput is what --json prints.
type demoOutput struct {
	demo.Result
	Serve *demo.Tour `json:"serve,omitempty"`
}

func (g *globals) runDemo(cmd *cobra.Command, serve bool) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	if !g.json {
		fmt.Fprint(out, demo.Introduction)
	}
	d, err := demo.Start(ctx, g.logger(cmd.ErrOrStderr(), zerolog.ErrorLevel))
	if err != nil {
		return err
	}
	defer d.Close()
	shown, err := playDemo(ctx, d, serve)
	if err != nil {
		return err
	}
	if err := g.printDemo(out, shown); err != nil {
		return err
	}
	if _, harmed := shown.Harmed(); harmed > 0 {
		return fmt.Errorf("the worker went wrong in %s. That is a bug: please report it, with the output of --json", report.Count(harmed, "case"))
	}
	if !shown.Chain.Whole {
		return errors.New("the worker went wrong in the chain. That is a bug: please report it, with the output of --json")
	}
	if serve {
		<-ctx.Done()
	}
	return nil
}

func playDemo(ctx context.Context, d *demo.Demo, serve bool) (shown demoOutput, err error) {
	var touring sync.WaitGroup
	var tourErr error
	if serve {
		shown.Serve = new(demo.Tour)
		touring.Go(func() { *shown.Serve, tourErr = d.Tour(ctx, programName()) })
	}
	shown.Result, err = d.Run(ctx)
	touring.Wait()
	return shown, errors.Join(err, tourErr)
}

func (g *globals) printDemo(w io.Writer, shown demoOutput) error {
	if g.json {
		return report.JSON(w, shown)
	}
	style := demo.Style(report.IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
	next := "\nNext: \"worker demo --serve\" opens the console on this. \"worker init\" starts your own.\n"
	if shown.Serve != nil {
		next = shown.Serve.Text(style)
	}
	_, err := io.WriteString(w, shown.Text(style)+next)
	return err
}

// programName is "worker" if that is how a shell finds this binary, and otherwise its path.
func programName() string {
	self, err := os.Executable()
	if err != nil {
		return os.Args[0]
	}
	found, _ := exec.LookPath("worker") // without one, the Stat below fails
	a, errA := os.Stat(found)
	b, errB := os.Stat(self)
	if errA == nil && errB == nil && os.SameFile(a, b) {
		return "worker"
	}
	return self
}
