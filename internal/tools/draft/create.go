package draft

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// addCreate drafts how a create is read back, and how it is found if its response is lost.
func (a *api) addCreate(o *operation, w *endpoint) {
	o.unverified = "no GET was found for what this makes."
	if id := unwrap(w.response, w.noun()); id.idField(w.noun()) != "" && id.list == "" {
		o.id = guess{id.member(id.idField(w.noun())).path, "the response names what was made."}
	}
	rules := []func(*operation, *endpoint) bool{a.readRename, a.readExistence, a.readState, a.readCreatedAtPath, a.readCreated, a.readMembership}
	for _, rule := range rules {
		if rule(o, w) {
			return
		}
	}
}

// readRename reads a resource under its new name. To the worker that is a create: the name must be new since the send.
func (a *api) readRename(o *operation, w *endpoint) bool {
	get, name := a.renamed(w)
	if get == nil {
		return false
	}
	own, _ := get.key().in(get.response)
	c := newComparison(name, own)
	c.normalize = "tidy"
	variables := w.paramsFor(get)
	variables[len(variables)-1] = "id"
	if !a.setRead(o, w, get, variables, []comparison{c}) {
		return false
	}
	o.id = guess{name.inBody(), "this is the resource's new name."}
	o.write.path = w.template(fromParams(w.names))
	a.lookUpAtPath(o, w, get, variables, name)
	return true
}

// renamed gives the GET of the resource that a write only renames, and the member of the body with the new name.
func (a *api) renamed(w *endpoint) (*endpoint, place) {
	get, body := a.getAt(w.route), whole(w.body())
	if w.lastSegment() == "rename" {
		get = a.getAt(w.parentRoute())
	} else if !w.says("rename", "renames") {
		return nil, place{}
	}
	if get == nil || !get.isItem() || len(body.fields) != 1 || !strings.HasSuffix(lastWord(body.sorted[0]), "name") || w.method == http.MethodDelete {
		return nil, place{}
	}
	if own, ok := get.key().in(get.response); !ok || slices.Contains(idNames, lastWord(own.path)) {
		return nil, place{}
	}
	return get, body.member(body.sorted[0])
}

// readCreatedAtPath reads a create whose own path names the resource, such as POST /files/{path}.
func (a *api) readCreatedAtPath(o *operation, w *endpoint) bool {
	get := a.getAt(w.route)
	if get == nil || get.isList() || a.getAt(w.route+"/{}") != nil {
		return false
	}
	if w.responseFor("201") == nil && w.item.Put == nil && w.item.Patch == nil && !w.says("create", "creates") {
		o.unverified = "this seems to act on a resource, and a read might not show whether it did."
		return true
	}
	compare := compareAtPath(w, get)
	o.unverified = noSharedField
	if len(compare) == 0 || !a.setRead(o, w, get, byOwnID(w), compare) {
		return false
	}
	o.id = guess{}
	o.takeIDFromPath(w)
	a.lookUpAtPath(o, w, get, fromParams(w.names), place{})
	return true
}

// readCreated drafts the read and the lookup of a POST to a collection.
func (a *api) readCreated(o *operation, w *endpoint) bool {
	list := a.listFor(w)
	for _, get := range a.readCandidates(w) {
		variables, ok := variablesFor(w, get)
		if !ok {
			continue
		}
		compare := compareWithRead(w, get)
		if mediaType, _ := w.requestBody(); len(compare) == 0 && mediaType == "" && get.noun() == w.noun() && get.response.is("object") {
			compare = exists(w, get) // nothing else was asked for
		} else if len(compare) == 0 {
			compare = compareAssigned(w, get)
		}
		if len(compare) == 0 {
			o.unverified = noSharedField
			continue
		}
		name, named := chosenName(w, get, compare)
		id := createdID(w, get, name, named)
		if id.value == "" || !a.setRead(o, w, get, variables, compare) {
			continue
		}
		o.id = id
		if id.why == unsureID {
			o.sometimesUnverified = "the response has no id."
		}
		surelyNamed := named && (w.body().requiresAll(name.members) || lastWord(name.path) == "name" && !strings.Contains(name.name(), "_"))
		if !surelyNamed && list != nil {
			a.lookUpInList(o, w, list, get)
		}
		if o.lookup == nil && named {
			a.lookUpAtPath(o, w, get, variables, name)
		}
		if o.lookup == nil && surelyNamed && list != nil {
			a.lookUpInList(o, w, list, get)
		}
		return true
	}
	if list != nil {
		a.lookUpInList(o, w, list, nil)
	}
	return o.verified()
}

// collectionRoute is the route to which a create adds: its own, less an ending such as /new.
func collectionRoute(w *endpoint) string {
	if slices.Contains([]string{"new", "create", "add"}, w.lastSegment()) {
		return w.parentRoute()
	}
	return w.route
}

// readCandidates lists the GETs that may read what a POST makes, the likeliest first: the one directly
// below its path, then those that return the same schema, by how much of the path they share.
func (a *api) readCandidates(w *endpoint) []*endpoint {
	const maxCandidates = 20
	var candidates []*endpoint
	if below := a.getAt(collectionRoute(w) + "/{}"); below != nil {
		candidates = append(candidates, below)
	}
	var same []*endpoint
	for _, get := range a.byResource[unwrap(w.response, w.noun()).schema] {
		if !strings.HasPrefix(w.route, get.route) {
			same = append(same, get)
		} else if w.responseFor("201") == nil {
			return candidates // an action that returns the resource it acts on, such as /orders/{id}/cancel, makes nothing
		}
	}
	if len(candidates) > 0 && len(same) > maxCandidates {
		return candidates // a schema that so many share says little
	}
	takesID := func(get *endpoint) int { return slices.Index([]string{"id"}, lastWord(get.lastName())) }
	slices.SortStableFunc(same, func(x, y *endpoint) int {
		if closer := sharedPrefix(w, y) - sharedPrefix(w, x); closer != 0 {
			return closer
		}
		return cmp.Or(takesID(y)-takesID(x), len(x.route)-len(y.route))
	})
	return append(candidates, same[:min(len(same), maxCandidates)]...)
}

// sharedPrefix gives the length of the whole segments with which both routes start.
func sharedPrefix(a, b *endpoint) int {
	x, y := a.route, b.route
	shared := 0
	for i := 0; i <= min(len(x), len(y)); i++ {
		if (i == len(x) || x[i] == '/') && (i == len(y) || y[i] == '/') {
			shared = i
		}
		if i < min(len(x), len(y)) && x[i] != y[i] {
			break
		}
	}
	return shared
}

// variablesFor fills the path of a GET for a resource that a POST made. Its last parameter is the new id.
// Each other one must lie in the part that both paths share, since only there does it surely mean the same.
func variablesFor(w, get *endpoint) ([]string, bool) {
	shared := strings.Count(w.route[:sharedPrefix(w, get)], "{}")
	if looseRoute(get.route) == looseRoute(w.route+"/{}") {
		shared = len(w.names)
	}
	parents := len(get.names) - 1
	if parents > shared {
		return nil, false
	}
	return append(fromParams(w.names[:parents]), "id"), true
}

const unsureID = "the document does not say what the response holds."

// createdID finds the value that the GET takes as its last parameter: in the POST's response, or else in its body.
func createdID(w, get *endpoint, name place, named bool) guess {
	why := "this is what " + get.String() + " takes as {" + get.lastName() + "}."
	own, hasOwn := get.key().ownID(get.response)
	if id, ok := get.key().ownID(w.response); ok {
		return guess{id.path, why}
	}
	switch {
	case w.hasResponseHeader("201", "Location"):
		return guess{lastOfHeader("Location"), "the end of the Location header is the id."}
	case named && w.body().requiresAll(name.members):
		return guess{name.inBody(), why}
	case w.response.is("integer") || w.response.is("string") && w.responseFor("201") != nil:
		return guess{".", "the response is the id."}
	case len(w.response.fields) > 0 || w.responseFor("202") != nil:
		if named {
			return guess{name.inBody(), why}
		}
		return guess{}
	}
	var sources []string
	if hasOwn {
		sources = append(sources, own.path+"?")
	} else if lastWord(get.lastName()) == "id" {
		sources = append(sources, ".id?")
	}
	if named {
		sources = append(sources, name.inBody())
	}
	return guess{strings.Join(append(sources, "("+lastOfHeader("Location")+")"), " // "), unsureID}
}
