package target

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/strategies"
)

func lookupWith(keys string) string {
	return post + ", lookup: {path: '/posts?status=any&page=1', matches: '.items[]', id: .id, " + keys + "}"
}

func TestFailedLookupIsNeverAnEmptyOne(t *testing.T) {
	t.Parallel()
	const none = `{"items":[]}`
	other := start(t, "", post, answer(200, none))
	link := func(text string) http.HandlerFunc { return answer(200, none, "Link", text) }
	for i, c := range []struct {
		keys   string
		handle http.HandlerFunc
		want   string
	}{
		{"", answer(200, none), "[]"},
		{"", answer(200, `{"items":[{"id":1},{"id":"1"},{"id":2}]}`), "[1 2]"},
		{"", link(`<?page=0>; rel="prev"; title="a, b; rel=next"`), "[]"},
		{"absent: $status == 404", answer(404, ""), "[]"},
		{"absent: .items | length == 0", answer(404, "{}"), "[]"},
		{"absent: .items | length == 0", answer(503, "{}"), "unknown"},
		{"absent: $status > 0", answer(500, "{}"), "unknown"},
		{"absent: $status > 0", answer(429, "{}"), "throttled"},
		{"absent: $status > 0", answer(403, "{}"), "unauthorized"},
		{"absent: .items | length == 0", answer(400, "{}"), "refused"},
		{"absent: .items | length == 0", answer(301, ""), "unknown"},
		{"absent: .items | length == 0, classify: .class", answer(200, `{"class":"unknown"}`), "unknown"},
		{"absent: .items | length == 0, classify: .class", answer(200, `{"class":"throttled"}`), "throttled"},
		{`absent: .error.code == "missing"`, answer(400, `{"error":{"code":"missing"}}`), "[]"},
		{"absent: $status == 400", answer(400, "{}"), "[]"},
		{"absent: $status == 301", answer(301, ""), "[]"},
		{"absent: $status", answer(404, ""), "refused"},
		{"", answer(404, none), "refused"},
		{"", answer(401, none), "unauthorized"},
		{"", answer(500, none), "unknown"},
		{"", answer(200, "<html>"), "unknown"},
		{"", answer(200, `{"items":[null]}`), "unknown"},
		{"", answer(200, `{"items":[{}]}`), "unknown"},
		{"", link("<" + other.server.URL + "/api/posts>; rel=next"), "unknown"},
		{"", link("</api2/posts>; rel=next"), "unknown"},
		{"", link("</api/%2e%2e/posts>; rel=next"), "unknown"},
		{"", link("<?page=2>; rel=next"), "unknown"},
		{"", link("?page=2; rel=next"), "unknown"},
		{"next: '2'", answer(200, none), "unknown"},
		{"next: '{}'", answer(200, none), "unknown"},
	} {
		f := start(t, "", lookupWith(c.keys), c.handle)
		if got := outcome(f.lookup()); got != c.want {
			t.Errorf("case %d: got %s, want %s", i, got, c.want)
		}
		for _, r := range f.requests() {
			if r.URL.Path != "/api/posts" {
				t.Errorf("case %d asked for %s", i, r.RequestURI)
			}
		}
	}
	if len(other.requests()) > 0 {
		t.Error("a link was followed to another server")
	}
}

func TestLookupFollowsPagesUntilAMatchOrTheLimit(t *testing.T) {
	t.Parallel()
	pages := func(w http.ResponseWriter, r *http.Request) {
		page, items := len(r.URL.Query().Get("page")), ""
		if page == 3 && r.URL.Query().Get("status") == "any" {
			items = `{"id":9}`
		}
		next := strings.Repeat("1", page+1)
		answer(200, `{"next":`+next+`,"items":[`+items+"]}", "Link", "<?page=1>; rel=first", "Link", "<posts?status=any&page="+next+`>; REL="last Next"`)(w, r)
	}
	for keys, want := range map[string]string{"max_pages: 3": "[9] 3", "next: '{page: .next}'": "[9] 3", "max_pages: 2": "unknown 2", "next: .none": "[] 1"} {
		f := start(t, "", lookupWith(keys), pages)
		if got := fmt.Sprint(outcome(f.lookup()), " ", len(f.requests())); got != want {
			t.Errorf("%s: got %s, want %s", keys, got, want)
		}
	}
}

func TestLookupItemIsComparedOnlyWithoutARead(t *testing.T) {
	t.Parallel()
	for read, want := range map[string]wire.Content{"": wire.Match, readByID: ""} {
		f := start(t, "", lookupWith("")+", compare: {a: .a}"+read, answer(200, `{"items":[{"id":1,"a":2}]}`))
		if found := f.bind(`"body":{"a":2}`).Lookup(t.Context(), strategies.Known{}); found.Items[0].Comparison.Content != want {
			t.Errorf("%q: %+v", read, found)
		}
	}
}

func TestReadTellsAbsenceFromFailure(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		keys       string
		status     int
		body, want string
	}{
		{"", 200, "{}", "[7]"}, {"", 404, "", "[]"}, {"", 410, "", "[]"}, {"", 400, "", "refused"}, {"", 500, "", "unknown"}, {"", 301, "", "unknown"},
		{"absent: .gone", 200, `{"gone":true}`, "[]"}, {"absent: .gone", 404, `{"gone":"yes"}`, "refused"},
		{"absent: .gone", 200, "<html>", "unknown"}, {"absent: .gone", 429, "<html>", "throttled"},
		{`classify: '"unauthorized"'`, 404, "", "unauthorized"}, {"classify: error", 404, "", "unknown"},
		{"version: .", 200, "{}", "unknown"}, {"url: error", 200, "{}", "unknown"},
	} {
		f := start(t, "", post+", read: {path: '/posts/{id}', "+c.keys+"}", answer(c.status, c.body))
		if got := outcome(f.read("")); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestOnlyABreakdownThatNamesNoWaitIsTransient(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		handle http.HandlerFunc
		want   bool
	}{
		"a broken connection": {func(w http.ResponseWriter, _ *http.Request) { hangUp(w) }, true},
		"a bad gateway":       {answer(502, ""), true},
		"a server's error":    {answer(500, ""), false},
		"a named wait":        {answer(503, "", "Retry-After", "5"), false},
		"throttling":          {answer(429, ""), false},
		"a refusal":           {answer(403, ""), false},
		"a page of text":      {answer(200, "<html>"), false},
	} {
		failure := start(t, "", lookupWith(""), c.handle).lookup().Failure
		if failure == nil || failure.Transient != c.want {
			t.Errorf("%s: the failure is %+v", name, failure)
		}
	}
}

func TestReadUsesTheResourcesIDAndGivesItsVersion(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]wire.Resource{"": {ID: "7", Version: `"v1"`}, "version: .rev, url: .link": {ID: "7", Version: "3", URL: "u"}} {
		f := start(t, "", "write: {path: '/posts/{id}/notes', id: .id}, read: {path: '/notes/{id}', "+keys+"}", answer(200, `{"rev":3,"link":"u"}`, "ETag", `"v1"`))
		const parent = `"params":{"id":1}`
		if got := f.read(parent).Items[0].Resource; got != want || f.requests()[0].RequestURI != "/api/notes/7" {
			t.Errorf("%s: %+v from %s", keys, got, f.requests()[0].RequestURI)
		}
		for _, id := range []string{"..", ""} {
			if got := f.bind(parent).Read(t.Context(), strategies.Known{ID: id}); got.Failure == nil || len(f.requests()) != 1 {
				t.Errorf("the id %q was read", id)
			}
		}
	}
}

func TestReadOutlivesAUsedConnection(t *testing.T) {
	t.Parallel()
	var n atomic.Int32
	f := start(t, "", post+readByID, func(w http.ResponseWriter, _ *http.Request) {
		if n.Add(1) == 2 {
			hangUp(w)
		}
	})
	if got := outcome(f.read("")) + outcome(f.read("")); got != "[7][7]" || n.Load() != 3 {
		t.Errorf("got %s after %d requests", got, n.Load())
	}
}

func TestCompareJudgesPresenceAndValue(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		field, sent, remote string
		want                wire.Content
	}{
		{".a", `{"a":{"x":1e3,"y":2}}`, `{"a":{"y":2,"x":1000.0}}`, wire.Match},
		{".a", `{"a":9007199254740993}`, `{"a":9007199254740992}`, wire.Mismatch},
		{".a", `{"a":1}`, `{"a":"1"}`, wire.Mismatch},
		{".a", `{}`, `{"a":1}`, wire.Unverified},
		{".a", `{"a":null}`, `{"a":null}`, wire.Match},
		{".a", `{"a":null}`, `{"a":1}`, wire.Mismatch},
		{".a", `{"a":null}`, `{}`, wire.Mismatch},
		{".a", `{"a":1}`, `[]`, wire.Mismatch},
		{"'.a, .a'", `{"a":1}`, `{"a":1}`, wire.Mismatch},
		{"{sent: '[.a] | first'}", `{"a":null}`, `{"a":1}`, wire.Unverified},
		{"{sent: .b, remote: .c.raw, normalize: trim}", `{"b":" x"}`, `{"c":{"raw":"x\n"}}`, wire.Match},
		{"{normalize: trim}", `{"a":null}`, `{"a":null}`, wire.Match},
		{"{normalize: trim}", `{"a":1}`, `{"a":1}`, wire.Mismatch},
	} {
		f := start(t, "", "write: {path: /p, body: $body.inner}"+readByID+", compare: {a: "+c.field+", z: .z}", answer(200, c.remote))
		got := f.read(`"body":{"inner":` + c.sent + "}").Items[0].Comparison
		lists := "[a] [z]"
		if c.want == wire.Unverified {
			lists = "[] [a z]"
		}
		if got.Content != c.want || fmt.Sprint(got.Compared, got.Skipped) != lists || (len(got.Diff) == 1) != (c.want == wire.Mismatch) ||
			(got.Digest.Sent == got.Digest.Found) == (c.want == wire.Mismatch) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestLongDiffShowsWhereTheValuesPart(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("é", 5000)
	both := func(word string) string { return fmt.Sprintf(`{"a":"%[1]s%[2]s%[1]s","b":["%[1]s%[2]s"]}`, long, word) }
	f := start(t, "", post+readByID+", compare: {a: .a, b: .b}", answer(200, both("theirs")))
	diff := f.read(`"body":` + both("ours")).Items[0].Comparison.Diff
	text, err := json.Marshal(diff)
	if err != nil || len(text) > 5*maxDiffBytes || strings.Count(string(text), "éours") != 2 || strings.Count(string(text), "étheirs") != 2 {
		t.Errorf("got %s, %v", text, err)
	}
}
