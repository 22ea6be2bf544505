package main

import (
	"fmt"
	"io"
	"iter"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/service/operators"
)

type verifications = iter.Seq2[operators.Verification, error]

func verifyCommand(g *globals) *cobra.Command {
	var s selection
	cmd := &cobra.Command{
		Use:   "verify [TASK]",
		Short: "Read confirmed writes again, to see whether they are still there",
		Long: `Have the workers read confirmed writes again: one TASK, those that the filters pick, or all.
Each is unchanged, changed, gone or unknown, by its compared fields alone. Nothing is written to a
target, and no verdict changes. TASK is ` + aTask + `.

The exit code is 3 if any is changed or gone.`,
		Example: `  worker verify launch-post --agent writer
  worker verify --target blog --since 7d --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && (args[0] == "" || s != selection{filter: s.ownerOnly()}) {
				return usageError("Give either TASK, which is %s, or filters.", aTask)
			}
			return g.withService(cmd, func(svc *operators.Service) error {
				if len(args) == 0 {
					return g.verifyMatching(cmd, svc, s)
				}
				ref := refer(args[0], s.owner())
				found, err := svc.Verify(cmd.Context(), ref)
				if err != nil {
					return explainRef(ref, err)
				}
				return g.printVerifications(cmd.OutOrStdout(), operators.Each([]operators.Verification{found}), func() {})
			})
		},
	}
	s.register(cmd, wire.Confirmed)
	cmd.Flags().Lookup("agent").Usage += "; with TASK, take that as its key"
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	return cmd
}

func (g *globals) verifyMatching(cmd *cobra.Command, svc *operators.Service, s selection) error {
	var ids []string
	s.filter.Status = wire.Confirmed
	for v, err := range first(s.limit, svc.Verdicts(cmd.Context(), operators.Tasks, s.filter)) {
		if err != nil {
			return err
		}
		ids = append(ids, v.Task)
	}
	progress := g.progress(cmd, "verify", len(ids))
	defer progress.Close()
	return g.printVerifications(cmd.OutOrStdout(), svc.VerifyAll(cmd.Context(), ids, progress.Step), progress.Close)
}

// printVerifications prints all of them as JSON. For people it lists only those that are not
// unchanged, after calling done, and counts the rest.
func (g *globals) printVerifications(w io.Writer, all verifications, done func()) (err error) {
	counts, total := map[operators.Outcome]int{}, 0
	counted := func(yield func(operators.Verification, error) bool) {
		for found, err := range all {
			if err == nil {
				counts[found.Outcome]++
				total++
			}
			if !yield(found, err) {
				return
			}
		}
	}
	if g.json {
		err = report.JSONArray(w, counted)
	} else {
		var t report.Table
		t.Row("TASK", "OUTCOME", "KEY", "DETAIL")
		for found, failure := range counted {
			err = failure
			if err == nil && found.Outcome != operators.Unchanged {
				t.Row(found.Task, string(found.Outcome), found.Key, found.Detail)
			}
		}
		done()
		if total > counts[operators.Unchanged] {
			fmt.Fprintln(w, t.String())
		}
		fmt.Fprintf(w, "%s checked: %d unchanged, %d changed, %d gone, %d unknown.\n", report.Count(total, "task"),
			counts[operators.Unchanged], counts[operators.Changed], counts[operators.Gone], counts[operators.Unknown])
	}
	if err == nil && counts[operators.Changed]+counts[operators.Gone] > 0 {
		return &exitError{code: exitNotConfirmed}
	}
	return err
}
