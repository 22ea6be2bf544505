package target

import (
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	maintenance  = "<html>Back in a minute</html>"
	graphQLError = `{"data": {"card": null}, "errors": [{"type": "RATE_LIMITED", "code": 29}]}`
)

func TestErrorPageShowsNothingToARead(t *testing.T) {
	t.Parallel()
	const title = "}, compare: {title: .data.card.title}"
	for _, c := range []struct {
		operation string
		status    int
		body      string
		want      string
	}{
		{title, 200, maintenance, "unknown"},
		{title, 200, "", "unknown"},
		{title, 204, "", "unknown"},
		{title, 200, graphQLError, "unknown"},
		{title, 200, `{"data": {"card": {"title": null}}, "errors": [{}]}`, "unknown"},
		{title, 200, `{"data": {"card": {"title": "a"}}, "errors": [{}]}`, "[7]"},
		{`}, compare: {title: '.title // ""'}`, 200, `{"ok": false}`, "unknown"},
		{"}, compare: {title: .title}", 200, `{"title": "a", "success": false}`, "[7]"},
		{"}, compare: {all: {sent: ., remote: .}}", 200, `{"title": "a", "success": false}`, "[7]"},
		{"}, compare: {all: {sent: ., remote: .}}", 200, `{"success": false}`, "unknown"},
		{"}, compare: {all: {sent: ., remote: .}}", 200, maintenance, "unknown"},
		{"}, compare: {title: .}", 200, "plain text", "[7]"},
		{"}, compare: {title: $bytes}", 200, "", "[7]"},
		{"}, compare: {title: $bytes}", 200, `{"ok": false}`, "[7]"},
		{`, classify: '"ok"'` + title, 200, graphQLError, "[7]"},
		{", absent: .data.card == null}", 200, graphQLError, "unknown"},
		{", absent: .data.card == null}", 200, "", "unknown"},
		{", absent: .data.card == null}", 200, `{"data": {"card": null}}`, "[]"},
		{", absent: .errors | length > 0}", 200, graphQLError, "unknown"},
		{", absent: .ok == false}", 200, `{"ok": false, "error": "ratelimited"}`, "unknown"},
		{", absent: .count == 0}", 200, `{"ok": false, "count": 0}`, "unknown"},
		{`, absent: '.errors[0].type | test("RATE")'}`, 200, graphQLError, "[]"},
		{`, absent: '.errors[0].code == 29'}`, 200, graphQLError, "[]"},
		{`, absent: '.data.card == null or .errors[0].type == "RATE_LIMITED"'}`, 200, graphQLError, "[]"},
		{`, absent: '.data.card == null or .errors[0].type == "NOT_FOUND"'}`, 200, graphQLError, "unknown"},
		{`, absent: '. == "No such card"'` + title, 200, "No such card", "[]"},
		{", absent: .result == null}", 200, `{"jsonrpc": "2.0", "error": {"code": 5}}`, "unknown"},
		{", absent: .error != null}", 200, `{"error": "no such card"}`, "[]"},
		{title, 410, `{"message": "This card was deleted"}`, "[]"},
		{title, 404, `{"message": "no card named is-deprecated"}`, "[]"},
		{title, 410, `{"message": "This API version is no longer supported."}`, "unknown"},
		{title, 404, `{"message": "no Route matched with those values"}`, "unknown"},
		{", absent: $status == 404}", 404, "<pre>Cannot GET /api/p/7</pre>", "unknown"},
		{`, absent: '.message == "The card was retired"'}`, 410, `{"message": "The card was retired"}`, "[]"},
		{`, absent: '$status == 204'` + title, 204, "", "[]"},
	} {
		f := start(t, "", post+", read: {path: '/p/{id}'"+c.operation, answer(c.status, c.body))
		if got := f.read(`"body": {"title": "a"}`); outcome(got) != c.want {
			t.Errorf("%s of %d %s: got %s, want %s", c.operation, c.status, c.body, outcome(got), c.want)
		}
	}
}

func TestErrorPageShowsNothingToALookup(t *testing.T) {
	t.Parallel()
	for body, want := range map[string]string{
		maintenance: "unknown", "": "unknown", graphQLError: "unknown",
		`{"items": [], "errors": ["a shard is down"]}`:          "unknown",
		`{"items": [{"id": 7}], "errors": ["a shard is down"]}`: "[7]",
		`{"items": [], "errors": []}`:                           "[]",
	} {
		f := start(t, "", post+", lookup: {path: /p, matches: '.items?[]?', id: .id}", answer(200, body))
		if got := f.lookup(); outcome(got) != want {
			t.Errorf("%s: got %s, want %s", body, outcome(got), want)
		}
	}
}

func TestOtherItemsBesideAnErrorShowNoAbsence(t *testing.T) {
	t.Parallel()
	const lookup = ", lookup: {by: content, path: /p, matches: '.items[]', id: .id}, compare: {title: .title}"
	for errors, want := range map[string]string{`[]`: "[]", `["a shard is down"]`: "unknown"} {
		f := start(t, "", post+lookup, answer(200, `{"items": [{"id": 1, "title": "other"}], "errors": `+errors+"}"))
		if got := f.bind(`"body": {"title": "ours"}`).Lookup(t.Context(), strategies.Known{}); outcome(got) != want {
			t.Errorf("with the errors %s: got %s, want %s", errors, outcome(got), want)
		}
	}
}

func TestPartOfAListShowsNoAbsence(t *testing.T) {
	t.Parallel()
	for _, status := range []int{202, 206} {
		for body, want := range map[string]string{`[]`: "unknown", `[{"id": 7}]`: "[7]"} {
			if got := start(t, "", post+", lookup: {path: /p, matches: '.[]', id: .id}", answer(status, body)).lookup(); outcome(got) != want {
				t.Errorf("%d %s: got %s, want %s", status, body, outcome(got), want)
			}
		}
	}
}

func TestErrorPageShowsNothingOfAJob(t *testing.T) {
	t.Parallel()
	const job = `, job: {path: '/j/{job}', id: .job, state: 'if $status == 202 then "running" elif .state? == "over" then "done" else "failed" end'}`
	for _, c := range []struct {
		status int
		body   string
		want   task.JobState
	}{
		{200, maintenance, ""}, {200, "", ""}, {200, graphQLError, ""},
		{202, "", task.JobRunning},
		{200, `{"state": "broken", "errors": ["no ink"]}`, task.JobFailed},
		{200, `{"state": "over"}`, task.JobDone},
		{200, `{"state": "over", "errors": ["no ink for page 2"]}`, task.JobUnknown},
	} {
		got := start(t, "", post+job, answer(c.status, c.body)).bind("").Job(t.Context(), strategies.Known{Job: "1"})
		if got.Job.State != c.want || (got.Failure != nil) != (c.want == "") {
			t.Errorf("%d %s: got %+v", c.status, c.body, got)
		}
	}
}

func TestQueryPassesOnAnErrorPage(t *testing.T) {
	t.Parallel()
	for _, query := range []string{"", "absent: .data.card == null", "result: .data.card"} {
		f := start(t, "queries: {get: {path: /p, "+query+"}},", post, answer(200, graphQLError))
		got := f.client.Query(t.Context(), task.Owner{Agent: "writer"}, "get", nil, nil)
		if text := string(got.Result); got.Problem != nil && !strings.Contains(got.Problem.Detail, "RATE_LIMITED") || got.Problem == nil && !strings.Contains(text, "RATE_LIMITED") {
			t.Errorf("%s: got %s, %+v", query, text, got.Problem)
		}
	}
}

func TestCacheHitWithoutAnAgeHasFailed(t *testing.T) {
	t.Parallel()
	for headers, fails := range map[string]bool{
		"X-Cache|HIT": true, "X-Cache|MISS, Hit from cloudfront": true, "X-Cache|TCP_MEM_HIT": true, "X-Cache|TCP_REMOTE_HIT": true, "CF-Cache-Status|STALE": true,
		"Cache-Status|Origin; fwd=miss, Edge; hit; ttl=30": true,
		"X-Cache|HIT|Age|0": false, "X-Cache|MISS from hit.example": false, "X-Cache|RefreshHit from cloudfront": false,
		"CF-Cache-Status|DYNAMIC": false, "Cache-Status|Edge; fwd=request; hit=?0": false,
	} {
		for _, status := range []int{200, 404} {
			got := start(t, "", post+", read: {path: '/p/{id}'}", answer(status, "{}", strings.Split(headers, "|")...)).read("")
			if (got.Failure != nil) != fails || fails && !strings.Contains(got.Failure.Detail, "cache_bust") {
				t.Errorf("%d with %s: got %+v", status, headers, got.Failure)
			}
		}
	}
}
