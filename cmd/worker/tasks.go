package main

import (
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/service/operators"
)

func tasksCommand(g *globals) *cobra.Command {
	var s selection
	var count bool
	cmd := &cobra.Command{
		Use:   "tasks",
		Short: "List or count tasks, oldest first",
		Example: `  worker tasks --target blog --since 2h
  worker tasks --status confirmed --reason recovered --json
  worker tasks --count`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return g.withService(cmd, func(svc *operators.Service) error {
				list := first(s.limit, svc.Verdicts(cmd.Context(), operators.Tasks, s.filter))
				if count {
					return g.printCounts(cmd.OutOrStdout(), list)
				}
				return g.printList(cmd, list, "No tasks.")
			})
		},
	}
	s.register(cmd, wire.Statuses()...)
	cmd.Flags().BoolVar(&count, "count", false, "count them by status")
	return cmd
}

type counts struct {
	Total    int                 `json:"total"`
	ByStatus map[wire.Status]int `json:"by_status"`
}

func (g *globals) printCounts(w io.Writer, list verdicts) error {
	c := counts{ByStatus: map[wire.Status]int{}}
	for v, err := range list {
		if err != nil {
			return err
		}
		c.Total++
		c.ByStatus[v.Status]++
	}
	if g.json {
		return report.JSON(w, c)
	}
	var t report.Table
	t.Row("STATUS", "TASKS")
	for _, status := range wire.Statuses() {
		if n := c.ByStatus[status]; n > 0 {
			t.Row(string(status), strconv.Itoa(n))
		}
	}
	t.Row("total", strconv.Itoa(c.Total))
	_, err := io.WriteString(w, t.String())
	return err
}
