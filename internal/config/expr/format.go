package expr

import (
	"slices"

	"github.com/itchyny/gojq"
)

// Format is what an expression takes a response's body for.
type Format int

const (
	// Unread means that nothing shows a format, as in `$status == 204` or `length`.
	Unread Format = iota
	// Whole means that the expression gives the body as it is, whatever that is.
	Whole
	// JSON means that it takes members or items from the body.
	JSON
	// Text means that it can work on a body that is not JSON.
	Text
)

// Format tells from the syntax of the expression, which may be nil. Running it could not tell: jq
// gives null for a member of an empty body, and `?` hides the error for a member of a text.
func (e *Expr) Format() Format {
	if e == nil {
		return Unread
	}
	switch u := inputUseOf(e.query); {
	case u.asText || e.Uses("$bytes") || u.indexed && u.passed: // the last as in `.text? // .`
		return Text
	case u.indexed:
		return JSON
	case u.passed:
		return Whole
	}
	return Unread
}

// inputUse is what a query does with its own input, as opposed to parts of it.
type inputUse struct {
	indexed, asText bool
	// passed means that the input itself may be the output.
	passed bool
}

var (
	jsonFunctions = []string{
		"map", "map_values", "keys", "keys_unsorted", "to_entries", "with_entries", "has", "del", "pick", "getpath", "paths",
		"objects", "arrays", "iterables", "any", "all", "add", "flatten", "recurse", "walk", "sort_by", "group_by", "unique_by", "min_by", "max_by",
	}
	textFunctions = []string{
		"strings", "tostring", "test", "match", "capture", "scan", "split", "splits", "sub", "gsub", "startswith", "endswith",
		"ltrimstr", "rtrimstr", "trim", "ltrim", "rtrim", "ascii_downcase", "ascii_upcase", "explode", "fromjson", "utf8bytelength",
	}
)

// with adds a use whose output is not the query's own, such as a condition.
func (u inputUse) with(other inputUse) inputUse {
	return inputUse{indexed: u.indexed || other.indexed, asText: u.asText || other.asText, passed: u.passed}
}

// or adds a use whose output may be the query's own.
func (u inputUse) or(other inputUse) inputUse {
	u.passed = u.passed || other.passed
	return u.with(other)
}

// given adds a condition. An input that has got past one that indexes it is not just any body.
func (u inputUse) given(condition inputUse) inputUse {
	u.passed = u.passed && !condition.indexed
	return u.with(condition)
}

func inputUseOf(q *gojq.Query) inputUse {
	if q == nil {
		return inputUse{}
	}
	if q.Term != nil {
		u := termInputUse(q.Term)
		if u.passed && slices.ContainsFunc(q.Term.SuffixList, func(s *gojq.Suffix) bool { return s.Iter || s.Index != nil }) {
			u.indexed, u.passed = true, false
		}
		return u
	}
	left, right := inputUseOf(q.Left), inputUseOf(q.Right)
	switch {
	case q.Op == gojq.OpPipe && len(q.Patterns) > 0:
		// A variable is not followed. A profile names the whole body in order to take its members later.
		left.indexed = left.indexed || left.passed
		return right.with(left)
	case q.Op == gojq.OpPipe && left.passed:
		return right.with(left)
	case q.Op == gojq.OpPipe:
		return left
	case q.Op == gojq.OpComma || q.Op == gojq.OpAlt:
		return left.or(right)
	}
	return inputUse{}.with(left).with(right)
}

func termInputUse(t *gojq.Term) inputUse {
	switch t.Type {
	case gojq.TermTypeIdentity:
		return inputUse{passed: true}
	case gojq.TermTypeIndex:
		return inputUse{indexed: !t.Index.IsSlice}
	case gojq.TermTypeRecurse:
		return inputUse{indexed: true}
	case gojq.TermTypeFunc:
		return callInputUse(t.Func)
	case gojq.TermTypeQuery:
		return inputUseOf(t.Query)
	case gojq.TermTypeTry:
		return inputUseOf(t.Try.Body)
	case gojq.TermTypeArray:
		return inputUse{}.with(inputUseOf(t.Array.Query))
	case gojq.TermTypeIf:
		u := inputUseOf(t.If.Then).or(inputUseOf(t.If.Else))
		for _, elif := range t.If.Elif {
			u = u.or(inputUseOf(elif.Then)).given(inputUseOf(elif.Cond))
		}
		return u.given(inputUseOf(t.If.Cond))
	case gojq.TermTypeReduce:
		return inputUse{}.with(inputUseOf(t.Reduce.Query))
	}
	// An object, or a string with expressions in it.
	return inputUse{indexed: slices.ContainsFunc(analyzeTerm(t).input, func(p Path) bool { return len(p) > 0 })}
}

func callInputUse(f *gojq.Func) inputUse {
	switch {
	case f.Name == "select" && len(f.Args) == 1:
		return inputUse{passed: true}.given(inputUseOf(f.Args[0]))
	case slices.Contains(textFunctions, f.Name):
		return inputUse{asText: true}
	case slices.Contains(jsonFunctions, f.Name), (f.Name == "first" || f.Name == "last") && len(f.Args) == 0:
		return inputUse{indexed: true}
	}
	u := inputUse{passed: f.Name == "values"}
	for _, argument := range f.Args {
		u = u.with(inputUseOf(argument))
	}
	return u
}
