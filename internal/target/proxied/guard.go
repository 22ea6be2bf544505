package proxied

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/config/expr"
)

// An operation's "require" and "approval" are its guards. They judge the request as it is parsed here, while the
// target gets the caller's bytes and parses them in its own way. Go's decoder takes "STATE" for "state", Rails
// takes a query's value for the body's, and of a repeated name one server takes the first and another the last.
// No schema stands in the way of that, so this file finds the requests on which a guard may be wrong.

var (
	paramInExpr  = regexp.MustCompile(`\$params(?:\.(\w+)|\.?\["([^"\\]+)"\])`)
	memberInExpr = regexp.MustCompile(`\.([A-Za-z_]\w*)|"([^"\\]+)"`)
)

// ParamsOf names the params that an expression is seen to read.
func ParamsOf(e *expr.Expr) []string { return namesIn(paramInExpr, e.String()) }

func namesIn(form *regexp.Regexp, text string) []string {
	var names []string
	for _, groups := range form.FindAllStringSubmatch(text, -1) {
		names = append(names, groups[1]+groups[2])
	}
	return names
}

// Params says where an operation's params are in a request.
type Params struct {
	// InPath has the path's variables.
	InPath map[string]string
	// NameInQuery has, for a param that the profile sends in the query, the name that it has there.
	NameInQuery map[string]string
	// TakesList reports whether a param, or a member of the body, is meant to be repeated.
	TakesList func(name string) bool
}

// Misleads says why the target may read the request otherwise than a guard does. It is empty if there is no such doubt.
func (r *Request) Misleads(guard *expr.Expr, content Content, p Params) string {
	if guard == nil {
		return ""
	}
	var params, members []string
	for _, name := range ParamsOf(guard) {
		if p.InPath[name] == "" {
			params = append(params, name, cmp.Or(p.NameInQuery[name], name))
		}
	}
	if guard.Uses("$body") {
		if content.Doubt != "" {
			return content.Doubt
		}
		members = namesIn(memberInExpr, paramInExpr.ReplaceAllString(guard.String(), ""))
	}
	return cmp.Or(r.queryMisleads(params, members, p.TakesList), content.misleads(params, members, p.TakesList))
}

// queryMisleads takes the names that a guard reads in the query, and those that it reads in the body.
func (r *Request) queryMisleads(params, members []string, takesList func(string) bool) string {
	seen := r.QueryValues()
	for _, f := range SplitQuery(strings.ReplaceAll(r.Query, ";", "&")) { // some servers split there too
		name := stepsOf(f.Name)[0]
		value, isSeen := seen[name]
		_, isText := value.(string)
		switch {
		case !slices.Contains(params, name) && (hasFold(params, name) || hasFold(members, name)):
			return fmt.Sprintf("its query has %.40q, which the target may take for a value that the profile checks", f.Name)
		case slices.Contains(params, name) && (!isSeen || !isText && !takesList(name) || isText && value != f.Value):
			return fmt.Sprintf("its query has %.40q more than once, or in a form that servers read in different ways", name)
		}
	}
	return ""
}

func (c Content) misleads(params, members []string, takesList func(string) bool) string {
	body, _ := c.Value.(map[string]any)
	for name := range body {
		if hasFold(params, name) && !slices.Contains(members, name) {
			return fmt.Sprintf("its body has %.40q, which the target may take for the value in the query", name)
		}
	}
	if name := otherSpelling(c.Value, members); name != "" {
		return fmt.Sprintf("its body has %.40q, which differs only in spelling from a name that the profile checks", name)
	}
	counts := map[string]int{}
	for _, f := range c.fields {
		counts[f.Name]++
		steps := stepsOf(f.Name)
		name := steps[len(steps)-1]
		if counts[f.Name] > 1 && name != "" && slices.Contains(members, name) && !takesList(name) {
			return fmt.Sprintf("its form has %.40q more than once", f.Name)
		}
	}
	return ""
}

// wordSeparators are ignored, since protobuf's JSON takes dryRun for dry_run, and PHP takes dry.run for it.
var wordSeparators = strings.NewReplacer("_", "", "-", "", ".", "", " ", "")

func hasFold(names []string, name string) bool {
	name = wordSeparators.Replace(name)
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(wordSeparators.Replace(other), name) })
}

// otherSpelling finds a member, at any depth, whose name is one of these in another spelling.
func otherSpelling(value any, names []string) string {
	if len(names) == 0 {
		return ""
	}
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			if hasFold(names, name) && !slices.Contains(names, name) {
				return name
			}
			if found := otherSpelling(member, names); found != "" {
				return found
			}
		}
	case []any:
		for _, item := range value {
			if found := otherSpelling(item, names); found != "" {
				return found
			}
		}
	}
	return ""
}

// TakesList reports whether a schema describes a member of the body as an array.
func TakesList(schema []byte, name string) bool {
	return allows(memberSchema(parseSchema(schema), name), "array")
}
