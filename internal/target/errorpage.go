package target

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/inband"
	"github.com/writeproof/writeproof/internal/task"
)

// A maintenance page, an empty body and a GraphQL error all come with the status 200. None has the
// resource in it, so to most expressions they look like absence, or like a resource that has changed.

// expectation is what a profile expects of the response to a lookup, a read, a job's poll or a query.
type expectation struct {
	// absent is the profile's condition for "it is not there", or nil.
	absent *expr.Expr
	// content holds the expressions that take what is wanted from the response.
	content []*expr.Expr
	// isJSON is true if they can only mean a body that is JSON.
	isJSON bool
	// hasContent reports whether a response has what is wanted, although it has the shape of an error.
	// A resource may have a member such as "success" of its own.
	hasContent func(*response) bool
	// isPartial, if it is not nil, reports whether a response says that there is more, or will be.
	isPartial func(*response) bool
	// compares is true for a read that has fields to compare.
	compares bool
	// isQuery is true if no verdict rests on the response. Then it may come from a cache, and no
	// expression sees its secrets: an agent's params could be used to test for them.
	isQuery bool
}

// expect leaves the format to the condition for absence only if no other expression shows one.
func expect(absent *expr.Expr, hasContent func(*response) bool, content ...*expr.Expr) expectation {
	reads := func(f expr.Format) bool {
		return slices.ContainsFunc(content, func(e *expr.Expr) bool { return e.Format() == f })
	}
	isJSON := reads(expr.JSON) || absent.Format() == expr.JSON && !reads(expr.Text) && !reads(expr.Whole)
	return expectation{absent: absent, content: content, isJSON: isJSON, hasContent: hasContent}
}

// expectResource is the expectation of a read that compares these fields.
func (w *Write) expectResource(fields []profile.Field) expectation {
	var content []*expr.Expr
	for _, f := range fields {
		content = append(content, f.Remote)
	}
	spec := w.op.Read
	e := expect(spec.Absent, func(r *response) bool { return w.isResource(r.value, fields) }, append(content, spec.Version, spec.URL)...)
	e.isJSON = e.isJSON || slices.ContainsFunc(fields, w.comparesWholeJSON)
	e.compares = len(fields) > 0
	return e
}

// comparesWholeJSON reports whether a field compares the whole response with a whole body of JSON.
func (w *Write) comparesWholeJSON(f profile.Field) bool {
	isRaw := w.op.Write.Encoding == profile.Text || w.op.Write.Encoding == profile.Base64
	return !isRaw && f.Remote.Format() == expr.Whole && f.Sent.Format() == expr.Whole
}

// expectMatches is the expectation of a lookup. Beside an error, a page can show a match but never that there is none.
func (w *Write) expectMatches() expectation {
	spec := w.op.Lookup
	e := expect(spec.Absent, func(r *response) bool {
		items, _ := spec.Matches.First(r.value, &r.vars, maxItems)
		return slices.ContainsFunc(items, func(item any) bool {
			return inband.Failure(0, item, nil) == "" || w.isResource(item, w.op.Compare)
		})
	}, spec.Matches)
	e.isPartial = func(r *response) bool {
		pages := spec.Next != nil || r.header.Get("Link") != ""
		return r.HTTPStatus == http.StatusAccepted || r.HTTPStatus == http.StatusPartialContent && !pages
	}
	return e
}

// isResource reports whether a value that has the shape of an error is the resource all the same.
func (w *Write) isResource(value any, fields []profile.Field) bool {
	sent, _ := w.sentBody().(map[string]any)
	if len(fields) == 0 {
		return sent != nil && inband.Failure(0, value, sent) == ""
	}
	return slices.ContainsFunc(fields, func(f profile.Field) bool { return holds(value, f.Remote, sent) })
}

// holds reports whether a value has any part that an expression reads. Null does not count, since
// GraphQL gives it for a field that failed. Where the expression reads the value as a whole, the
// members that were sent stand for its parts.
func holds(value any, e *expr.Expr, sent map[string]any) bool {
	if e.Uses("$bytes") {
		return true
	}
	for _, path := range e.Reads(nil, false) {
		if !path.IsWhole() && hasPath(value, path) {
			return true
		}
		if path.IsWhole() && slices.ContainsFunc(slices.Collect(maps.Keys(sent)), func(name string) bool { return hasPath(value, expr.Path{name}) }) {
			return true
		}
	}
	return false
}

func hasPath(value any, path expr.Path) bool {
	if len(path) == 0 {
		return value != nil
	}
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			// A step to every member would find the error's own.
			if path[0] != expr.Every && path.Leads(name) && hasPath(member, path[1:]) {
				return true
			}
		}
	case []any:
		for i, item := range value {
			if path.Leads(i) && hasPath(item, path[1:]) {
				return true
			}
		}
	}
	return false
}

// errorPage says why a response that looks like a resource, or like its absence, shows nothing. It
// gives the empty string for any other.
func (e expectation) errorPage(r *response) string {
	switch {
	case r.classified:
		return ""
	case r.lacksAPI():
		return "that is about the API, and not about the resource"
	case r.Class != task.OK:
		return ""
	}
	if why := inband.ReadFailure(r.HTTPStatus, r.value, nil); why != "" && !e.hasContent(r) {
		return why
	}
	switch {
	case e.namesStatus(r.HTTPStatus):
		return ""
	case e.isPartial != nil && e.isPartial(r) && !e.hasContent(r):
		return "that is not the whole list"
	case !e.isJSON:
		return ""
	}
	return inband.NotJSON(r.vars.Bytes, r.value)
}

// isNotice reports whether the response to a read, which is no absence, is not the resource either.
func (e expectation) isNotice(r *response) bool {
	return e.compares && e.isJSON && !r.classified && !e.namesStatus(r.HTTPStatus) && inband.IsNotice(r.value) && !e.hasContent(r)
}

// namesStatus reports whether the profile provides for a special status, such as 202 for a job that still runs.
func (e expectation) namesStatus(status int) bool {
	names := func(x *expr.Expr) bool {
		return x.Uses("$status") && strings.Contains(x.String(), strconv.Itoa(status))
	}
	return status > http.StatusOK && (names(e.absent) || slices.ContainsFunc(e.content, names))
}
