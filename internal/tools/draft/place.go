package draft

import (
	"slices"
	"strings"
)

// This file finds the resource, or the list of them, within a body or a response.

var (
	idNames = []string{"id", "uuid", "uid", "gid", "sid", "guid"}
	// envelopeNames hold the resource or the list, whatever it is called.
	envelopeNames = []string{"data", "items", "results", "result", "values", "value", "entries", "records", "record", "item", "resources", "resource", "response", "embedded"}
	// ancillaryNames are beside the resource or the list in an envelope.
	ancillaryNames = []string{"links", "meta", "metadata", "errors", "error", "warnings", "messages", "included", "pagination", "paging", "result_info", "response_metadata"}
)

const maxEnvelopes = 2

// place is a part of a JSON value.
type place struct {
	shape
	// members leads to the part, and path is the same in jq.
	members []string
	path    string
	// wrap builds a value that has its input in this place.
	wrap string
	// list is the path of the list whose first item this is, or is within. It is empty if there is none on the way.
	list string
}

func whole(s shape) place { return place{shape: s, path: ".", wrap: "."} }

func (p place) member(name string) place {
	p.shape, p.members, p.path = p.field(name), append(slices.Clip(p.members), name), jqPath(p.path, name)
	p.wrap = strings.TrimSuffix("{"+jqKey(name)+": .} | "+p.wrap, " | .")
	return p
}

func (p place) firstItem() place {
	p.shape, p.list = shapeOf(p.items), p.path
	p.wrap = strings.TrimSuffix("[.] | "+p.wrap, " | .")
	if p.path == "." {
		p.path = "(.[0]? // .)" // documents that promise a bare list of one are often wrong
	} else {
		p.path += "[0]"
	}
	return p
}

// inBody gives the path of the part within $body.
func (p place) inBody() string {
	if p.list != "" {
		return "($body | " + p.path + ")"
	}
	return jqPath("$body", p.members...)
}

// isResource reports whether the shape has an id or a name of its own, which an envelope has not.
func (s shape) isResource() bool {
	return s.find(idNames...) != "" || s.find("name", "title", "slug") != "" || s.field("metadata").find("name", "uid") != ""
}

// unwrap finds the resource in a value such as {"data": {…}}, {"note": {…}} or {"notes": [{…}]}, where the noun is "notes".
func unwrap(s shape, noun string) place {
	p := whole(s)
	for range maxEnvelopes {
		if name := p.enveloped(noun, func(s shape) bool { return len(s.fields) > 0 || len(shapeOf(s.items).fields) > 0 }); name != "" {
			p = p.member(name)
		}
		if len(p.fields) == 0 && len(shapeOf(p.items).fields) > 0 {
			p = p.firstItem()
		}
	}
	return p
}

// enveloped names the member that holds an envelope's content, of those that fit. It is empty if the shape is no envelope.
func (s shape) enveloped(noun string, fits func(shape) bool) string {
	if s.isResource() {
		return ""
	}
	if name := s.named(noun, fits); name != "" {
		return name
	}
	others := slices.DeleteFunc(s.names(), func(name string) bool { return slices.Contains(ancillaryNames, snake(name)) })
	fitting := slices.DeleteFunc(slices.Clone(others), func(name string) bool { return !fits(s.field(name)) })
	if len(fitting) == 1 && len(others) <= 3 {
		return fitting[0]
	}
	return ""
}

// named gives the member that fits and is called after the noun, or else has a name such as "data".
func (s shape) named(noun string, fits func(shape) bool) string {
	for _, name := range s.sorted {
		if sameNoun(name, noun) && fits(s.field(name)) {
			return name
		}
	}
	return s.first(envelopeNames, fits)
}

// listIn finds the array in a response that is a list, or a page of one.
func listIn(s shape, noun string) (place, bool) {
	isArray := func(s shape) bool { return s.is("array") }
	p := whole(s)
	for range maxEnvelopes {
		if p.is("array") || p.find(idNames...) != "" {
			break
		}
		name := p.named(noun, isArray)
		if name == "" {
			name = p.onlyList()
		}
		if name == "" {
			name = p.first(envelopeNames, func(s shape) bool { return len(s.fields) > 0 })
		}
		if name == "" {
			break
		}
		p = p.member(name)
	}
	return p, p.is("array")
}

// onlyList names the one member that is a list of objects, unless the shape is a resource that has such a list.
func (s shape) onlyList() string {
	lists := slices.DeleteFunc(s.names(), func(name string) bool {
		return len(shapeOf(s.field(name).items).fields) == 0 || slices.Contains(ancillaryNames, snake(name))
	})
	if len(lists) != 1 || s.isResource() {
		return ""
	}
	return lists[0]
}

// nested visits the objects within a place, the outer ones first, until visit finds something. It leaves out
// those that have an id, which are other resources.
func (p place) nested(levels int, visit func(place) bool) {
	const maxVisits = 200
	queue := []place{p}
	for i := 0; i < len(queue) && !visit(queue[i]); i++ {
		at := queue[i]
		if len(at.members)-len(p.members) == levels {
			continue
		}
		names := at.names()
		if own := at.spelled("metadata", "attributes"); own != "" {
			names = append([]string{own}, slices.DeleteFunc(names, func(name string) bool { return name == own })...)
		}
		for _, name := range names {
			if inner := at.field(name); len(inner.fields) > 0 && inner.find("id") == "" && len(queue) < maxVisits {
				queue = append(queue, at.member(name))
			}
		}
	}
}

// findNested is find, at any depth.
func (p place) findNested(names ...string) (found place, ok bool) {
	p.nested(maxCompareDepth, func(at place) bool {
		if name := at.find(names...); name != "" {
			found, ok = at.member(name), true
		}
		return ok
	})
	return found, ok
}

// requiresAll reports whether a body must have the member at this path, as long as it has the objects on the way.
func (s shape) requiresAll(members []string) bool {
	for _, name := range members[:len(members)-1] {
		if !s.requires(name) && len(s.required) > 0 {
			return false
		}
		s = s.field(name)
	}
	return s.requires(members[len(members)-1])
}

// name is the last member on the way to the place.
func (p place) name() string {
	if len(p.members) == 0 {
		return ""
	}
	return p.members[len(p.members)-1]
}
