package draft

import (
	"cmp"
	"slices"
	"strings"
)

// This file finds the member of a resource by which a path names it.

// pathKey is what a document says about the parameter that names a resource.
type pathKey struct {
	name, description string
	kind              shape
	// noun is what such resources are called.
	noun string
}

// key describes the path's last parameter.
func (e *endpoint) key() pathKey {
	k := pathKey{name: e.lastName(), kind: noShape, noun: e.noun()}
	if p := e.parameter("path", k.name); p != nil {
		k.description, k.kind = p.Description, shapeOf(p.Schema)
	}
	return k
}

// idPath finds the field of a resource that a parameter stands for, by the parameter's name, description and type.
func idPath(resource shape, name, description string, kind shape) string {
	found, _ := pathKey{name: name, description: description, kind: kind}.in(resource)
	return found.path
}

// in finds the member that the parameter stands for. The resource may be in an envelope.
func (k pathKey) in(value shape) (place, bool) {
	resource := unwrap(value, k.noun)
	for _, p := range []place{resource, whole(value)} {
		if name := k.field(p.shape); name != "" {
			return p.member(name), true
		}
	}
	if last := lastWord(k.name); last != "id" {
		return resource.findNested(snake(k.name), last)
	}
	return place{}, false
}

func (k pathKey) field(resource shape) string {
	last, id := lastWord(k.name), resource.idField(k.noun)
	byName := strings.HasSuffix(last, "name") || last == "slug" || !hasWord(k.description, "id") && hasWord(k.description, "name", "username")
	switch exact := resource.find(snake(k.name)); {
	case exact != "":
		return exact
	case last == "index" || last == "number" || last == "iid":
		return resource.find(last, "number", "iid")
	case slices.Contains(idNames, last) || last == "key" || last == "identifier" || hasWord(k.name, "id"):
		return cmp.Or(resource.find(last), id)
	case byName || k.kind.is("string") && resource.field("id").is("integer"):
		return cmp.Or(resource.find(last, "slug", "name", "login", "username"), nameField(resource), resource.find("title"))
	case k.kind.is("string"):
		return cmp.Or(resource.find(last), id, resource.find("slug", "name"))
	}
	return id
}

// ownID is in for a whole resource, which has some id: without a field that fits the parameter, that is its name.
func (k pathKey) ownID(value shape) (place, bool) {
	if found, ok := k.in(value); ok {
		return found, true
	}
	resource := unwrap(value, k.noun)
	names := []string{"identifier", "key", "code", "number", "reference", "slug", "name", "label"}
	if k.kind.is("integer") {
		names = []string{"number"}
	}
	if name := resource.find(names...); name != "" && resource.idField(k.noun) == "" {
		return resource.member(name), true
	}
	return place{}, false
}

// idField names a resource's id: a field such as id or uuid, or else one such as note_id, where the noun is "notes".
func (s shape) idField(noun string) string {
	if id := s.find(idNames...); id != "" {
		return id
	}
	for i, name := range s.sorted {
		owner, last, _ := strings.Cut(s.snakes[i], "_")
		if slices.Contains(idNames, last) && sameNoun(owner, noun) && s.field(name).isScalar() {
			return name
		}
	}
	return ""
}

// nameField gives the one field such as rule_name that is not deprecated.
func nameField(resource shape) string {
	names := slices.DeleteFunc(resource.names(), func(name string) bool {
		s := resource.field(name)
		return lastWord(name) != "name" || !s.is("string") || s.schema.Deprecated || hasWord(s.schema.Description, "deprecated")
	})
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

// chosenName finds the member of a body that gives a new resource the name by which the GET reads it.
func chosenName(w, get *endpoint, compare []comparison) (place, bool) {
	own, ok := get.key().ownID(get.response)
	for _, c := range compare {
		if ok && c.remote == own.path && len(c.from.members) > 0 {
			return c.from, c.from.list == ""
		}
	}
	// A name that is not compared must be required: many documents use one schema for the body and the response.
	name, ok := get.key().in(w.body())
	return name, ok && name.list == "" && !name.schema.ReadOnly && w.body().requiresAll(name.members) && !slices.Contains(idNames, lastWord(own.path))
}

// lastOfHeader gives the last segment of the address in a response's header, or null without that header.
func lastOfHeader(header string) string {
	return jqPath("$headers", strings.ToLower(header)) + ` | strings | split("?")[0] | rtrimstr("/") | split("/")[-1] | @urid`
}
