package profile

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ParamID is the path variable for the param "id" where {id} is the resource's own id, as in a read.
const ParamID = "params.id"

// BodyPrefix starts a variable of a lookup's path that stands for a member of the intent's body, as in {body.metadata.name}.
const BodyPrefix = "body."

// Template is an RFC 6570 template for a path and a query. It is stricter than the RFC, in that
// no value can change the path's shape.
//
// The libraries for this do not fit. yosida95/uritemplate encodes code points and not UTF-8, so that
// "é" becomes %E9 and names another resource. Neither it nor std-uritemplate takes a name with a
// hyphen, or tells which operator a variable has, which the checks on a path's shape need.
type Template struct {
	text        string
	path, query []piece
}

// piece is a literal, or one variable of an expression.
type piece struct {
	literal  string
	name     string
	operator string
	// lead goes before the value.
	lead string
	// prefix is the most characters to take from the value, or zero for all.
	prefix int
}

var varspec = regexp.MustCompile(`^([A-Za-z0-9_][A-Za-z0-9_.-]*)(?::([1-9][0-9]{0,3})|\*)?$`)

func parseTemplate(text string) (*Template, error) {
	if first, _, _ := strings.Cut(text, "/"); strings.HasSuffix(first, ":") && strings.HasPrefix(text, first+"//") {
		return nil, errors.New("it is a whole URL; give only what follows base_url")
	}
	if strings.Contains(text, "#") {
		return nil, errors.New("a fragment (#) is never sent; remove it, or write %23")
	}
	if strings.Contains(text, "${") {
		return nil, errors.New("${…} works in base_url, headers and basic_auth only; a param is written {name}")
	}
	t := &Template{text: text}
	into := &t.path
	for rest := text; rest != ""; {
		literal, after, opened := strings.Cut(rest, "{")
		spec, after, closed := strings.Cut(after, "}")
		if rest = after; opened != closed || strings.Contains(literal, "}") {
			return nil, errors.New("its braces do not pair up; write a param as {name}")
		}
		if path, query, found := strings.Cut(literal, "?"); found && into == &t.path {
			t.path = append(t.path, piece{literal: escapeLiteral(path)})
			into, literal = &t.query, query
		}
		*into = append(*into, piece{literal: escapeLiteral(literal)})
		if !opened {
			break
		}
		pieces, err := parseExpression(spec)
		if err != nil {
			return nil, err
		}
		if pieces[0].lead == "&" {
			into = &t.query
		}
		*into = append(*into, pieces...)
	}
	t.path = slices.DeleteFunc(t.path, func(p piece) bool { return p == piece{} })
	_, _, err := t.Expand(func(string) (string, bool) { return "x", true })
	return t, err
}

func parseExpression(spec string) ([]piece, error) {
	operator, list := "", spec
	if strings.IndexAny(spec, "+/.;?&") == 0 {
		operator, list = spec[:1], spec[1:]
	}
	var pieces []piece
	for i, item := range strings.Split(list, ",") {
		m := varspec.FindStringSubmatch(item)
		if m == nil {
			return nil, fmt.Errorf("{%.64s} does not name a param; write {name}, {+name}, {/name} or {?name}", spec)
		}
		p := piece{name: m[1], operator: operator}
		p.prefix, _ = strconv.Atoi(m[2]) // zero if there is none
		switch {
		case operator == "?":
			p.lead = "&"
		case operator != "" && operator != "+":
			p.lead = operator
		case i > 0:
			p.lead = ","
		}
		pieces = append(pieces, p)
	}
	return pieces, nil
}

// String is the template's text.
func (t *Template) String() string { return t.text }

// Uses reports whether the template has that variable.
func (t *Template) Uses(name string) bool {
	named := func(p piece) bool { return p.name == name }
	return slices.ContainsFunc(t.path, named) || slices.ContainsFunc(t.query, named)
}

// Variables gives the template's variables, and for each whether the path cannot do without it.
func (t *Template) Variables() map[string]bool {
	variables := map[string]bool{}
	for i, p := range slices.Concat(t.path, t.query) {
		if p.name != "" {
			variables[p.name] = variables[p.name] || (i < len(t.path) && p.lead != ";" && p.lead != ".")
		}
	}
	return variables
}

// EndsIn reports whether that variable ends the path, a trailing slash and the query aside.
func (t *Template) EndsIn(name string) bool {
	path := t.path
	if len(path) > 0 && path[len(path)-1].literal == "/" {
		path = path[:len(path)-1]
	}
	return len(path) > 0 && path[len(path)-1].name == name
}

// Expand gives the escaped path, which is empty or starts with a slash, and the escaped query.
func (t *Template) Expand(values func(name string) (string, bool)) (path, query string, err error) {
	if path, err = expand(t.path, values, true); err != nil {
		return "", "", err
	}
	if HasDotSegment(path) {
		return "", "", errors.New(`the path would have a segment "." or "..", which names another resource`)
	}
	if path != "" && path[0] != '/' {
		path = "/" + path
	}
	query, err = expand(t.query, values, false)
	return path, strings.TrimPrefix(query, "&"), err
}

func expand(pieces []piece, values func(string) (string, bool), inPath bool) (string, error) {
	var out strings.Builder
	for _, p := range pieces {
		if p.name == "" {
			out.WriteString(p.literal)
			continue
		}
		text, ok := values(p.name)
		named := p.lead == "&" || p.lead == ";"
		if !ok && (named || p.lead == ".") {
			continue
		}
		if !ok {
			return "", fmt.Errorf("params.%s is missing, and the path needs it", p.name)
		}
		if p.prefix > 0 {
			text = fmt.Sprintf("%.*s", p.prefix, text)
		}
		if inPath && p.operator == "+" {
			text = escape(text, "/:@!$&'()*+,;=")
			if HasDotSegment(text) || strings.Contains("/"+text+"/", "//") {
				return "", fmt.Errorf(`{%s} has a segment that is empty, "." or "..", which would change the path's shape`, p.name)
			}
		} else {
			text = Escape(text)
		}
		if inPath && !named && (text == "" || text == "." || text == "..") {
			return "", fmt.Errorf(`{%s} is %q, which would change the path's shape`, p.name, text)
		}
		if out.WriteString(p.lead); named {
			if out.WriteString(p.name); text != "" || p.lead == "&" {
				out.WriteByte('=')
			}
		}
		out.WriteString(text)
	}
	return out.String(), nil
}

// HasDotSegment reports whether a server could take a segment of the path for "." or "..".
func HasDotSegment(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		if segment, _, _ = strings.Cut(segment, ";"); segment == "." || segment == ".." {
			return true
		}
	}
	return false
}

// Escape percent-encodes all but the unreserved characters, for any part of a URL.
func Escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func escape(text, keep string) string {
	var out strings.Builder
	for i := range len(text) {
		if c := text[i : i+1]; strings.Contains(keep, c) {
			out.WriteString(c)
		} else {
			out.WriteString(Escape(c))
		}
	}
	return out.String()
}

var escapedTwice = regexp.MustCompile(`%25([0-9A-Fa-f]{2})`)

// escapeLiteral encodes only what a URL cannot hold, and leaves what is already encoded.
func escapeLiteral(text string) string {
	return escapedTwice.ReplaceAllString(escape(text, "/:@!$&'()*+,;=?[]"), "%$1")
}
