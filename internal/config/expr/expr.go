// Package expr compiles a profile's jq expressions once, and evaluates them within fixed bounds.
package expr

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/writeproof/writeproof/internal/config/secret"
)

// Scope says which variables an expression sees.
type Scope int

const (
	// Intent is the scope of an expression that runs before there is a response.
	Intent Scope = iota
	// Response adds the variables that describe a response.
	Response
	// Result adds $response, for the expression that picks a result.
	Result
)

// These are in the order of Vars.values.
var (
	intentVariables   = []string{"$body", "$params", "$if_match", "$agent", "$key", "$token", "$id", "$sent_at", "$job"}
	responseVariables = []string{"$status", "$headers", "$is_error", "$bytes", "$query"}
	variables         = slices.Concat(intentVariables, responseVariables, []string{"$response"})
)

func (s Scope) variables() []string {
	switch s {
	case Intent:
		return intentVariables
	case Response:
		return variables[:len(intentVariables)+len(responseVariables)]
	}
	return variables
}

// Vars holds the variables as JSON values. One that is not known is nil.
type Vars struct {
	Body, Params, IfMatch, Agent, Key, Token, ID, SentAt, Job any
	Status, Headers, IsError                                  any
	// Query holds the query values of the request that was answered. Only a lookup's "next" is given them.
	Query any
	// Bytes is the response's body. It becomes base64 only for an expression that uses $bytes.
	Bytes []byte
	// Response is the body of the write's own response, whichever response the other variables describe.
	Response any
	// Confidential, if it is not nil, reports whether the response holds a secret. Few evaluations need to know.
	Confidential func() bool
}

func (v *Vars) values(e *Expr) []any {
	var encoded any
	if e.Uses("$bytes") {
		encoded = base64.StdEncoding.EncodeToString(v.Bytes)
	}
	all := []any{v.Body, v.Params, v.IfMatch, v.Agent, v.Key, v.Token, v.ID, v.SentAt, v.Job, v.Status, v.Headers, v.IsError, encoded, v.Query, v.Response}
	return all[:len(e.scope.variables())]
}

// Expr is a compiled expression, safe for concurrent use. It cannot see the environment or files.
type Expr struct {
	text       string
	scope      Scope
	code, path *gojq.Code
	plain      *plainPath
	uses       []string
	query      *gojq.Query
	readsInput bool
}

// fractionalDates redefines fromdate and fromdateiso8601 to read fractions of a second, which many APIs send.
var fractionalDates = func() []*gojq.FuncDef {
	query, err := gojq.Parse(`
		def _whole_seconds: fromdateiso8601;
		def fromdateiso8601:
			if type == "string" and test("\\.\\d")
			then (sub("\\.\\d+"; "") | _whole_seconds) + ("0" + match("\\.\\d+").string | tonumber)
			else _whole_seconds end;
		def fromdate: fromdateiso8601; .`)
	if err != nil {
		panic(err)
	}
	return query.FuncDefs
}()

// redactCredentials adds the function redact_credentials.
var redactCredentials = gojq.WithFunction("redact_credentials", 0, 0, func(input any, _ []any) any { return secret.RedactMembers(input) })

// options gives an expression its variables, and the functions that jq lacks.
func options(variables []string) []gojq.CompilerOption {
	return append([]gojq.CompilerOption{gojq.WithVariables(variables), redactCredentials, tidyFunction}, untypedFunctions...)
}

// Compile checks and compiles an expression.
func Compile(text string, scope Scope) (*Expr, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("it is empty")
	}
	query, err := gojq.Parse(text)
	if err != nil {
		return nil, err
	}
	names := scope.variables()
	e := &Expr{text: text, scope: scope, plain: plainPathOf(text), query: query, readsInput: len(analyze(query).input) > 0}
	if strings.Contains(text, "fromdate") {
		query = &gojq.Query{FuncDefs: fractionalDates, Term: &gojq.Term{Type: gojq.TermTypeQuery, Query: query}}
	}
	if e.code, err = gojq.Compile(query, options(names)...); err != nil {
		if strings.HasPrefix(err.Error(), "variable not defined") {
			return nil, fmt.Errorf("%w (here there are %s)", err, strings.Join(names, ", "))
		}
		return nil, err
	}
	asPath := &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: "path", Args: []*gojq.Query{query}}}}
	if e.path, err = gojq.Compile(asPath, options(names)...); err != nil {
		return nil, err
	}
	// An expression uses a variable if it does not compile without it.
	for i, name := range names {
		if !strings.Contains(text, name) {
			continue
		}
		if _, err := gojq.Compile(query, options(slices.Delete(slices.Clone(names), i, i+1))...); err != nil {
			e.uses = append(e.uses, name)
		}
	}
	return e, nil
}

// String is the expression's text, or empty for a nil expression.
func (e *Expr) String() string {
	if e == nil {
		return ""
	}
	return e.text
}

// Uses reports whether the expression, which may be nil, refers to a variable such as "$token".
func (e *Expr) Uses(variable string) bool { return e != nil && slices.Contains(e.uses, variable) }

// IsConstant reports whether the expression uses no variable.
func (e *Expr) IsConstant() bool { return len(e.uses) == 0 }

// ReadsResponse is false only if the expression certainly depends on no part of the response that is its input.
func (e *Expr) ReadsResponse() bool {
	return e.readsInput || slices.ContainsFunc(responseVariables, e.Uses)
}

// One evaluates an expression that must give one value. No output is null, and several are an error.
func (e *Expr) One(input any, vars *Vars) (any, error) {
	if e.plain != nil {
		if value, ok := e.follow(input, vars); ok {
			return value, nil
		}
	}
	return only(e.evaluate(input, vars, 2))
}

// First gives the expression's outputs, and stops once it has limit of them.
func (e *Expr) First(input any, vars *Vars, limit int) ([]any, error) {
	return e.evaluate(input, vars, limit)
}

// Field is One, and also tells an explicit null from an absent value. A null is present only if the
// expression is a path, and the input has that path.
func (e *Expr) Field(input any, vars *Vars) (value any, present bool, err error) {
	if value, err = e.One(input, vars); err != nil || value != nil {
		return value, err == nil, err
	}
	path, _ := only(run(e.path, input, vars.values(e), 2)) // an error means that it is no path
	steps, isPath := path.([]any)
	return nil, isPath && input != nil && has(input, steps), nil
}

func has(value any, path []any) bool {
	for _, step := range path {
		switch parent := value.(type) {
		case map[string]any:
			name, ok := step.(string)
			if !ok {
				return false
			}
			if value, ok = parent[name]; !ok {
				return false
			}
		case []any:
			i, ok := gojq.ToInt(step)
			if i < 0 {
				i += len(parent)
			}
			if !ok || i < 0 || i >= len(parent) {
				return false
			}
			value = parent[i]
		default:
			return false
		}
	}
	return true
}

func only(outputs []any, err error) (any, error) {
	switch {
	case err != nil || len(outputs) == 0:
		return nil, err
	case len(outputs) > 1:
		return nil, errors.New("it gives several values where one is wanted")
	}
	return outputs[0], nil
}

// Marshal writes a value that an expression gave as JSON. Numbers keep their digits.
func Marshal(value any) []byte {
	text, _ := gojq.Marshal(value) // it never fails
	return text
}

// TypeOf is jq's name for a value's type.
func TypeOf(value any) string { return gojq.TypeOf(value) }

// Cause gives an evaluation's error without the excerpts of data that jq puts in its own messages.
// Those are already cut short, so a secret in them could no longer be recognized.
func Cause(err error) string {
	text := err.Error()
	if _, raised := errors.AsType[gojq.ValueError](err); raised {
		return text
	}
	if i := strings.IndexAny(text, "\"([{`"); i >= 0 {
		return strings.TrimRight(text[:i], ": ")
	}
	return text
}
