package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/config/duration"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

// decider holds the flags that every decision takes.
type decider struct {
	decision service.Decision
	timeout  time.Duration
}

func (c *decider) register(cmd *cobra.Command) {
	parsedFlag(cmd, &c.decision.Revision, "revision", "refuse unless the task is at revision `N` (default: its current one)", parsePositive)
	c.registerWithoutRevision(cmd)
}

func (c *decider) registerWithoutRevision(cmd *cobra.Command) {
	c.decision.By = userName()
	parsedFlag(cmd, &c.decision.By, "by", "the `NAME` to record (default: your user name)", parseText)
	cmd.Flags().StringVar(&c.decision.Note, "note", "", "`TEXT` to record with the decision")
	timeoutFlag(cmd, &c.timeout, 15*time.Second, "the `DURATION` to wait for a worker to apply a decision")
}

func userName() string {
	if me, err := user.Current(); err == nil && me.Username != "" {
		return me.Username
	}
	return cmp.Or(os.Getenv("USER"), fmt.Sprintf("uid %d", os.Getuid()))
}

func (c *decider) explainTimeout(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("gave up after %s: %w", duration.Format(c.timeout), err)
	}
	return err
}

// decideOne makes the decision about one task and prints where that leaves it.
func (c *decider) decideOne(g *globals, cmd *cobra.Command, ref service.Ref, done string) error {
	return g.withService(cmd, func(svc *operators.Service) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), c.timeout)
		defer cancel()
		if c.decision.Action == task.Approve {
			if err := c.approveAsShown(ctx, svc, ref); err != nil {
				return explainRef(ref, c.explainTimeout(err))
			}
		}
		v, err := svc.Decide(ctx, ref, c.decision)
		if refused, ok := errors.AsType[*service.RefusedError](err); ok {
			return explainRefusal(v, refused)
		} else if err != nil {
			return explainRef(ref, c.explainTimeout(err))
		}
		if g.json {
			return report.JSON(cmd.OutOrStdout(), v)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s. Task %s is now %s.\n", done, report.Line(v.Task), report.State(v))
		if missing := v.Approvals.Missing(); err == nil && v.Status == wire.AwaitingApproval && missing > 0 {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "It needs %s by other people.\n", report.Count(missing, "more approval"))
		} else if err == nil && v.Status.Active() {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Follow it with: worker status %s\n", report.Line(v.Task))
		}
		return err
	})
}

// approveAsShown makes the decision cover what "review show" has shown this user, if it has.
func (c *decider) approveAsShown(ctx context.Context, svc *operators.Service, ref service.Ref) error {
	item, err := svc.Get(ctx, ref)
	if err != nil {
		return err
	}
	c.decision.Revision = cmp.Or(c.decision.Revision, item.Verdict.Revision)
	c.decision.Shown, err = recallShown(item)
	return err
}

// explainRefusal says why the worker did not take a person's word that a write is there.
func explainRefusal(v wire.Verdict, refused *service.RefusedError) error {
	text := fmt.Sprintf("Refused: %s.\nTask %s stays %s.\n", strings.TrimSuffix(report.Line(refused.Reason), "."), v.Task, report.State(v))
	if len(refused.Diff) > 0 {
		text += "\nWhat differs (- sent, + found)\n" + report.Indent("  ", report.Differences(refused.Diff)) + "\n"
	}
	return errors.New(text + "Check the id. If you are sure that this is the write, add --force.")
}
