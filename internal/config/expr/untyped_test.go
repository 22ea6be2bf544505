package expr

import (
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/task/canon"
)

func TestReadsAResultOfUnknownShape(t *testing.T) {
	const title, text, notes, missing = `member("note"; "due_date")`, `member_or_text("file"; "content"; "one")`, `items("story"; ["title"]) | .id`, `says_missing("note")`
	for _, c := range []struct{ expression, result, want string }{
		{title, `{"dueDate": 1}`, "1"},
		{title, `{"dueDate": null}`, "null"},
		{title, `{"due_date": 0, "note": {"due_date": 1}}`, "1"},
		{title, `{"data": [{"due_date": 0}], "result": {"item": {"due_date": 1}}}`, "1"},
		{title, `{"id": 7, "due_date": 1, "data": {"due_date": 0}}`, "1"},
		{title, `{"result": "[{\"due_date\": 1}]"}`, "1"},
		{title, `{"parent": {"due_date": 0}}`, ""},
		{title, `"due_date: 1"`, ""},

		{text, `"one"`, `"one"`},
		{text, `{"content": "two"}`, `"two"`},
		{text, `{"file": {"content": "two"}}`, `"two"`},
		{text, `"File a.txt:\none"`, ""},
		{text, `{"size": 3}`, ""},
		{`member_or_text("file"; "content"; "{\"content\": 1}")`, `{"content": 1}`, `"{\"content\": 1}"`},
		{`member_or_text("file"; "content"; "[1]")`, `[2]`, `"[2]"`},

		{notes, `[{"id": 1, "title": "a"}, {"id": 2}]`, "1"},
		{notes, `{"errors": [], "data": {"stories": [{"id": 1, "title": "a"}]}}`, "1"},
		{notes, `{"stories": []}`, ""},
		{notes, `{"warnings": []}`, "error"},
		{notes, `[{"id": 1}]`, "error"},
		{notes, `"1. a"`, "error"},

		{missing, `"Note 7 not found"`, "true"},
		{missing, `{"error": "No such note"}`, "true"},
		{missing, `{"note": null}`, "true"},
		{missing, `{"note": {"id": 7, "deletedAt": "2020-01-01"}}`, "true"},
		{missing, `{"id": 7, "deleted": false, "error": "not found"}`, "false"},
		{missing, `"Tool get_note not found"`, "false"},
		{missing, `"Too many requests"`, "false"},
		{missing, `null`, "false"},
	} {
		e, err := Compile(c.expression, Response)
		if err != nil {
			t.Fatal(err)
		}
		result, _ := canon.ParseLenient([]byte(c.result), 10)
		outputs, err := e.First(result, &Vars{}, 10)
		var got []string
		for _, output := range outputs {
			got = append(got, string(Marshal(output)))
		}
		if err != nil {
			got = []string{"error"}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s of %s gives %q, want %s", c.expression, c.result, got, c.want)
		}
	}
}
