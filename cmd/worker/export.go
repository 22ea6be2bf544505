package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/service/operators"
)

func exportCommand(g *globals) *cobra.Command {
	var s selection
	format := "jsonl"
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write out tasks for an audit, with who decided what",
		Long: `Write one row for each task to standard output, oldest first: its verdict, the decisions that
people made about it, and its intent if that is still kept. A finished task keeps its intent only
under keep_bodies.`,
		Example: `  worker export --since 2026-01-01 --until 2026-01-31 > january.jsonl
  worker export --format csv --target stripe --status confirmed > refunds.csv`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			write := report.ExportJSONL
			if format == "csv" {
				write = report.ExportCSV
			}
			return g.withService(cmd, func(svc *operators.Service) error {
				err := write(cmd.OutOrStdout(), func(yield func(report.Detail, error) bool) {
					for item, err := range first(s.limit, svc.List(cmd.Context(), operators.Tasks, s.filter)) {
						if !item.IntentKept() {
							item.Intent = nil
						}
						if !yield(report.WithIntent(item.Verdict, item.Intent), err) {
							return
						}
					}
				})
				if err != nil {
					return fmt.Errorf("the export is incomplete: %w", err)
				}
				return nil
			})
		},
	}
	s.register(cmd, wire.Statuses()...)
	choiceFlag(cmd, &format, "format", "the `FORMAT` of the rows: jsonl (the default) or csv", []string{"jsonl", "csv"})
	return cmd
}
