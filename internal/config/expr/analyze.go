package expr

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/itchyny/gojq"
)

// Path is a place in a JSON value. Each step is a member's name, an array's index, Every or AllBut.
// The empty path is the whole value.
type Path []any

// Every is the step to all members or items.
var Every any = struct{}{}

// AllBut is the step to all members but the named ones, which is what del(.a, .b) leaves.
type AllBut []string

// Leads reports whether a path's first step leads to a member or an item, given by its name or its index.
func (p Path) Leads(to any) bool {
	if left, isAllBut := p[0].(AllBut); isAllBut {
		name, isName := to.(string)
		return !isName || !slices.Contains(left, name)
	}
	return p[0] == to || p[0] == Every
}

// IsWhole reports whether the path picks no member by name: it is the whole value, perhaps less some members.
func (p Path) IsWhole() bool {
	if len(p) == 0 {
		return true
	}
	_, isAllBut := p[0].(AllBut)
	return isAllBut
}

// Reads lists the parts of its input that the expression's value depends on, after that value is
// piped through then, which may be nil. Where that cannot be worked out, it names a larger part. With
// bodyIsInput, what is read of $body counts too.
func (e *Expr) Reads(then *Expr, bodyIsInput bool) []Path {
	if e == nil {
		return nil
	}
	u := analyze(e.query)
	if then != nil {
		u = u.pipe(analyze(then.query))
	}
	if bodyIsInput {
		return slices.Concat(u.input, u.body)
	}
	return u.input
}

// usage is what a query reads of its input and of $body.
type usage struct {
	input, body []Path
	// exact means that there is one path, and the query's output is the value at that path.
	exact bool
}

var wholeInput = usage{input: []Path{{}}}

func union(list ...usage) (all usage) {
	for _, u := range list {
		all.input, all.body = append(all.input, u.input...), append(all.body, u.body...)
	}
	return all
}

// pipe gives the usage of "u | next".
func (u usage) pipe(next usage) usage {
	if !u.exact || len(next.input) == 0 {
		return union(u, usage{body: next.body})
	}
	piped := usage{exact: next.exact, body: slices.Clone(next.body)}
	for _, rest := range next.input {
		if len(u.input) > 0 {
			piped.input = append(piped.input, slices.Concat(u.input[0], rest))
		} else {
			piped.body = append(piped.body, slices.Concat(u.body[0], rest))
		}
	}
	return piped
}

func step(to any) usage { return usage{input: []Path{{to}}, exact: true} }

func analyze(q *gojq.Query) usage {
	switch {
	case q == nil:
		return usage{}
	case len(q.FuncDefs) > 0:
		return wholeInput
	case q.Term != nil:
		u := analyzeTerm(q.Term)
		for _, suffix := range q.Term.SuffixList {
			if suffix.Index != nil {
				u = analyzeIndex(u, suffix.Index)
			} else if suffix.Iter {
				u = u.pipe(step(Every))
			}
		}
		return u
	case slices.ContainsFunc(q.Patterns, func(p *gojq.Pattern) bool { return p.Name == "" }):
		return wholeInput
	case q.Op == gojq.OpPipe && len(q.Patterns) == 0:
		return analyze(q.Left).pipe(analyze(q.Right))
	case q.Op >= gojq.OpAssign:
		return wholeInput // an assignment gives its input, changed
	}
	return union(analyze(q.Left), analyze(q.Right))
}

func analyzeTerm(t *gojq.Term) usage {
	identity := usage{input: []Path{{}}, exact: true}
	switch t.Type {
	case gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber:
		return usage{}
	case gojq.TermTypeIdentity:
		return identity
	case gojq.TermTypeIndex:
		return analyzeIndex(identity, t.Index)
	case gojq.TermTypeFunc:
		return analyzeCall(t.Func)
	case gojq.TermTypeString, gojq.TermTypeFormat:
		if t.Str != nil {
			return analyzeString(t.Str)
		}
	case gojq.TermTypeArray:
		return union(analyze(t.Array.Query))
	case gojq.TermTypeObject:
		return analyzeObject(t.Object)
	case gojq.TermTypeUnary:
		return union(analyze(&gojq.Query{Term: t.Unary.Term}))
	case gojq.TermTypeIf:
		u := union(analyze(t.If.Cond), analyze(t.If.Then), analyze(t.If.Else))
		for _, elif := range t.If.Elif {
			u = union(u, analyze(elif.Cond), analyze(elif.Then))
		}
		if t.If.Else == nil {
			u = union(u, wholeInput)
		}
		return u
	case gojq.TermTypeTry:
		return union(analyze(t.Try.Body)) // catch sees the error
	case gojq.TermTypeQuery:
		return analyze(t.Query)
	}
	return wholeInput
}

func analyzeCall(f *gojq.Func) usage {
	switch {
	case f.Name == "$body":
		return usage{body: []Path{{}}, exact: true}
	case strings.HasPrefix(f.Name, "$"):
		return usage{}
	case f.Name == "map" && len(f.Args) == 1:
		return union(step(Every).pipe(analyze(f.Args[0])))
	case f.Name == "del" && len(f.Args) == 1:
		if names, plain := memberNames(f.Args[0]); plain {
			return usage{input: []Path{{AllBut(names)}}}
		}
	}
	return wholeInput
}

// memberNames reads a query such as ".a, .b".
func memberNames(q *gojq.Query) (names []string, plain bool) {
	if q.Op == gojq.OpComma {
		left, leftPlain := memberNames(q.Left)
		right, rightPlain := memberNames(q.Right)
		return append(left, right...), leftPlain && rightPlain
	}
	u := analyze(q)
	if !u.exact || len(u.input) != 1 || len(u.input[0]) != 1 {
		return nil, false
	}
	name, plain := u.input[0][0].(string)
	return []string{name}, plain
}

func analyzeObject(o *gojq.Object) (u usage) {
	for _, kv := range o.KeyVals {
		switch name, constant := keyOf(kv); {
		case kv.Val != nil:
			u = union(u, analyzeString(kv.KeyString), analyze(kv.KeyQuery), analyze(kv.Val))
		case strings.HasPrefix(kv.Key, "$"):
			u = union(u, analyzeCall(&gojq.Func{Name: kv.Key}))
		case constant: // {a} is short for {a: .a}
			u = union(u, step(name))
		default:
			u = union(u, wholeInput)
		}
	}
	return u
}

func analyzeIndex(of usage, index *gojq.Index) usage {
	name, start := index.Str, index.Start
	if !index.IsSlice && start != nil && start.Term != nil && len(start.Term.SuffixList) == 0 {
		if i, err := strconv.Atoi(start.Term.Number); err == nil {
			return of.pipe(step(i))
		} else if start.Term.Type == gojq.TermTypeString {
			name = start.Term.Str
		}
	}
	switch {
	case index.Name != "":
		return of.pipe(step(index.Name))
	case name != nil && len(name.Queries) == 0:
		return of.pipe(step(name.Str))
	}
	return union(of, analyzeString(index.Str), analyze(start), analyze(index.End))
}

func analyzeString(s *gojq.String) (u usage) {
	if s != nil {
		for _, q := range s.Queries {
			u = union(u, analyze(q))
		}
	}
	return u
}

func keyOf(kv *gojq.ObjectKeyVal) (name string, constant bool) {
	if kv.KeyString != nil {
		return kv.KeyString.Str, len(kv.KeyString.Queries) == 0
	}
	return kv.Key, !strings.HasPrefix(cmp.Or(kv.Key, "$"), "$")
}

// Members names the members of the expression's value, if it always builds an object with fixed names.
func (e *Expr) Members() (names []string, fixed bool) {
	if e == nil {
		return nil, false
	}
	return members(e.query)
}

func members(q *gojq.Query) (names []string, fixed bool) {
	switch {
	case q.Op == gojq.OpAdd:
		left, leftFixed := members(q.Left)
		right, rightFixed := members(q.Right)
		return append(left, right...), leftFixed && rightFixed
	case q.Op == gojq.OpPipe:
		return members(q.Right)
	case q.Term == nil || len(q.Term.SuffixList) > 0:
		return nil, false
	case q.Term.Type == gojq.TermTypeQuery:
		return members(q.Term.Query)
	case q.Term.Type != gojq.TermTypeObject:
		return nil, false
	}
	for _, kv := range q.Term.Object.KeyVals {
		name, constant := keyOf(kv)
		if !constant {
			return nil, false
		}
		names = append(names, name)
	}
	return names, true
}
