package target

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/httptarget"
	"github.com/writeproof/writeproof/internal/target/proxied"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// A proxied request brings its own query, and the profile may describe one too. This file makes the two agree.

// paramsOf gives the params of a proxied request: each value in its query, and the variables of its path.
// Where the profile sends a param under another name, as with "ref: $params.branch", it gets the value of that name.
func paramsOf(r *proxied.Request, spec *profile.Request, about profile.About, inPath map[string]string) map[string]any {
	values := r.QueryValues()
	params := maps.Clone(values)
	for name, param := range querySources(spec) {
		if value, given := values[name]; given {
			params[param] = value
		}
	}
	for name, value := range inPath {
		params[strings.TrimPrefix(name, "params.")] = value
	}
	for name, doc := range about.ParamDocs {
		text, _ := params[name].(string)
		number, isNumber := proxied.Guess(text).(json.Number)
		if isNumber && canon.Number(text) == text && (doc.Type == "integer" || doc.Type == "number") {
			params[name] = number
		}
	}
	return params
}

// querySources gives, for each name in a request's query, the param that fills it.
func querySources(spec *profile.Request) map[string]string {
	sources := spec.Path.QueryVariables()
	for _, q := range spec.Query {
		if used := slices.Compact(proxied.ParamsOf(q.Value)); len(used) == 1 {
			sources[q.Name] = used[0]
		}
	}
	return sources
}

func byName(fields []proxied.Field) map[string][]string {
	values := map[string][]string{}
	for _, f := range fields {
		values[f.Name] = append(values[f.Name], f.Value)
	}
	return values
}

// fixedQuery gives the values in a request's query that are the same for every intent.
func fixedQuery(spec *profile.Request) map[string][]string {
	const variable = "\x00"
	_, query, _ := spec.Path.Expand(func(string) (string, bool) { return variable, true }) // it was tried at loading
	for _, q := range spec.Query {
		if q.Value.IsConstant() {
			value, _ := q.Value.One(nil, &expr.Vars{})             // rendering the request reports an error
			query, _ = addQuery(query, q.Name, value, spec.Arrays) // as above
		}
	}
	return byName(slices.DeleteFunc(proxied.SplitQuery(query), func(f proxied.Field) bool { return strings.Contains(f.Value, variable) }))
}

// checkFixedQuery fails unless the request has what the route fixes in its query, since that may be what says which
// write it is, as in ?action=delete. A name that only another of the routes fixes makes the request that route's.
func checkFixedQuery(r *proxied.Request, m profile.Match, routes []profile.Match) error {
	fields := proxied.SplitQuery(strings.ReplaceAll(r.Query, ";", "&"))
	spelledLike := func(name string) []proxied.Field {
		return slices.DeleteFunc(slices.Clone(fields), func(f proxied.Field) bool {
			root, _, _ := strings.Cut(f.Name, "[")
			return f.Name != name && !strings.EqualFold(strings.TrimSpace(root), name)
		})
	}
	own := fixedQuery(m.Request())
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if !slices.Equal(byName(proxied.SplitQuery(r.Query))[name], own[name]) || len(spelledLike(name)) > len(own[name]) {
			return fmt.Errorf("%s needs %s=%s in the query, and no other value of it", m.Name(), name, strings.Join(own[name], ","))
		}
	}
	for _, other := range routes {
		for name := range fixedQuery(other.Request()) {
			if own[name] == nil && len(spelledLike(name)) > 0 {
				return fmt.Errorf("%s is not for a query with %s, which %s describes", m.Name(), name, other.Name())
			}
		}
	}
	return nil
}

// joinQueries gives the caller's query as it came, followed by what only the profile's has. A value that is the
// task's own, such as its token, replaces the caller's, since a guarantee may rest on it.
func (w *Write) joinQueries(ofProfile string) (string, error) {
	query := w.call.request.Query
	for _, q := range w.op.Write.Query {
		if slices.ContainsFunc([]string{"$token", "$key", "$agent", "$sent_at"}, q.Value.Uses) {
			query = httptarget.WithoutQuery(query, q.Name)
		}
	}
	given := byName(proxied.SplitQuery(query))
	for name, values := range byName(proxied.SplitQuery(ofProfile)) {
		if given[name] == nil {
			continue
		}
		if !slices.Equal(given[name], values) {
			return "", refuse(ErrNoFit, "%s would send another value for %.80q in the query", w.op.Name, name)
		}
		ofProfile = httptarget.WithoutQuery(ofProfile, name)
	}
	return httptarget.JoinQuery(query, ofProfile), nil
}

// undescribedQuery names what the caller's query has beyond the profile's.
func (w *Write) undescribedQuery() []string {
	if w.call == nil {
		return nil
	}
	spec := &w.op.Write.Request
	names := w.call.request.QueryValues()
	maps.DeleteFunc(names, func(name string, _ any) bool {
		inQuery := slices.ContainsFunc(spec.Query, func(q profile.QueryValue) bool { return q.Name == name })
		return inQuery || spec.Path.QueryVariables()[name] != "" || fixedQuery(spec)[name] != nil
	})
	return slices.Sorted(maps.Keys(names))
}
