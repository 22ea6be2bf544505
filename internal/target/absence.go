package target

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/target/inband"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// noSuchAPI has the words of gateways, frameworks and retired APIs for "nothing serves this request".
// Each is a phrase, since an error may quote the resource's name.
var noSuchAPI = regexp.MustCompile(`(?i)api version|(is|been|was) (deprecated|retired|sunset|discontinued)|no longer supported|` +
	`no route (matched|was found|found)|route (\S+ )?not found|cannot (GET|HEAD|POST|DELETE) /|default backend - 404|no such app\b`)

// maxGoneBytes is how much of a 404 or a 410 is searched. A long page has any phrase by chance.
const maxGoneBytes = 4 << 10

// isGone reports whether the status is one that says, by default, that a resource is not there.
func (r *response) isGone() bool {
	return r.HTTPStatus == http.StatusNotFound || r.HTTPStatus == http.StatusGone
}

// lacksAPI reports whether a 404 or a 410 is about the API, and so would be given for any resource.
// A Sunset header (RFC 8594) alone only announces the end, but beside a 410 that has come.
func (r *response) lacksAPI() bool {
	if !r.isGone() || r.vars.IsError == true { // no status of an MCP server is about a resource
		return false
	}
	sunset := r.HTTPStatus == http.StatusGone && r.header.Get("Sunset") != ""
	return sunset || len(r.vars.Bytes) <= maxGoneBytes && noSuchAPI.Match(r.vars.Bytes)
}

// canShowAbsence guards against a condition such as ".items | length == 0", which also holds for most
// error responses. An error counts only if it can be about the resource, and the profile is seen to expect it.
func (r *response) canShowAbsence(absent *expr.Expr) bool {
	switch status := r.HTTPStatus; {
	case status >= 500, slices.Contains([]int{401, 403, 407, 408, 429}, status), r.Class == task.Throttled, r.Class == task.Unauthorized:
		return false
	case r.ToolError:
		return r.classified || absent.Uses("$is_error") || namesError(absent, r)
	case r.vars.IsError == true: // an MCP server's HTTP error does not come from the tool
		return false
	case r.Class == task.OK:
		return true
	case r.Class == task.Unknown: // a profile may know that a redirect means that the resource is not here
		return status/100 == 3 && absent.Uses("$status")
	case r.isGone(), r.classified, absent.Uses("$status"):
		return true
	}
	// A condition that is false of an empty object, such as `.code == "missing"`, has recognized this error.
	_, isObject := r.value.(map[string]any)
	ofEmpty, err := absent.One(map[string]any{}, &r.vars)
	return isObject && err == nil && ofEmpty == false
}

// namesError reports whether a condition that holds for this error tests for it by name, as
// `.error == "not_found"` does. One like `.data.card == null` holds for any other error too.
func namesError(condition *expr.Expr, r *response) bool {
	text := condition.String()
	// Where "error" is all that a target says of a missing resource, that member is the name.
	if quotesValue(text, r.value) || inband.IsBareError(r.value) && strings.Contains(text, "error") {
		return true
	}
	vars := r.vars
	vars.Headers, vars.Bytes = map[string]any{}, []byte(unnamed)
	others := []any{withoutNames(r.value)}
	if r.value == nil {
		others = []any{map[string]any{}, []any{}}
	}
	return !slices.ContainsFunc(others, func(other any) bool {
		value, _ := condition.One(other, &vars) // a condition that fails does not hold
		return value == true
	})
}

// quotesValue reports whether an expression's text has one of the value's strings as a literal.
func quotesValue(text string, value any) bool {
	switch value := value.(type) {
	case string:
		return value != "" && len(value) < len(text) && strings.Contains(text, "== "+string(expr.Marshal(value)))
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return quotesValue(text, item) })
	case map[string]any:
		return quotesValue(text, slices.Collect(maps.Values(value)))
	}
	return false
}

const unnamed = "\uFFFD"

// withoutNames gives another error of the same shape: every text, and every number but zero, is a different one.
func withoutNames(value any) any {
	return canon.MapScalars(value, func(name string) string { return name }, func(value any) any {
		text, _ := scalar(value)
		switch expr.TypeOf(value) {
		case "string":
			return unnamed
		case "number":
			if text != "0" {
				return 0.5
			}
		}
		return value
	})
}
