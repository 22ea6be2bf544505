package draft

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/writeproof/writeproof/internal/config/secret"
)

func isRequired(p *openapi3.Parameter) bool { return p.Required }

// addParams describes the endpoint's parameters, and passes params on to the request's query. It gives those that the query needs.
func (a *about) addParams(r *request, e *endpoint, room room) (required []string) {
	list := paramList{described: room.describedParams}
	for _, p := range e.parameters {
		inPath := slices.Contains(e.names, p.Name)
		if p.In == "path" && inPath {
			list.add(p.Name, p.Description, shapeOf(p.Schema), false)
		}
		if p.In != "query" || inPath {
			continue
		}
		kind := shapeOf(p.Schema)
		if kind.is("object") && !kind.isScalar() {
			list.addObject(r, p)
			continue
		}
		value, description := jqPath("$params", p.Name), p.Description
		if fixed := fixedValue(p); p.Required && fixed != nil {
			value += " // " + jqString(jsonNode(fixed).Value)
		} else if p.Required {
			required, description = append(required, value), "Required. "+description
		}
		r.query = append(r.query, pair(p.Name, scalar(value)))
		if style := arrayStyle(p.Style, p.Explode, p.Extensions); kind.is("array") && style != "repeat" {
			r.arrays = append(r.arrays, pair(p.Name, scalar(style)))
		}
		list.add(p.Name, description, kind, true)
	}
	a.params = list.entries
	return required
}

// paramList is an operation's "params". Only the first few keep their descriptions.
type paramList struct {
	entries   []entry
	described int
}

// addObject makes a param of each plain field of an object in the query: filter_state for filter[state].
func (l *paramList) addObject(r *request, p *openapi3.Parameter) {
	kind := shapeOf(p.Schema)
	for _, field := range kind.sorted {
		name, param := field, field
		if p.Style == openapi3.SerializationDeepObject {
			name, param = p.Name+"["+field+"]", p.Name+"_"+field
		} else if p.Explode != nil && !*p.Explode {
			return
		}
		taken := slices.ContainsFunc(l.entries, func(e entry) bool { return e.key == param })
		if kind.field(field).isScalar() && !taken && !r.hasQuery(name) {
			r.query = append(r.query, pair(name, scalar(jqPath("$params", param))))
			l.add(param, kind.field(field).schema.Description, kind.field(field), true)
		}
	}
}

func (l *paramList) add(name, description string, kind shape, inQuery bool) {
	description = oneLine(description, maxNoteBytes)
	if len(l.entries) >= l.described {
		description = ""
	} else if kind.is("boolean") {
		description = strings.TrimSpace(description + ` ("true" or "false")`)
	}
	entries := []entry{pair("type", scalar(paramType(kind)))}
	if kind.is("array") && inQuery {
		entries = []entry{pair("type", scalar("array")), pair("items", scalar(paramType(shapeOf(kind.items))))}
	}
	l.entries = append(l.entries, pair(name, inline(mapping(append(entries, pair("description", text(description)))...))))
}

func paramType(s shape) string {
	switch {
	case s.is("string"):
	case s.is("integer"):
		return "integer"
	case s.is("number"):
		return "number"
	}
	return "string"
}

// fixedValue gives a parameter's default, or its only value. It is nil if there is none.
func fixedValue(p *openapi3.Parameter) any {
	schema := shapeOf(p.Schema)
	value := schema.schema.Default
	if value == nil && len(schema.enum) == 1 {
		value = schema.enum[0]
	}
	switch value.(type) {
	case string, float64, bool:
		return value
	}
	return nil
}

func isIdempotencyHeader(name string) bool {
	return strings.Contains(strings.ToLower(name), "idempoten")
}

// tokenHeader names the header of a write that takes a new value for each write, and the same for its repeats.
func tokenHeader(w *endpoint) string {
	found := ""
	for _, p := range w.parametersIn("header") {
		if isIdempotencyHeader(p.Name) {
			return p.Name
		} else if p.Required && isRequestID(p.Name) {
			found = p.Name
		}
	}
	return found
}

func isRequestID(header string) bool { return strings.HasSuffix(snake(header), "request_id") }

// gives reports whether the user gave this header for the whole target.
func (a *api) gives(header string) bool {
	return slices.ContainsFunc(a.Headers, func(h Variable) bool { return strings.EqualFold(h.Name, header) })
}

// headers gives the headers that an endpoint needs, or that pin the API's version.
func (a *api) headers(e *endpoint) ([]entry, error) {
	var headers []entry
	for _, p := range e.parametersIn("header") {
		setElsewhere := []string{"accept", "content-type", "content-length", "authorization", "if-match"}
		isToken := isIdempotencyHeader(p.Name) || e.method != http.MethodGet && p.Name == tokenHeader(e)
		if a.gives(p.Name) || isToken || slices.Contains(setElsewhere, strings.ToLower(p.Name)) {
			continue
		}
		switch value := fixedValue(p); {
		case value != nil && (p.Required || hasWord(p.Name, "version")) && !secret.IsCredential(p.Name):
			headers = append(headers, pair(p.Name, scalar(literal(jsonNode(value).Value))))
		case !p.Required:
		case hasWord(p.Name, "digest", "md5", "sha", "sha1", "sha256", "checksum", "signature", "range", "nonce", "timestamp", "date"):
			return nil, fmt.Errorf("it needs the header %.64q, which has another value in each request", p.Name)
		default:
			headers = append(headers, pair(p.Name, scalar("${"+a.variableFor(p.Name)+"}")))
		}
	}
	return headers, nil
}

var unfitForVariable = regexp.MustCompile(`[^A-Z0-9]+`)

// variableFor names the environment variable for a required header. The name starts with the target's and has the
// word HEADER, so that a document cannot pick a variable that the worker has for something else.
func (a *api) variableFor(header string) string {
	name := unfitForVariable.ReplaceAllString(strings.ToUpper(a.Target+"_header_"+header), "_")
	if name[0] <= '9' {
		name = "_" + name
	}
	a.variables[name] = true
	return name
}
