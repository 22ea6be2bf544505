package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/rivo/uniseg"

	"github.com/writeproof/writeproof/client/wire"
)

// widestColumn keeps one long key from pushing every row off the screen. A longer cell is not cut.
const widestColumn = 48

// Table lines up rows of cells, each escaped by Line, by their width on a terminal.
type Table struct {
	rows   [][]string
	widths []int
}

// Row adds a row.
func (t *Table) Row(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		row[i] = Line(cell)
		t.widths[i] = max(t.widths[i], min(uniseg.StringWidth(row[i]), widestColumn))
	}
	t.rows = append(t.rows, row)
}

// String is the whole table, with a line break after each row.
func (t *Table) String() string {
	var out strings.Builder
	for _, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell + strings.Repeat(" ", 2+max(0, t.widths[i]-uniseg.StringWidth(cell))))
		}
		out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return out.String()
}

// Verdicts writes a table of verdicts or, if there are none, the sentence none.
func Verdicts(w io.Writer, verdicts iter.Seq2[wire.Verdict, error], none string) error {
	var t Table
	t.Row("TASK", "STATUS", "REASON", "AGENT", "TARGET", "OPERATION", "CHANGED", "KEY", "")
	for v, err := range verdicts {
		if err != nil {
			return err
		}
		t.Row(v.Task, string(v.Status), dash(reason(v)), v.Agent, v.Target, dash(v.Operation), stamp(v.At), dash(v.Key), v.User)
		if v.User != "" {
			t.rows[0][len(t.rows[0])-1] = "USER" // the column shows only where there are users
		}
	}
	text := t.String()
	if len(t.rows) == 1 {
		text = none + "\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

// JSONArray writes items as they come, one to a line. After an error the array is left open, so
// that no script takes a part for the whole.
func JSONArray[T any](w io.Writer, items iter.Seq2[T, error]) error {
	out := bufio.NewWriter(w)
	before, end := "[\n", "[]\n"
	for item, err := range items {
		var text string
		if err == nil {
			text, err = encode(item)
		}
		if err == nil {
			_, err = out.WriteString(before + text)
		}
		if err != nil {
			return err
		}
		before, end = ",\n", "\n]\n"
	}
	fmt.Fprint(out, end)
	return out.Flush()
}

// Unchecked says that a confirmed write was not read back, or not found. It is empty for any other verdict.
func Unchecked(v wire.Verdict) string {
	switch {
	case v.Status != wire.Confirmed || v.Content != wire.Unverified:
		return ""
	case NotFound(v):
		return "not found"
	case v.Reason == wire.Reviewed:
		return "not checked"
	}
	return "accepted, not checked"
}

// State is a verdict's status with its reason: "confirmed / written".
func State(v wire.Verdict) string {
	if v.Reason == "" {
		return Line(string(v.Status))
	}
	return Line(string(v.Status) + " / " + reason(v))
}

func reason(v wire.Verdict) string {
	if unchecked := Unchecked(v); unchecked != "" {
		return string(v.Reason) + " (" + unchecked + ")"
	}
	return string(v.Reason)
}

func dash(text string) string { return cmp.Or(text, "-") }

func stamp(at time.Time) string {
	if at.IsZero() {
		return "-"
	}
	return at.Local().Format(time.RFC3339)
}
