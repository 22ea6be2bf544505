package draft

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

var (
	placeholder = regexp.MustCompile(`\{[^{}]*\}`)
	// routeEnd is what may follow the last segment of a path without changing its meaning.
	routeEnd = regexp.MustCompile(`(\.json|/)$`)
)

// endpoint is one method on one path of a document.
type endpoint struct {
	*openapi3.Operation
	method, path string
	// name is that of its operation or query in the draft.
	name string
	item *openapi3.PathItem
	// route is the path without the names of its parameters, such as /posts/{}. Names differ between endpoints of one resource.
	route string
	// names lists the path's parameters in order.
	names []string
	// parameters holds the path's parameters, and the operation's.
	parameters []*openapi3.Parameter
	// response is the JSON of a success, and hasContent is true if a success has a body of any type.
	response   shape
	hasContent bool
}

func newEndpoint(method, path string, item *openapi3.PathItem) *endpoint {
	path, _, _ = strings.Cut(path, "#") // documents add a fragment to give one path several operations of one method
	e := &endpoint{Operation: item.GetOperation(method), method: method, path: path, item: item, response: shapeOf(nil)}
	e.route = routeEnd.ReplaceAllString(placeholder.ReplaceAllString(path, "{}"), "")
	for _, name := range placeholder.FindAllString(path, -1) {
		e.names = append(e.names, name[1:len(name)-1])
	}
	for _, p := range slices.Concat(e.Parameters, item.Parameters) {
		if p != nil && p.Value != nil && (p.Value.Name == "" || e.parameter(p.Value.In, p.Value.Name) == nil) {
			e.parameters = append(e.parameters, p.Value)
		}
	}
	for _, status := range []string{"201", "200", "2XX", "202"} {
		if r := e.responseFor(status); r != nil && !e.hasContent && len(r.Content) > 0 {
			e.hasContent = true
			// Swagger 2.0 lists media types for a whole operation, and often leaves JSON out by mistake.
			_, media := pickMedia(r.Content)
			e.response = shapeOf(media.Schema)
		}
	}
	return e
}

func (e *endpoint) String() string { return e.method + " " + e.path }

func (e *endpoint) parameter(in, name string) *openapi3.Parameter {
	for _, p := range e.parameters {
		if p.In == in && p.Name == name {
			return p
		}
	}
	return nil
}

func (e *endpoint) parametersIn(in string) []*openapi3.Parameter {
	return slices.DeleteFunc(slices.Clone(e.parameters), func(p *openapi3.Parameter) bool { return p.In != in })
}

func (e *endpoint) responseFor(status string) *openapi3.Response {
	if r := e.Responses.Value(status); r != nil {
		return r.Value
	}
	return nil
}

// responseHeaders names the headers of the response with that status, in order.
func (e *endpoint) responseHeaders(status string) []string {
	if r := e.responseFor(status); r != nil {
		return slices.Sorted(maps.Keys(r.Headers))
	}
	return nil
}

func (e *endpoint) hasResponseHeader(status, header string) bool {
	return slices.ContainsFunc(e.responseHeaders(status), func(name string) bool { return strings.EqualFold(name, header) })
}

// queryParameter gives the first query parameter that has one of the names, however that is spelled, or nil.
func (e *endpoint) queryParameter(names ...string) *openapi3.Parameter {
	for _, name := range names {
		for _, p := range e.parameters {
			if p.In == "query" && snake(p.Name) == name {
				return p
			}
		}
	}
	return nil
}

// says reports whether the endpoint's name or summary has one of the words.
func (e *endpoint) says(wanted ...string) bool {
	return hasWord(e.OperationID+" "+e.Summary, wanted...)
}

// noun is the last word of the path outside its parameters, such as "labels".
func (e *endpoint) noun() string { return lastWord(e.route) }

// parentRoute is the route without its last segment, and lastSegment is that segment.
func (e *endpoint) parentRoute() string { return e.route[:max(strings.LastIndexAny(e.route, "/:"), 0)] }
func (e *endpoint) lastSegment() string { return e.route[strings.LastIndexAny(e.route, "/:")+1:] }

// isItem reports whether the path ends in a parameter, and so names one resource of many.
func (e *endpoint) isItem() bool { return strings.HasSuffix(e.route, "/{}") }

// lastName is the path's last parameter, or empty.
func (e *endpoint) lastName() string {
	if len(e.names) == 0 {
		return ""
	}
	return e.names[len(e.names)-1]
}

// requestBody gives the media type that a draft sends, and its schema. The type is empty if there is no body.
func (e *endpoint) requestBody() (mediaType string, schema *openapi3.SchemaRef) {
	if e.RequestBody == nil || e.RequestBody.Value == nil || len(e.RequestBody.Value.Content) == 0 {
		return "", nil
	}
	mediaType, media := pickMedia(e.RequestBody.Value.Content)
	return mediaType, media.Schema
}

// body is the shape of what the endpoint is sent.
func (e *endpoint) body() shape {
	_, schema := e.requestBody()
	return shapeOf(schema)
}

const mergePatch = "application/merge-patch+json"

// pickMedia prefers JSON, then forms, then whatever else there is. Content must not be empty.
func pickMedia(content openapi3.Content) (string, *openapi3.MediaType) {
	rank := func(mediaType string) int {
		switch baseType(mediaType) {
		case "application/json":
			return -2
		case mergePatch:
			return -1
		}
		return slices.Index([]string{"json", "form", "multipart", "text", "base64"}, encodingOf(mediaType))
	}
	best := slices.MinFunc(slices.Collect(maps.Keys(content)), func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) })
	return best, cmp.Or(content[best], &openapi3.MediaType{})
}

// encodingOf gives the profile's encoding for a media type.
func encodingOf(mediaType string) string {
	switch t := baseType(mediaType); {
	case strings.HasSuffix(t, "/json") || strings.HasSuffix(t, "+json") || t == "*/*":
		return "json"
	case t == "application/x-www-form-urlencoded":
		return "form"
	case t == "multipart/form-data":
		return "multipart"
	case strings.HasPrefix(t, "text/") || strings.HasSuffix(t, "xml") || strings.HasSuffix(t, "yaml") || strings.HasSuffix(t, "ndjson"):
		return "text"
	}
	return "base64"
}

func baseType(mediaType string) string {
	base, _, _ := strings.Cut(mediaType, ";")
	return strings.ToLower(strings.TrimSpace(base))
}

// template gives the path as a profile writes it, with these variables in place of its parameters.
func (e *endpoint) template(variables []string) string {
	i := -1
	path := placeholder.ReplaceAllStringFunc(e.path, func(string) string {
		i++
		if p := e.parameter("path", e.names[i]); p != nil && (p.AllowReserved || p.Extensions["x-multi-segment"] == true) {
			return "{+" + variables[i] + "}"
		}
		return "{" + variables[i] + "}"
	})
	return strings.ReplaceAll(path, "${", "%24{")
}

// paramsFor gives the template variables with which a GET at or above this endpoint's path takes the same params.
func (e *endpoint) paramsFor(get *endpoint) []string { return fromParams(e.names[:len(get.names)]) }

// fromParams gives the template variables that stand for the intent's params with these names. A plain
// {id} would be the id of the resource that is written, which need not be the param called id.
func fromParams(names []string) []string {
	variables := slices.Clone(names)
	if i := slices.Index(variables, "id"); i >= 0 {
		variables[i] = "params.id"
	}
	return variables
}
