package target

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

func TestUncheckedNamesWhatNoFieldReads(t *testing.T) {
	t.Parallel()
	const body = `"body":{"a":1,"o":{"x":1,"y":2},"l":[{"x":1,"y":2},{"x":3}]}`
	for field, want := range map[string]string{
		".a": "[l o]", "{sent: .}": "[]", "{sent: .o.x}": "[a l o.y]", `{sent: '.["o"] | .x'}`: "[a l o.y]", "{sent: $body.o}": "[a l]",
		"{sent: '[.a, .o.y]'}": "[l o.x]", "{sent: '{a, z: .o}'}": "[l]", "{sent: '.l[0].x'}": "[a l.0.y l.1 o]",
		"{sent: .l | map(.x)}": "[a l.0.y o]", "{sent: '[.l[].y]'}": "[a l.0.x l.1.x o]", "{sent: .o, normalize: .y}": "[a l o.x]",
		"{sent: .o | tojson}": "[a l]", "{sent: .missing}": "[a l o]", "{sent: '1'}": "[a l o]",
	} {
		f := start(t, "", post+readByID+", compare: {a: "+field+"}", answer(200, "{}"))
		if got := fmt.Sprint(f.read(body).Items[0].Comparison.Unchecked); got != want {
			t.Errorf("%s: got %s, want %s", field, got, want)
		}
	}
}

func TestUncheckedNamesAnUpdatesQueryValueThatNoFieldReads(t *testing.T) {
	t.Parallel()
	const update = `kind: update, compare: {a: .a, size: {sent: $params.size}}, read: {path: "/posts/{id}", query: {branch: $params.branch}},
		write: {method: PUT, path: "/posts/{id}", query: {to: $params.to, size: $params.size, branch: $params.branch, v: "2"}}`
	f := start(t, "", strings.ReplaceAll(update, "\n\t\t", " "), answer(200, `{"a":1}`))
	for params, want := range map[string]string{`"to":"x"`: "[?to] true", `"size":"1","branch":"b"`: "[] false"} {
		fields := `"body":{"a":1},"params":{"id":"7",` + params + `}`
		if got := fmt.Sprint(f.read(fields).Items[0].Comparison.Unchecked, f.bind(fields).Plan().SendsUnchecked); got != want {
			t.Errorf("%s: got %s, want %s", params, got, want)
		}
	}
}

func TestObservationIsAsOldAsItsOldestPage(t *testing.T) {
	t.Parallel()
	for header, want := range map[string]time.Duration{"0": 0, "7": 7 * time.Second, "3, 9": 9 * time.Second, "soon": 365 * 24 * time.Hour} {
		var n atomic.Int32
		f := start(t, "cache_bust: cb,", lookupWith(""), func(w http.ResponseWriter, r *http.Request) {
			if n.Add(1) == 1 {
				w.Header().Set("Age", header)
			}
			if r.URL.Query().Get("page") == "1" {
				w.Header().Set("Link", "<?page=2&cb="+r.URL.Query().Get("cb")+">; rel=next")
			}
			answer(200, `{"items":[]}`)(w, r)
		})
		seen, values := f.lookup(), map[string]bool{}
		for _, r := range f.requests() {
			values[strings.Join(r.URL.Query()["cb"], " ")] = true
		}
		if seen.Failure != nil || !seen.HasAge || seen.Age != want || len(values) != 4 {
			t.Errorf("Age %s: %+v, with the cache_bust values %v", header, seen, values)
		}
	}
}

func TestProfileMayAskForGzip(t *testing.T) {
	t.Parallel()
	f := start(t, "headers: {Accept-Encoding: gzip},", post+", read: {path: /p, version: .rev}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		fmt.Fprint(z, `{"rev": 3}`)
		z.Close()
	})
	if seen := f.read(""); seen.Failure != nil || seen.Items[0].Resource.Version != "3" {
		t.Errorf("%+v", seen)
	}
}

func TestJobsAddressIsStoredWithoutTheBasesCredentials(t *testing.T) {
	t.Setenv("API_TOKEN", "open-sesame")
	f := start(t, "", post, answer(202, `{"state":"Running"}`, "Location", "/bot/open-sesame/jobs/a%2Fb?v=2&key=open-sesame"))
	f.configure(f.server.URL+"/bot/${API_TOKEN}?key=${API_TOKEN}", "", post+", job: {state: .state}")
	name := f.send("").Job
	seen := f.bind("").Job(t.Context(), strategies.Known{Job: name})
	if asked := f.requests()[1].RequestURI; name != "/jobs/a%2Fb?v=2" || seen.Job.State != task.JobRunning || asked != "/bot/open-sesame/jobs/a%2Fb?key=open-sesame&v=2" {
		t.Errorf("the job %s was read at %s: %+v", name, asked, seen)
	}
}

func TestRequestDigestCoversTheRequestWithoutCredentials(t *testing.T) {
	t.Parallel()
	digest := func(text string) string {
		parts := strings.Split(text, "|")
		f := &fixture{T: t}
		f.configure(parts[0], parts[1], parts[2])
		return f.bind(`"approval":true,"body":{"a":1}`).Plan().RequestDigest
	}
	const text = "http://blog.example|headers: {Authorization: first, Account: ours}, timeout: 5s,|write: {method: POST, path: /p, query: {q: '1'}, body: '$body + {at: $sent_at}'}"
	for change, same := range map[[2]string]bool{
		{"first", "second"}: true, {"5s", "9s"}: true, {"$body + {at: $sent_at}", "{at: $sent_at} + $body"}: true,
		{"ours", "theirs"}: false, {"blog.", "other."}: false, {"POST", "PUT"}: false, {"/p,", "/q,"}: false, {"'1'", "'2'"}: false, {"{at:", "{on:"}: false,
	} {
		if got := digest(strings.Replace(text, change[0], change[1], 1)) == digest(text); got != same {
			t.Errorf("%q: the same digest is %t", change, got)
		}
	}
}

// This test is not parallel, because the budget is shared by all targets.
func TestLargeResponseHoldsTheDecodeBudgetOnlyWhileItIsUsed(t *testing.T) {
	free := func() bool {
		if !decodeBudget.TryAcquire(decodeBudgetBytes) {
			return false
		}
		decodeBudget.Release(decodeBudgetBytes)
		return true
	}
	large := `{"items": [], "padding": "` + strings.Repeat("x", smallBodyBytes) + `"}`
	for _, status := range []int{200, 404, 500} {
		f := start(t, "", lookupWith("")+readByID, answer(status, large))
		r := f.client.interpret(&transport.Response{Body: []byte(large)}, &profile.Request{}, &expr.Vars{})
		if free() {
			t.Error("a large response does not count")
		}
		r.release()
		f.send("")
		f.read("")
		if f.lookup(); !free() {
			t.Fatalf("a response with %d was not released", status)
		}
	}
}
