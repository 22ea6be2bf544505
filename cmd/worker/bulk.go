package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

const picking = `

Pick them by TASK, by filters, or with --all; they are taken oldest first. It is safe to stop the
command and to run it again.`

// bulk is one decision about any number of dead letters or reviews.
type bulk struct {
	view operators.View
	// The words for messages, such as "dead letter", "replay" and "replayed".
	noun, verb, done string

	selection
	decider
	all, dryRun bool
	// invalid counts the invalid intents that a replay skipped.
	invalid int
}

func (b *bulk) register(cmd *cobra.Command, statuses ...wire.Status) {
	b.selection.register(cmd, statuses...)
	b.decider.register(cmd)
	cmd.Flags().Lookup("agent").Usage += "; with TASK, take that as its key"
	cmd.Flags().BoolVar(&b.all, "all", false, "every "+b.noun)
	cmd.Flags().BoolVar(&b.dryRun, "dry-run", false, "list what would be decided, and change nothing")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
}

func (b *bulk) checkUsage(args []string) error {
	switch {
	case len(args) == 0 && !b.all && b.filter == operators.Filter{}:
		return usageError("Say which %ss to %s: a TASK, a filter such as --target, or --all.", b.noun, b.verb)
	case len(args) > 0 && (b.all || b.filter != b.ownerOnly()):
		return usageError("Give either TASK, or filters or --all.")
	case len(args) != 1 && b.decision.Revision != 0:
		return usageError("--revision is about one task, so it needs exactly one TASK.")
	}
	return nil
}

func (b *bulk) run(g *globals, cmd *cobra.Command, args []string) error {
	if err := b.checkUsage(args); err != nil {
		return err
	}
	return g.withService(cmd, func(svc *operators.Service) error { return b.decideAll(g, cmd, svc, args) })
}

func (b *bulk) decideAll(g *globals, cmd *cobra.Command, svc *operators.Service, args []string) error {
	source := b.matching(cmd.Context(), svc)
	if len(args) > 0 {
		source = b.named(cmd.Context(), svc, args)
	}
	// Read the whole list first. Otherwise a task that returns to the queue would be decided again.
	var tasks []wire.Verdict
	for v, err := range first(b.limit, source) {
		if err != nil {
			return err
		}
		tasks = append(tasks, v)
	}

	summary := fmt.Sprintf("%s would be %s.", report.Count(len(tasks), b.noun), b.done)
	var failure error
	if !b.dryRun {
		tasks, failure = b.apply(cmd.Context(), svc, tasks, g.progress(cmd, b.verb, len(tasks)))
		summary = fmt.Sprintf("%s %s.", report.Count(len(tasks), b.noun), b.done)
	}
	if b.invalid > 0 {
		summary += fmt.Sprintf(" %s passed over: those can be read and discarded, never replayed.", report.Count(b.invalid, "invalid intent"))
	}
	if g.json || b.dryRun && len(tasks) > 0 {
		failure = errors.Join(failure, g.printList(cmd, operators.Each(tasks), ""))
	}
	if !g.json {
		fmt.Fprintln(cmd.OutOrStdout(), summary)
	}
	return failure
}

func (b *bulk) matching(ctx context.Context, svc *operators.Service) verdicts {
	filter := b.filter
	if b.view == operators.Reviews {
		filter.Status = wire.NeedsReview // the queue also holds the tasks that await approval
	}
	return func(yield func(wire.Verdict, error) bool) {
		for v, err := range svc.Verdicts(ctx, b.view, filter) {
			if err == nil && b.decision.Action == task.Replay && v.Reason == wire.InvalidIntent {
				b.invalid++
			} else if !yield(v, err) {
				return
			}
		}
	}
}

// named fails on the first task that cannot take the decision, before any is decided.
func (b *bulk) named(ctx context.Context, svc *operators.Service, args []string) verdicts {
	var tasks []wire.Verdict
	for _, arg := range args {
		ref := refer(arg, b.owner())
		c, err := svc.Get(ctx, ref)
		switch v := c.Verdict; {
		case err != nil:
		case b.view == operators.Reviews && v.Status != wire.NeedsReview:
			err = fmt.Errorf("task %s needs no review: it is %s", v.Task, report.State(v))
		case v.Reason == wire.InvalidIntent && b.decision.Action == task.Replay:
			err = fmt.Errorf("%s is an invalid intent, which is never replayed. Correct it and submit it again", v.Task)
		case b.view == operators.DeadLetters && v.Reason != wire.InvalidIntent && v.Status != wire.DeadLetter:
			err = fmt.Errorf("task %s is no dead letter: it is %s", v.Task, report.State(v))
		case b.decision.Revision != 0 && b.decision.Revision != v.Revision:
			err = fmt.Errorf("task %s is at revision %d, not %d. Look at it again with \"worker status\"", v.Task, v.Revision, b.decision.Revision)
		case !slices.ContainsFunc(tasks, func(seen wire.Verdict) bool { return seen.Task == v.Task }):
			tasks = append(tasks, v)
		}
		if err != nil {
			return func(yield func(wire.Verdict, error) bool) { yield(wire.Verdict{}, explainRef(ref, err)) }
		}
	}
	slices.SortStableFunc(tasks, func(a, b wire.Verdict) int { return a.At.Compare(b.At) })
	return operators.Each(tasks)
}

// apply returns the verdicts of the decisions that were applied.
func (b *bulk) apply(ctx context.Context, svc *operators.Service, tasks []wire.Verdict, progress *report.Progress) ([]wire.Verdict, error) {
	defer progress.Close()
	var applied []wire.Verdict
	var failures []string
	err := svc.DecideAll(ctx, tasks, b.decision, b.timeout, func(v wire.Verdict, refusal error) {
		progress.Step()
		if refusal == nil {
			applied = append(applied, v)
		} else {
			failures = append(failures, fmt.Sprintf("%s: %v", v.Task, refusal))
		}
	})
	if err != nil {
		failures = slices.Insert(failures, 0, b.explainTimeout(err).Error())
	}
	if len(failures) > 0 {
		return applied, fmt.Errorf("%d of %d not %s:\n%s", len(tasks)-len(applied), len(tasks), b.done, someOf(failures))
	}
	return applied, nil
}

// someOf keeps a list of failures short enough to read.
func someOf(failures []string) string {
	const most = 10
	if len(failures) > most {
		failures = append(failures[:most:most], fmt.Sprintf("and %d more", len(failures)-most))
	}
	return strings.Join(failures, "\n")
}
