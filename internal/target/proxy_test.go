package target

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target/proxied"
	"github.com/writeproof/writeproof/internal/task/intent"
)

const (
	asForm = "Content-Type: application/x-www-form-urlencoded"
	asJSON = "Content-Type: application/json"
)

// proxyClient gives a client that is never made to connect. The keys are those of its target.
func proxyClient(t testing.TB, keys string) *Client {
	t.Helper()
	cfg, err := config.Parse("c.yaml", []byte(`targets: {t: {base_url: "http://127.0.0.1:1/v1", `+keys+`}}`))
	if err != nil {
		t.Fatal(err)
	}
	c := New(cfg.Targets["t"])
	t.Cleanup(c.Close)
	return c
}

// proxyRequest makes a request of a line such as "POST /posts?a=1". Its body is JSON unless a header says otherwise.
func proxyRequest(t testing.TB, line, body string, headers ...string) *proxied.Request {
	t.Helper()
	method, address, _ := strings.Cut(line, " ")
	spelled, query, _ := strings.Cut(address, "?")
	path, err := profile.PathWithin(&url.URL{}, spelled)
	if err != nil {
		t.Fatal(err)
	}
	r := &proxied.Request{Method: method, Path: path, Query: query, Header: http.Header{}, Body: []byte(body)}
	for _, header := range append([]string{asJSON}, headers...) {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	return r
}

// routed says what becomes of a request: the names of a read, an operation and whether it needs approval, or an error's kind.
func routed(c *Client, r *proxied.Request) string {
	read, w, err := c.route("writer", &intent.Intent{Key: "k"}, "", r)
	for word, kind := range map[string]error{"unlisted": ErrUnlisted, "no fit": ErrNoFit, "no version": ErrNeedsVersion, "override": proxied.ErrOverride} {
		if errors.Is(err, kind) {
			return word
		}
	}
	switch {
	case err != nil:
		return "malformed"
	case read != nil:
		return strings.Join(slices.Concat([]string{"read"}, read.Names, read.Lookalikes), " ")
	case w.plan.NeedsApproval:
		return w.op.Name + " with approval"
	}
	return w.op.Name
}

func TestProxiedRequestIsRouted(t *testing.T) {
	t.Parallel()
	c := proxyClient(t, `proxy: {listen: ":0", unlisted: send}, operations: {
		close:    {kind: update, risk: low, require: '$body.state == "closed"', approval: "true", write: {method: PATCH, path: "/issues/{id}"}},
		edit:     {kind: update, risk: low, write: {method: PATCH, path: "/issues/{id}"}},
		small:    {risk: low, require: $body.n < 5, write: {path: /small}},
		wrapped:  {risk: low, write: {path: /wrapped, body: "{a: $body}"}},
		marked:   {risk: low, proxy: true, write: {path: /marked, body: "$body + {m: $token}"}},
		soft:     {kind: delete, risk: low, write: {path: "/posts/{id}"}},
		hard:     {kind: delete, risk: low, approval: "true", write: {path: "/posts/{id}?force=true"}},
		replace:  {kind: update, risk: low, write: {path: "/docs/{id}", conditional: true}},
		chosen:   {risk: low, write: {method: PUT, path: "/own/{id}", id: $token}},
		wipe:     {risk: low, write: {method: GET, path: /rpc, query: {action: '"wipe"'}}},
		mutate:   {risk: low, require: '$body.query | startswith("mutation add")', write: {path: /graphql}}
	}, queries: {
		list:   {path: "/rpc?action=list"},
		page:   {path: "/posts?limit=50"},
		search: {method: POST, path: /search, body: $body},
		viewer: {method: POST, path: /graphql, body: '{query: "{viewer}"}'},
		find:   {method: POST, path: /find, body: '{q: $params.q, dry: true}'}}`)
	for _, row := range [][]string{
		{"close with approval", "PATCH /issues/1", `{"state": "closed"}`},
		{"edit", "PATCH /issues/1", `{"state": "open"}`},
		{"malformed", "PATCH /issues/1", `{"STATE": "closed"}`},
		{"malformed", "PATCH /issues/1", `{"state": "closed", "state": "open"}`},
		{"malformed", "PATCH /issues/1", `{"state": "closed"} trailing`},
		{"malformed", "PATCH /issues/1?state=closed", `{}`},
		{"small", "POST /small", `{"n": 4}`},
		{"no fit", "POST /small", `{"n": 5}`},
		{"no fit", "POST /Small/", `{"n": 4}`},
		{"no fit", "POST /wrapped", `{}`},
		{"marked", "POST /marked", `{}`},
		{"malformed", "POST /marked", `<xml/>`},
		{"soft", "DELETE /posts/1?other=1", ""},
		{"hard with approval", "DELETE /posts/1?force=true", ""},
		{"no fit", "DELETE /posts/1?force=1", ""},
		{"no fit", "DELETE /posts/1?Force=true", ""},
		{"no fit", "DELETE /posts/1?x=1;force=true", ""},
		{"replace", "PUT /docs/1", `{}`, `If-Match: "1"`},
		{"no version", "PUT /docs/1", `{}`},
		{"no version", "PUT /docs/1", `{}`, `If-Match: *`},
		{"no fit", "PUT /own/mine", `{}`},
		{"wipe", "GET /rpc?action=wipe", ""},
		{"read list", "GET /rpc?action=list", ""},
		{"no fit", "GET /rpc?action=list&action=wipe", ""},
		{"no fit", "GET /rpc?action=WIPE", ""},
		{"no fit", "HEAD /rpc?action=wipe", ""},
		{"read page", "GET /posts?limit=5", ""},
		{"read _read page", "GET /POSTS", ""},
		{"read _read", "OPTIONS /posts", ""},
		{"read search", "POST /search", `{"q": 1}`},
		{"mutate", "POST /graphql", `{"query": "mutation add {}"}`},
		{"read viewer", "POST /graphql", `{"query": "{viewer}"}`},
		{"no fit", "POST /graphql", `{"query": "mutation drop {}"}`},
		{"malformed", "POST /graphql?query=mutation", `{"query": "{viewer}"}`},
		{"read find", "POST /find", `{"dry": true, "q": "a"}`},
		{"_write", "POST /find", `{"dry": false, "q": "a"}`},
		{"_write", "PUT /tags/1", `{}`, `If-Match: "1"`},
		{"override", "POST /posts/1?_method=DELETE", ""},
		{"override", "GET /posts/1?%5Fmethod=delete", ""},
		{"override", "POST /posts/1", "a=1&_method=DELETE", asForm},
		{"override", "POST /posts/1", `{"_method": "DELETE"}`},
		{"override", "POST /search", "--b\r\nContent-Disposition: form-data; name=_method\r\n\r\nDELETE\r\n--b--", "Content-Type: multipart/form-data; boundary=b"},
		{"_write", "POST /hooks?_method=post", `{"method": "PUT", "http_method": "PUT"}`},
	} {
		if got := routed(c, proxyRequest(t, row[1], row[2], row[3:]...)); got != row[0] {
			t.Errorf("%q gives %q", row, got)
		}
	}
	if got := routed(proxyClient(t, `proxy: {listen: ":0"}`), proxyRequest(t, "POST /tags", "{}")); got != "unlisted" {
		t.Errorf("by default an unlisted write gives %q", got)
	}
}

func TestApprovalIsAskedWhereTheTargetMayReadAnotherRequest(t *testing.T) {
	t.Parallel()
	c := proxyClient(t, `proxy: {listen: ":0"}, operations: {
		json:  {risk: low, approval: '$body.dry_run? == false', write: {path: /json}},
		form:  {risk: low, approval: '$body.capture == true', write: {path: /form, encoding: form}},
		typed: {risk: low, approval: '$body.amount > 100', schema: {properties: {amount: {type: integer}}}, write: {path: /typed, encoding: form}},
		query: {risk: low, approval: '$params.branch == "main"', write: {path: /query, query: {ref: $params.branch}}}}`)
	free := [][]string{
		{"POST /json?page=1", `{"dry_run": true, "text": "a=b;c"}`},
		{"POST /json", `{"dry_run": true}`, asForm},
		{"POST /json", `{"dry_run": true}`, "Content-Type: text/plain;charset=UTF-8"},
		{"POST /form", "capture=false&tag=a&tag=b", asForm},
		{"POST /typed", "amount=99", asForm},
		{"POST /query?ref=dev", `{}`},
	}
	asked := [][]string{
		{"POST /json", `{"dry_run": false}`},
		{"POST /json", `{"Dry_Run": false}`},
		{"POST /json", `{"dryRun": false}`},
		{"POST /json", `{"dry_run": false, "dry_run": true}`},
		{"POST /json", `{"dry_run": false}x`},
		{"POST /json", `{"dry_run": false}&a=1`, asForm},
		{"POST /json", `{"a": "&dry_run=false&"}`, asForm},
		{"POST /json", `{"a": 1}`, "Content-Type: application/json; charset=utf-7"},
		{"POST /json", "\x1f\x8b", "Content-Encoding: gzip"},
		{"POST /json", "dry_run: false", "Content-Type: application/yaml"},
		{"POST /json?dry_run=false", `{}`},
		{"POST /form", "capture=true", asForm},
		{"POST /form", "capture=false&capture=true", asForm},
		{"POST /form", "a=1;capture=true", asForm},
		{"POST /form", "capture=true&capture[a]=1", asForm},
		{"POST /typed", "amount=101", asForm},
		{"POST /typed?amount=101", "amount=1", asForm},
		{"POST /query?ref=main", `{}`},
		{"POST /query?ref=main&branch=dev", `{}`},
		{"POST /query?ref=dev&ref=main", `{}`},
		{"POST /query?REF=main", `{}`},
		{"POST /query?a=1;ref=main", `{}`},
		{"POST /query", `{"ref": "main"}`},
	}
	for i, row := range slices.Concat(free, asked) {
		r := proxyRequest(t, row[0], row[1], row[2:]...)
		want := r.Path[1:]
		if i >= len(free) {
			want += " with approval"
		}
		if got := routed(c, r); got != want {
			t.Errorf("%q gives %q, want %q", row, got, want)
		}
	}
}

func TestProxiedWriteGoesOutAsItCame(t *testing.T) {
	t.Parallel()
	c := proxyClient(t, `proxy: {listen: ":0", unlisted: send}, headers: {X-Tenant: ours}, operations: {
		plain:  {risk: low, schema: {required: [other]}, write: {path: "/posts/{id}"}},
		file:   {risk: low, write: {path: "/files/{+path}", query: {request: $token, ref: $params.branch}}},
		same:   {risk: low, proxy: true, write: {path: /same, body: $body}},
		refund: {risk: low, proxy: true, write: {path: /refunds, encoding: form, body: '$body | .metadata.token = "T"'}}}`)
	const spaced = "{\"b\" : 1.50,\n\"a\": \"\\u0061\"}"
	for _, row := range [][]string{
		{"POST /v1/posts/7?z=1&a=b+c&&%7e " + spaced, "POST /posts/7?z=1&a=b+c&&%7e", spaced},
		{"POST /v1/posts/7%3Bx <not json", "POST /posts/7;x", "<not json"},
		{"POST /v1/files/a/b?ref=dev&request=TOKEN ", "POST /files/a%2Fb?request=mine&ref=dev", ""},
		{"POST /v1/same " + spaced, "POST /same", spaced},
		{"POST /v1/refunds amount=5&expand%5B0%5D=x&metadata%5Ba%5D=b&metadata%5Btoken%5D=T", "POST /refunds", "metadata[a]=b&amount=5&expand[]=x", asForm},
		{"MKCOL /v1/a%2Fb;c ", "MKCOL /%61%2fb;c", ""},
	} {
		_, w, err := c.route("writer", &intent.Intent{Key: "k"}, "", proxyRequest(t, row[1], row[2], append(row[3:], "X_Tenant: theirs", "X-Flavor: mint")...))
		if err != nil {
			t.Errorf("%q: %v", row, err)
			continue
		}
		req, _ := w.writeRequest(strategies.Known{})
		got := strings.ReplaceAll(req.Method+" "+req.URL.RequestURI()+" "+string(req.Body), w.token, "TOKEN")
		shown, _ := w.Preview()
		if got != row[0] || shown.Header["X-Flavor"] != "mint" || shown.Header["X-Tenant"] != "ours" || shown.Header["X_tenant"] != "" {
			t.Errorf("%q goes out as %q with %v", row, got, shown.Header)
		}
	}
}

func TestIdenticalRequests(t *testing.T) {
	t.Parallel()
	c := proxyClient(t, `proxy: {listen: ":0", unlisted: send, headers: [X-Account]}, headers: {X-Tenant: ours}, operations: {
		file: {risk: low, write: {path: "/files/{+path}"}}}`)
	upload := func(boundary, name, content string) []string {
		return []string{"POST /a", "--" + boundary + "\r\nContent-Disposition: form-data; name=f; filename=\"" + name + "\"\r\n\r\n" + content + "\r\n--" + boundary + "--\r\n",
			"Content-Type: multipart/form-data; boundary=" + boundary}
	}
	// The requests of a group are identical, and no two of different groups are.
	groups := [][][]string{
		{{"POST /a", `{"a": 1.0, "b": "é"}`}, {"POST /%61", "\uFEFF" + `{"b":"\u00e9","a":1}`, "Content-Type: application/json; charset=UTF-8"}},
		{{"PUT /a", `{"a": 1, "b": "é"}`}},
		{{"POST /a", `{"a": 1, "b": "é"}`, "X-Account: other"}},
		{{"POST /a", `{"a": 12345678901234567890}`}},
		{{"POST /a", `{"a": 12345678901234567891}`}},
		{{"POST /a?x=1&y=a+b", ""}, {"POST /a?y=a%20b&x=%31", "", "User-Agent: other", "X-Stainless-Retry-Count: 1", "X-Tenant: theirs", "Traceparent: 1"}},
		{{"POST /a", "a=1&b[c]=d+e", asForm}, {"POST /a", "b%5Bc%5D=d%20e&a=1", asForm}},
		{{"POST /a", "a=1&a=2", asForm}},
		{{"POST /a", "a=2&a=1", asForm}},
		{{"POST /a", "a=%FE", asForm}},
		{{"POST /a", "a=%FF", asForm}},
		{{"POST /a", "\xfe"}},
		{{"POST /a", "\xff"}},
		{upload("one", "x/f", "\xfe"), upload("two", "x/f", "\xfe")},
		{upload("one", "x/f", "\xff")},
		{upload("one", "y/f", "\xff")},
		{{"POST /files/a/b", ""}, {"POST /files/a%2fb", ""}},
	}
	resolve := func(row []string) *ProxiedWrite {
		resolved, err := c.Resolve("writer", &intent.Intent{}, proxyRequest(t, row[0], row[1], row[2:]...))
		if err != nil {
			t.Fatalf("%q: %v", row, err)
		}
		return resolved.Write
	}
	seen := map[string][]string{}
	for _, group := range groups {
		first := resolve(group[0])
		if other := seen[first.Identity]; other != nil {
			t.Errorf("%q is taken for %q", group[0], other)
		}
		seen[first.Identity] = group[0]
		for _, row := range group[1:] {
			if w := resolve(row); w.Identity != first.Identity || w.Variant != first.Variant || w.Path != first.Path {
				t.Errorf("%q is not taken for %q", row, group[0])
			}
		}
	}
	plain, versioned := resolve([]string{"POST /a", "{}"}), resolve([]string{"POST /a", "{}", "X-Api-Version: 2"})
	if plain.Identity != versioned.Identity || plain.Variant == versioned.Variant {
		t.Error("another header must make a variant of the same write")
	}
}

func TestFormIsComparedWhateverItsTypes(t *testing.T) {
	t.Parallel()
	c := proxyClient(t, `proxy: {listen: ":0"}, operations: {
		pay: {write: {path: /pay, encoding: form}, read: {path: /pay}, compare: {v: .v}}}`)
	for _, row := range [][3]string{
		{"v=500", `500`, "match"}, {"v=1.50", `1.5`, "match"}, {"v=true", `true`, "match"}, {"v=", `null`, "match"},
		{"v[a]=1&v[b][0]=2&v[b][1]=x", `{"a": 1, "b": [2, "x"]}`, "match"}, {"v=a", `["a"]`, "match"}, {"v=a&v=b", `["a", "b"]`, "match"},
		{"v=500", `501`, "mismatch"}, {"v=1.0", `"1"`, "mismatch"}, {"v=007", `7`, "mismatch"}, {"v=1", `true`, "mismatch"},
		{"v=null", `null`, "mismatch"}, {"v[a]=1", `{"a": 1, "b": 2}`, "mismatch"}, {"v[a]=1", `"x"`, "mismatch"},
		{`{"v": "500"}`, `500`, "mismatch"},
	} {
		_, w, err := c.route("writer", &intent.Intent{Key: "k"}, "", proxyRequest(t, "POST /pay", row[0], asForm))
		if err != nil {
			t.Fatal(err)
		}
		got := w.compare(strategies.Known{}, decode([]byte(`{"v": `+row[1]+`}`)), &expr.Vars{})
		if string(got.Content) != row[2] || (got.Digest.Sent == got.Digest.Found) != (row[2] == "match") {
			t.Errorf("%q gives %+v", row, got)
		}
	}
}
