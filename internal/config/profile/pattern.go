package profile

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// This file turns a template round: from a path back to the values of its variables.

// segmentKind says how much a template's segment leaves open. A greater one is more specific.
type segmentKind int

const (
	anySegments segmentKind = iota
	anySegment
	partlyFixed
	fixed
)

// pathPattern recognizes the paths that a template can give.
type pathPattern struct {
	// exact is for a path in its normal spelling. It has a group for each of the variables.
	exact     *regexp.Regexp
	variables []string
	// lenient is for a reading without empty segments. It ignores case, and a suffix such as .json.
	lenient *regexp.Regexp
	shape   []segmentKind
}

func (p *pathPattern) match(path string) (map[string]string, bool) {
	groups := p.exact.FindStringSubmatch(cmp.Or(path, "/"))
	if groups == nil {
		return nil, false
	}
	values := map[string]string{}
	for i, name := range p.variables {
		// Of a variable that occurs twice, as in /{hash:2}/{hash}, the longer value is the whole.
		value, _ := url.PathUnescape(groups[i+1]) // it fails only where a group ends inside an escape
		if len(value) > len(values[name]) {
			values[name] = value
		}
	}
	return values, true
}

// formatSuffix is the end of a path that names a format, of which a server may take others too.
var formatSuffix = regexp.MustCompile(`(?i)\.(json|xml|html?|csv|ya?ml|txt)$`)

// These stand for variables in the outline of a path. No literal has them, since literals are escaped.
const (
	oneSegment   = "\x00"
	manySegments = "\x01"
)

func (t *Template) pattern() *pathPattern {
	p := &pathPattern{}
	var exact, outline string
	for _, piece := range t.path {
		if piece.name == "" {
			exact += regexp.QuoteMeta(normalSpelling(piece.literal))
			outline += normalSpelling(piece.literal)
			continue
		}
		p.variables = append(p.variables, piece.name)
		switch {
		case piece.lead == ";": // it may be left out, as may the next
			exact += `(?:;` + regexp.QuoteMeta(piece.name) + `=?([^/;]*))?`
		case piece.lead == ".":
			exact += `(?:\.([^/.;]+))?`
		case piece.operator == "+":
			exact += piece.lead + `(.+)`
			outline += piece.lead + manySegments
		default:
			exact += piece.lead + `([^/]+?)`
			outline += piece.lead + oneSegment
		}
	}
	if !strings.HasPrefix(outline, "/") { // Expand adds it too
		exact, outline = "/"+exact, "/"+outline
	}
	outline = withoutEmptySegments(outline)
	p.exact, p.lenient, p.shape = regexp.MustCompile("^"+exact+"$"), lenientPattern(outline), shapeOf(outline)
	return p
}

func lenientPattern(outline string) *regexp.Regexp {
	text := strings.ToValidUTF8(norm.NFKC.String(decodeWithinSegments(outline)), "\uFFFD")
	text = regexp.QuoteMeta(formatSuffix.ReplaceAllString(text, ""))
	text = strings.NewReplacer(oneSegment, `[^/]+`, manySegments, `.+`).Replace(text)
	return regexp.MustCompile(`(?is)^` + text + `(?:\.[^/]*)?$`)
}

func shapeOf(outline string) []segmentKind {
	var shape []segmentKind
	for _, segment := range strings.Split(outline, "/")[1:] {
		switch {
		case segment == manySegments:
			shape = append(shape, anySegments)
		case segment == oneSegment:
			shape = append(shape, anySegment)
		case strings.ContainsAny(segment, oneSegment+manySegments):
			shape = append(shape, partlyFixed)
		default:
			shape = append(shape, fixed)
		}
	}
	return shape
}

// QueryVariables names the variables of the template's query, by the name that each has in the query.
func (t *Template) QueryVariables() map[string]string {
	variables := map[string]string{}
	for i, p := range t.query {
		switch {
		case p.name == "":
		case p.lead == "&":
			variables[p.name] = p.name
		case i > 0 && strings.HasSuffix(t.query[i-1].literal, "="): // as in ?ref={branch}
			before := t.query[i-1].literal
			name, _ := url.QueryUnescape(before[strings.LastIndex(before, "&")+1 : len(before)-1])
			variables[name] = p.name
		}
	}
	return variables
}
