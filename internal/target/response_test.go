package target

import (
	"net/http"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

func TestSuccessThatReportsAFailureIsUnknown(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		target, fields string
		status         int
		body           string
		want           task.Class
	}{
		{"", "", 200, `{"ok": false, "title": "a", "detail": "b", "error": "no-ink"}`, task.Unknown},
		{"", "", 207, `[{"status": 201}, {"status": 422, "why": "no-ink"}]`, task.Unknown},
		{"", `"body": {"success": false}`, 201, `{"id": 1, "success": false}`, task.OK},
		{`classify: '"ok"',`, "", 200, `{"ok": false}`, task.OK},
		{`classify: 'if .ok then null else "refused" end',`, "", 200, `{"ok": false, "error": "no-ink"}`, task.Refused},
	} {
		got := start(t, c.target, post, answer(c.status, c.body)).send(c.fields)
		if got.Class != c.want || c.want != task.OK && !strings.Contains(got.Problem.Detail, "no-ink") {
			t.Errorf("%s %d %s: got %+v with %+v", c.target, c.status, c.body, got, got.Problem)
		}
	}
}

func TestResultSeesTheWritesOwnResponse(t *testing.T) {
	t.Parallel()
	const read = post + ", read: {path: '/posts/{id}'}, compare: {title: .title}, "
	serve := func(padding int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				answer(200, `{"title": "stored"}`)(w, r)
			} else {
				answer(201, `{"id": 7, "receipt": 41, "more": "`+strings.Repeat("x", padding)+`"}`)(w, r)
			}
		}
	}
	if got := start(t, "", post+", result: $response.receipt", serve(0)).send(""); got.Result.Value != "41" {
		t.Errorf("without a read: %+v", got)
	}
	if got := start(t, "", read+"result: $response.receipt", serve(maxReceiptBytes)).send(""); got.Receipt != (task.Receipt{Result: task.Result{Value: "41"}}) {
		t.Errorf("a part of a large response: %+v", got)
	}
	const both = read + "result: '[$response.receipt, .title]'"
	if got := start(t, "", both, serve(maxReceiptBytes)).send(""); got.Receipt.Body != "" || got.Receipt.Result.Error == "" {
		t.Errorf("a response that is too large to keep: %+v", got)
	}
	f := start(t, "", both, serve(0))
	for kept, want := range map[string]string{f.send("").Receipt.Body: `[41,"stored"]`, "": `[null,"stored"]`} {
		if got := f.bind("").Read(t.Context(), strategies.Known{ID: "7", Response: kept}); got.Items[0].Result.Value != want {
			t.Errorf("having kept %q: %+v", kept, got.Items[0].Result)
		}
	}
}

func TestToolResultThatReportsAFailureIsUnknown(t *testing.T) {
	t.Parallel()
	const failure = `"{\"success\": false, \"why\": \"no-ink\"}"`
	onEachTransport(t, "", act, func(f *fixture) {
		// The tool gives a text, a second text beside structured content, and its arguments as structured content.
		for _, body := range []string{`{"do": "text", "text": ` + failure + "}", `{"do": "blocks", "text": ` + failure + "}", `{"result": ` + failure + "}"} {
			if r := f.send(`"body":` + body); r.Class != task.Unknown || !r.ToolError || !strings.Contains(r.Problem.Detail, "no-ink") {
				f.Errorf("%s: %+v", body, r)
			}
		}
		if r := f.send(`"body": {"success": false}`); r.Class != task.OK {
			f.Errorf("an echo of the arguments: %+v", r)
		}
	})
}
