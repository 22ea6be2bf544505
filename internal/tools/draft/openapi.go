package draft

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// OpenAPIOptions says what to draft from a document.
type OpenAPIOptions struct {
	// Target is the name that agents will use.
	Target string
	// BaseURL replaces the document's server address, base path included.
	BaseURL string
	Headers []Variable
	// Only picks operations by their names. Nil picks all.
	Only *regexp.Regexp
}

// api is a document, indexed for finding the reads that go with a write.
type api struct {
	OpenAPIOptions
	doc *openapi3.T
	// writes and gets list the endpoints in the order of their paths.
	writes, gets []*endpoint
	// byRoute and byLooseRoute hold the GETs. byResource holds those of one resource, by its schema.
	byRoute, byLooseRoute map[string]*endpoint
	byResource            map[*openapi3.Schema][]*endpoint
	// jobs lists the GETs that read a job.
	jobs []*endpoint
	// hasUpdateMethod is true if any path has a PUT or a PATCH.
	hasUpdateMethod bool
	// variables holds the environment variables that stand for required headers.
	variables  map[string]bool
	room       room
	lastSchema convertedSchema
}

// FromOpenAPI drafts an operation for each write of a Swagger 2.0, OpenAPI 3.0 or OpenAPI 3.1 document, and a query for each GET.
func FromOpenAPI(document io.Reader, options OpenAPIOptions) (*Draft, error) {
	doc, err := loadDocument(document)
	if err != nil {
		return nil, err
	}
	a := &api{
		OpenAPIOptions: options, doc: doc, variables: map[string]bool{},
		byRoute: map[string]*endpoint{}, byLooseRoute: map[string]*endpoint{}, byResource: map[*openapi3.Schema][]*endpoint{},
	}
	address, err := a.address()
	if err != nil {
		return nil, err
	}
	b := &builder{placeholder: pair("base_url", scalar("http://localhost")), variables: a.variables}
	paths := doc.Paths.Map()
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		if err := external(paths[path].Extensions); err != nil {
			b.skip(path, err.Error())
		}
		a.index(path, paths[path])
	}
	picked, err := a.pick()
	if err != nil {
		return nil, err
	} else if len(picked) == 0 && len(b.Skipped) == 0 {
		return nil, errors.New("it has no GET, POST, PUT, PATCH or DELETE")
	}
	a.room = roomFor(picked)
	for _, e := range picked {
		a.add(b, e)
		if b.size() > maxDraftBytes {
			return nil, errDraftTooLarge
		}
	}
	source := "an OpenAPI document"
	if doc.Info != nil && doc.Info.Title != "" {
		source = "the OpenAPI document of " + oneLine(doc.Info.Title+" "+doc.Info.Version, 100)
	}
	return b.finish(a.Target, source, address, pair("headers", variables(a.Headers)).commented(a.credentialsHint()))
}

// pick gives the endpoints that are to be drafted, each with its name.
func (a *api) pick() ([]*endpoint, error) {
	all := slices.Concat(a.writes, a.gets)
	nameEndpoints(all)
	picked := slices.DeleteFunc(slices.Clone(all), func(e *endpoint) bool { return a.Only != nil && !a.Only.MatchString(e.name) })
	switch {
	case len(picked) == 0 && len(all) > 0:
		return nil, fmt.Errorf("--only matches none of its %d operations, which have names such as %s", len(all), all[0].name)
	case len(picked) > maxEndpoints:
		return nil, fmt.Errorf("it has %d operations, and a draft has at most %d. Pick fewer with --only", len(picked), maxEndpoints)
	}
	return picked, nil
}

func (a *api) add(b *builder, e *endpoint) {
	if e.method == http.MethodGet && !e.destroys() {
		q, err := a.draftQuery(e)
		if err != nil {
			b.skip(e.name, err.Error())
			return
		}
		b.addQuery(q)
		return
	}
	o, err := a.draft(e)
	if err != nil {
		b.skip(e.name, err.Error())
		return
	}
	b.addOperation(o)
}

func (a *api) index(path string, item *openapi3.PathItem) {
	a.hasUpdateMethod = a.hasUpdateMethod || item.Put != nil || item.Patch != nil
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if item.GetOperation(method) != nil {
			a.writes = append(a.writes, newEndpoint(method, path, item))
		}
	}
	if item.Get == nil {
		return
	}
	get := newEndpoint(http.MethodGet, path, item)
	a.gets = append(a.gets, get)
	a.byRoute[get.route] = cmp.Or(a.byRoute[get.route], get)
	if loose := looseRoute(get.route); !strings.Contains(get.route, "/admin/") {
		a.byLooseRoute[loose] = cmp.Or(a.byLooseRoute[loose], get)
	}
	if resource := unwrap(get.response, get.noun()); get.isItem() && len(resource.fields) > 0 && !get.isList() {
		a.byResource[resource.schema] = append(a.byResource[resource.schema], get)
	}
	if jobState(get) != "" {
		a.jobs = append(a.jobs, get)
	}
}

// getAt gives the GET of a route, or of one that differs only as looseRoute allows. It is nil if there is none.
func (a *api) getAt(route string) *endpoint {
	if get := a.byRoute[route]; get != nil {
		return get
	}
	// Without a parameter, /user is one resource and /users are all the others.
	if get := a.byLooseRoute[looseRoute(route)]; get != nil && strings.Contains(route, "{}") {
		return get
	}
	return nil
}

// looseRoute is the same for routes to one resource: /admin/users/{}, /users/{} and /user/{}.
func looseRoute(route string) string {
	segments := strings.Split(strings.Replace(route, "/admin/", "/", 1), "/")
	for i := range len(segments) - 1 {
		if segments[i+1] == "{}" {
			segments[i] = strings.TrimSuffix(segments[i], "s")
		}
	}
	return strings.Join(segments, "/")
}

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// nameEndpoints names each endpoint by its operationId, or else by its method and path. A name that is taken gets a number.
func nameEndpoints(endpoints []*endpoint) {
	uses := map[string]int{}
	for _, e := range endpoints {
		name := e.OperationID
		if name == "" {
			name = strings.Join(strings.FieldsFunc(strings.ToLower(e.method)+"/"+e.path, func(r rune) bool { return strings.ContainsRune("/{}", r) }), "_")
		}
		name = unfitForName.ReplaceAllString(name, "_")
		e.name = name
		for uses[e.name] > 0 {
			uses[name]++
			e.name = fmt.Sprintf("%s_%d", name, uses[name])
		}
		uses[e.name] = 1
	}
}
