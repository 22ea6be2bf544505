package profile

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/task"
)

// readRequest reads the keys that any request has. It returns the nodes of the further keys too.
func (t *Target) readRequest(n source.Node, method string, further ...string) (Request, map[string]source.Node) {
	keys := []string{"method", "path", "query", "headers", "body", "encoding", "arrays"}
	if t.MCP != nil {
		keys = []string{"tool", "arguments"}
	}
	f := n.Fields(slices.Concat(keys, []string{"classify", "retry_after"}, further)...)
	own := readClassifier(f)
	r := Request{
		Path: &Template{}, Classify: present(own.classify, t.classifier.classify),
		RetryAfter: present(own.retryAfter, t.classifier.retryAfter),
	}
	if t.MCP != nil {
		r.Body = readBody(f["arguments"])
		if r.Tool, _ = f["tool"].Text(); r.Tool == "" && n.Kind == yaml.MappingNode {
			n.Fail("%s has no tool. Name one that the MCP server lists.", n.Key)
		}
		return r, f
	}
	r.Method = source.Choice(f["method"], method, "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY",
		"SEARCH", "REPORT", "PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "MERGE", "PURGE", "LINK", "UNLINK")
	r.Body, r.Encoding = readBody(f["body"]), source.Choice(f["encoding"], JSON, JSON, Form, Text, Base64, Multipart)
	r.Arrays = readArrays(f["arrays"])
	r.headers = t.readHeaders(f["headers"])
	if text, ok := f["path"].Text(); ok {
		if path, err := parseTemplate(text); err != nil {
			f["path"].Fail("path is not valid: %v.", err)
		} else {
			r.Path = path
		}
	} else if _, isJob := f["state"]; !isJob && !f["path"].Given() && n.Kind == yaml.MappingNode {
		n.Fail("%s has no path. Add one, or \"path: ''\" for base_url itself.", n.Key)
	}
	for _, entry := range f["query"].Entries() {
		if value := entry.Expr(expr.Intent); value != nil {
			r.Query = append(r.Query, QueryValue{entry.Key, value})
		}
	}
	slices.SortFunc(r.Query, func(a, b QueryValue) int { return cmp.Compare(a.Name, b.Name) })
	return r, f
}

// readBody tells an explicit null, which means no body, from a missing key, which means the default.
func readBody(n source.Node) *expr.Expr {
	if !n.Given() && n.Raw() != "" {
		return n.Compile("null", expr.Intent)
	}
	return n.Expr(expr.Intent)
}

func present(list ...*expr.Expr) []*expr.Expr {
	return slices.DeleteFunc(list, func(e *expr.Expr) bool { return e == nil })
}

func (t *Target) readWrite(n source.Node, kind task.Kind) Write {
	methods := map[task.Kind]string{task.Create: http.MethodPost, task.Update: http.MethodPut, task.Delete: http.MethodDelete}
	r, f := t.readRequest(n, methods[kind], "id", "deduplicated", "created", "conditional")
	w := Write{
		Request: r, ID: f["id"].Expr(expr.Response), Deduplicated: f["deduplicated"].Expr(expr.Response),
		Created: f["created"].Expr(expr.Response), Conditional: f["conditional"].Bool(false),
	}
	if t.MCP != nil && w.Conditional && kind != task.Create && !w.Uses("$if_match") {
		f["conditional"].Fail("conditional cannot hold, because a tool call has no If-Match header. Use $if_match in the arguments.")
	}
	return w
}

// readSafeRequest reads a request that is repeated freely, and so must change nothing.
func (t *Target) readSafeRequest(n source.Node, further ...string) (Request, map[string]source.Node) {
	r, f := t.readRequest(n, http.MethodGet, further...)
	if r.Method == http.MethodPut || r.Method == http.MethodPatch || r.Method == http.MethodDelete {
		f["method"].Fail("a %s is repeated freely, and %s changes things. Use GET or POST.", n.Key, r.Method)
	}
	return r, f
}

func (t *Target) readLookup(n source.Node) *Lookup {
	if !n.Given() {
		return nil
	}
	r, f := t.readSafeRequest(n, "by", "matches", "id", "created_at", "next", "max_pages", "stable_pages", "absent", "before_write")
	if !f["matches"].Given() && n.Kind == yaml.MappingNode {
		n.Fail("lookup has no matches. Add the items that are this resource, such as \"matches: .items[] | select(.slug == $body.slug)\".")
	}
	by := source.Choice(f["by"], ByKey, ByKey, ByName, ByContent)
	l := &Lookup{
		Request: r, By: by, Matches: f["matches"].Expr(expr.Response), ID: f["id"].Expr(expr.Response),
		CreatedAt: f["created_at"].Expr(expr.Response), Next: f["next"].Expr(expr.Response), Absent: f["absent"].Expr(expr.Response),
		MaxPages: f["max_pages"].Count(50, 100_000), StablePages: f["stable_pages"].Bool(false), BeforeWrite: f["before_write"].Bool(by == ByKey),
	}
	if by != ByKey && l.BeforeWrite {
		f["before_write"].Fail("what a lookup by %s finds may be another resource, so it cannot skip a write. Remove before_write.", by)
	}
	if by == ByKey && l.CreatedAt != nil {
		f["created_at"].Fail(`created_at has no effect on a lookup by key. Add "by: name" or "by: content", or remove it.`)
	}
	return l
}

func (t *Target) readRead(n source.Node, further ...string) (*Read, map[string]source.Node) {
	r, f := t.readSafeRequest(n, append(further, "wait", "version", "url", "absent")...)
	return &Read{
		Request: r, Wait: f["wait"].Duration(DefaultReadWait, 0),
		Version: f["version"].Expr(expr.Response), URL: f["url"].Expr(expr.Response), Absent: f["absent"].Expr(expr.Response),
	}, f
}

func (t *Target) readJob(n source.Node) *Job {
	if !n.Given() {
		return nil
	}
	r, f := t.readSafeRequest(n, "id", "header", "state", "resource_id", "wait")
	if !f["state"].Given() {
		n.Fail(`job has no state. Add an expression that gives "running", "done" or "failed".`)
	}
	if t.MCP != nil && !f["id"].Given() {
		n.Fail(`job has no id. Say where the tool's result names the job, such as "id: .job_id".`)
	}
	header, _ := f["header"].Text()
	if header != "" && (f["id"].Given() || f["path"].Given()) {
		f["header"].Fail(`header gives the job's whole address. Remove "id" and "path", or else "header".`)
	}
	return &Job{
		Request: r, Header: header, AtLocation: t.MCP == nil && !f["path"].Given(), Wait: f["wait"].Duration(time.Hour, time.Millisecond),
		ID: f["id"].Expr(expr.Response), State: f["state"].Expr(expr.Response), ResourceID: f["resource_id"].Expr(expr.Response),
	}
}

func (t *Target) readQuery(n source.Node) *Query {
	if n.Key == "" || len(n.Key) > wire.MaxKeyBytes {
		n.Fail("a query's name has 1 to %d bytes. Rename it.", wire.MaxKeyBytes)
	}
	if t.Operations[n.Key] != nil {
		n.Fail("%s names both an operation and a query. Rename one of the two.", n.Key)
	}
	read, f := t.readRead(n, "description", "hint", "schema", "params", "result")
	return &Query{Name: n.Key, About: readAbout(f, ReadOnly), Read: *read, Result: f["result"].Expr(expr.Result)}
}
