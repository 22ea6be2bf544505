package main

import (
	"iter"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

type verdicts = iter.Seq2[wire.Verdict, error]

// selection holds the flags that pick tasks from a list.
type selection struct {
	filter operators.Filter
	limit  int
}

func (s *selection) register(cmd *cobra.Command, statuses ...wire.Status) {
	choiceFlag(cmd, &s.filter.Status, "status", "only tasks with this `STATUS`", statuses)
	choiceFlag(cmd, &s.filter.Reason, "reason", "only tasks with this `REASON`", wire.Reasons())
	parsedFlag(cmd, &s.filter.Agent, "agent", "only tasks of this `AGENT`", parseName)
	userFlag(cmd, &s.filter.User, "only tasks of this end `USER`")
	parsedFlag(cmd, &s.filter.Target, "target", "only tasks for this `TARGET`", parseName)
	parsedFlag(cmd, &s.filter.Since, "since", "only tasks changed since `WHEN`: 2h, 7d, 2026-01-05 or an RFC 3339 time", parseSince)
	parsedFlag(cmd, &s.filter.Until, "until", "only tasks last changed by `WHEN`, in the same forms; a date includes its whole day", parseUntil)
	parsedFlag(cmd, &s.limit, "limit", "at most the oldest `N`", parsePositive)
}

// owner is whose key a TASK is, in a command that takes either that or filters.
func (s *selection) owner() task.Owner { return task.Owner{Agent: s.filter.Agent, User: s.filter.User} }

// ownerOnly is the filter without all that cannot go with a TASK.
func (s *selection) ownerOnly() operators.Filter {
	return operators.Filter{Agent: s.filter.Agent, User: s.filter.User}
}

// first ends a list after limit items, unless that is zero.
func first[T any](limit int, all iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		n := 0
		for v, err := range all {
			n++
			if !yield(v, err) || n == limit {
				return
			}
		}
	}
}

func (g *globals) printList(cmd *cobra.Command, list verdicts, none string) error {
	if g.json {
		return report.JSONArray(cmd.OutOrStdout(), list)
	}
	return report.Verdicts(cmd.OutOrStdout(), list, none)
}

// listCommand completes cmd to one that prints a queue, whose tasks have these statuses.
func listCommand(g *globals, cmd *cobra.Command, view operators.View, none string, statuses ...wire.Status) *cobra.Command {
	var s selection
	s.register(cmd, statuses...)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return g.withService(cmd, func(svc *operators.Service) error {
			return g.printList(cmd, first(s.limit, svc.Verdicts(cmd.Context(), view, s.filter)), none)
		})
	}
	return cmd
}
