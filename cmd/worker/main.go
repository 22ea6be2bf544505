// Command worker runs Writeproof, and is how people submit, inspect and settle its tasks.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/internal/api/report"
)

// Exit codes. The last three report on tasks, and not on the command itself.
const (
	exitDone         = 0
	exitFailed       = 1
	exitUsage        = 2
	exitNotConfirmed = 3
	exitNeedsPerson  = 4
	exitNoVerdict    = 5
)

func main() {
	ctx, stop := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		stop()
		<-signals
		os.Exit(exitFailed) // as safe as any crash: another worker reconciles what was in flight
	}()
	os.Exit(execute(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// execute runs one command line and returns its exit code.
func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	g := new(globals)
	root := rootCommand(g)
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.InitDefaultCompletionCmd()
	markFailures(root)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	code, message := exitUsage, strings.TrimSpace(err.Error()) // cobra's own errors are all about usage
	if exit, ok := errors.AsType[*exitError](err); ok {
		code = exit.code
	}
	if code == exitUsage {
		message += fmt.Sprintf("\nSee %q.", cmd.CommandPath()+" --help")
	}
	switch {
	case message == "":
	case g.json:
		_ = report.JSON(stderr, map[string]string{"error": message}) // nowhere left to report to
	default:
		fmt.Fprintln(stderr, report.Lines(strings.ReplaceAll(message, "\t", "  ")))
	}
	return code
}

func rootCommand(g *globals) *cobra.Command {
	root := &cobra.Command{
		Use:   "worker",
		Short: "Writeproof makes HTTP writes for agents and proves what happened",
		Long: `Writeproof writes to an HTTP API or an MCP server on an agent's behalf, and then says whether
something was created, whether the remote content is this version, and what should happen next.

Exit codes: 0 done, 1 failed, 2 wrong usage. "submit --wait" also gives 3 for a final verdict
other than confirmed, 4 for one that needs a person, and 5 for none in time. "cancel" gives 3
if it is too late, and "verify" if a write has changed or gone.`,
		Example: `  worker demo
  worker init && worker run
  worker submit intent.json --agent writer --target blog --wait`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	g.register(root.PersistentFlags())
	root.AddCommand(
		demoCommand(g),
		initCommand(g),
		checkCommand(g),
		runCommand(g),
		g.findsWorker(submitCommand(g)),
		g.findsWorker(statusCommand(g)),
		g.findsWorker(cancelCommand(g)),
		g.findsWorker(tasksCommand(g)),
		g.findsWorker(exportCommand(g)),
		g.findsWorker(verifyCommand(g)),
		g.findsWorker(eraseCommand(g)),
		g.findsWorker(reviewCommand(g)),
		g.findsWorker(dlqCommand(g)),
		g.findsWorker(targetsCommand(g)),
		g.findsWorker(consoleCommand(g)),
		probeCommand(g),
		wrapCommand(g),
		mcpCommand(g),
		backupCommand(g),
		restoreCommand(g),
		repairCommand(g),
		benchCommand(g),
	)
	return root
}

// releaseVersion is set by scripts/release, through the linker.
var releaseVersion string

func version() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

// exitError ends the program with its code. With an empty message nothing more is printed.
type exitError struct {
	code    int
	message string
}

func (e *exitError) Error() string { return e.message }

func usageError(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Sprintf(format, args...)}
}

// markFailures tells the errors of commands at work from cobra's, and makes a group of commands
// refuse a missing or mistyped subcommand, for which cobra would print help and report success.
func markFailures(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		markFailures(sub)
	}
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			err := run(cmd, args)
			if _, marked := errors.AsType[*exitError](err); err == nil || marked {
				return err
			}
			return &exitError{exitFailed, err.Error()}
		}
	} else if cmd.HasParent() && cmd.HasSubCommands() {
		cmd.Args = cobra.NoArgs
		cmd.RunE = func(cmd *cobra.Command, _ []string) error {
			var names []string
			for _, sub := range cmd.Commands() {
				names = append(names, sub.Name())
			}
			return usageError("%q needs one of: %s.", cmd.CommandPath(), strings.Join(names, ", "))
		}
	}
}

// needs accepts exactly one argument, and names it when it is missing.
func needs(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return usageError("%q takes one argument: %s.", cmd.CommandPath(), what)
		}
		return nil
	}
}
