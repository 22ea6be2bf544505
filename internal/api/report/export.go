package report

import (
	"bufio"
	"cmp"
	"io"
	"iter"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/writeproof/writeproof/internal/task"
)

// exportRow is one task in an export.
type exportRow struct {
	Detail
	Decisions []decision `json:"decisions"`
}

type decision struct {
	Action string    `json:"action"`
	By     string    `json:"by"`
	At     time.Time `json:"at"`
	Note   string    `json:"note,omitempty"`
	Forced bool      `json:"forced,omitempty"`
}

func exportRowOf(d Detail) exportRow {
	row := exportRow{Detail: d, Decisions: []decision{}}
	for _, e := range d.Evidence {
		if e.Step == "decision" && task.Action(e.Outcome).ByPerson() || e.Step == task.EraseStep {
			row.Decisions = append(row.Decisions, decision{Action: e.Outcome, By: e.By, At: e.At, Note: e.Detail, Forced: e.Forced})
		}
	}
	return row
}

// ExportJSONL writes one line of JSON for each task.
func ExportJSONL(w io.Writer, tasks iter.Seq2[Detail, error]) error {
	return export(w, "", tasks, func(row exportRow) (string, error) {
		line, err := encode(row)
		return line + "\n", err
	})
}

// ExportCSV writes a header and one record for each task. Lists and objects are written as JSON.
func ExportCSV(w io.Writer, tasks iter.Seq2[Detail, error]) error {
	var names []string
	for _, c := range csvCells(exportRow{}) {
		names = append(names, c.name)
	}
	onTerminal := IsTerminal(w)
	return export(w, strings.Join(names, ",")+"\r\n", tasks, func(row exportRow) (string, error) {
		cells := make([]string, 0, len(names))
		for _, c := range csvCells(row) {
			if onTerminal {
				c.text = Line(c.text)
			}
			cells = append(cells, csvQuote(c.text))
		}
		return strings.Join(cells, ",") + "\r\n", nil
	})
}

// export writes rows as they come. After an error, the output ends with the last whole row.
func export(w io.Writer, header string, tasks iter.Seq2[Detail, error], format func(exportRow) (string, error)) (err error) {
	out := bufio.NewWriterSize(w, 64<<10)
	defer func() { err = cmp.Or(err, out.Flush()) }()
	_, _ = out.WriteString(header) // Flush reports a failure
	for d, err := range tasks {
		var line string
		if err == nil {
			line, err = format(exportRowOf(d))
		}
		if err == nil {
			_, err = out.WriteString(line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type csvCell struct{ name, text string }

// csvCells lists the columns in their order. Add new ones at the end: scripts count them.
func csvCells(r exportRow) []csvCell {
	var last decision
	if len(r.Decisions) > 0 {
		last = r.Decisions[len(r.Decisions)-1]
	}
	return []csvCell{
		{"task", r.Task}, {"at", csvTime(r.At)},
		{"agent", r.Agent}, {"key", r.Key}, {"target", r.Target}, {"operation", r.Operation},
		{"status", string(r.Status)}, {"reason", string(r.Reason)}, {"final", strconv.FormatBool(r.Final)},
		{"created", csvJSON(r.Created)}, {"content", string(r.Content)}, {"next", string(r.Next)}, {"summary", r.Summary},
		{"resource_id", r.Resource.ID}, {"resource_version", r.Resource.Version}, {"resource_url", r.Resource.URL},
		{"sends", strconv.Itoa(r.Sends)},
		{"decision", last.Action}, {"decided_by", last.By}, {"decided_at", csvTime(last.At)}, {"note", last.Note},
		{"decisions", csvJSON(r.Decisions)}, {"approvals", csvJSON(r.Approvals)},
		{"revision", strconv.Itoa(r.Revision)}, {"intent_seq", strconv.FormatUint(r.IntentSeq, 10)}, {"fingerprint", r.Fingerprint},
		{"compared", csvJSON(r.Compared)}, {"skipped", csvJSON(r.Skipped)}, {"unchecked", csvJSON(r.Unchecked)},
		{"digest_sent", r.Digest.Sent}, {"digest_found", r.Digest.Found}, {"diff", csvJSON(r.Diff)}, {"result", csvJSON(r.Result)},
		{"waiting_for", r.WaitingFor}, {"waiting_for_key", r.WaitingForKey}, {"duplicate_of", r.DuplicateOf},
		{"problem", csvJSON(r.Problem)}, {"params", csvJSON(r.Params)}, {"metadata", csvJSON(r.Metadata)},
		{"evidence", csvJSON(r.Evidence)}, {"intent", csvJSON(r.Intent) + r.IntentText},
		{"user", r.User}, {"erased", strconv.FormatBool(r.Erased)},
	}
}

func csvTime(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(time.RFC3339)
}

// csvJSON is empty for a zero value.
func csvJSON[T any](value T) string {
	if reflect.ValueOf(value).IsZero() {
		return ""
	}
	text, _ := encode(value) // the values were decoded from JSON
	return text
}

// csvQuote makes a cell that no spreadsheet takes for a formula. A cell that could start one gets an
// apostrophe in front, and so does one that starts with an apostrophe, so that a script can undo it.
//
// Every cell is quoted, which encoding/csv cannot do. Otherwise a spreadsheet that splits at
// semicolons would find a formula in "a;=b".
func csvQuote(text string) string {
	if text == "" {
		return ""
	}
	visible := strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || isControl(r) })
	if first, _ := utf8.DecodeRuneInString(visible); strings.ContainsRune("=+-@＝＋－＠'", first) || strings.ContainsAny(text[:1], "\t\r\n") {
		text = "'" + text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}
