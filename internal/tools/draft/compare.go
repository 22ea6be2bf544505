package draft

import (
	"slices"
	"strings"
)

const (
	// maxCompareDepth is how many levels of nested objects are compared field by field.
	maxCompareDepth = 3
	// maxComparedPairs bounds the fields that one operation looks at. Schemas that refer to each other have millions.
	maxComparedPairs = 300
)

// comparison is one field of "compare". An empty sent is the field's own name.
type comparison struct {
	name, sent, remote, normalize string
	// from is the member of the body that is compared, if it is just one.
	from place
	// optional is true if the response may turn out not to show the field.
	optional bool
	// onlySentKeys is the end of remote that leaves out the other keys of a free-form map.
	onlySentKeys string
}

func (c comparison) entry() entry {
	if c.sent == jqPath(".", c.name) {
		c.sent = ""
	}
	if c.sent == "" && c.normalize == "" && !c.optional {
		return pair(c.name, scalar(c.remote))
	}
	if c.remote == jqPath(".", c.name) {
		c.remote = ""
	}
	keys := []entry{pair("sent", text(c.sent)), pair("remote", text(c.remote)), pair("normalize", text(c.normalize))}
	if c.optional {
		keys = append(keys, pair("optional", jsonNode(true)))
	}
	return pair(c.name, inline(mapping(keys...)))
}

// comparisons lists the fields that a request's body shares with a resource. Either may come in an envelope.
// Collection is what such resources are called, such as "tags".
func comparisons(sent, remote shape, collection string) []comparison {
	var best []comparison
	for _, from := range withAndWithoutEnvelope(sent, collection) {
		for _, to := range withAndWithoutEnvelope(remote, collection) {
			found := append(compareFields(from, to), compareRenamed(from, to, collection)...)
			if len(found) > len(best) || len(found) == len(best) && from.path != "." && to.path != "." {
				best = found
			}
		}
	}
	return best
}

func withAndWithoutEnvelope(s shape, collection string) []place {
	if inner := unwrap(s, collection); inner.path != "." {
		return []place{whole(s), inner}
	}
	return []place{whole(s)}
}

func newComparison(sent, remote place) comparison {
	return comparison{name: strings.Join(sent.members, "."), sent: sent.path, remote: remote.path, from: sent}
}

// synonyms gives, for a field of a body, the name under which APIs return it.
var synonyms = map[string]string{"value": "data", "index": "number", "state": "status", "status": "state"}

// compareRenamed finds the fields that come back under another name.
func compareRenamed(sent, remote place, collection string) []comparison {
	var found []comparison
	for i, name := range sent.sorted {
		if remote.spelled(sent.snakes[i]) != "" {
			continue
		}
		to, ok := renamedField(sent.snakes[i], remote, collection)
		if !ok || sent.spelled(snake(to.members[len(remote.members)])) != "" {
			continue
		}
		from := sent.member(name)
		if c := newComparison(from, to); from.sharesScalar(to.shape) && comesBack(name, from.shape, to.shape) && c.fit(from, to) {
			found = append(found, c)
		}
	}
	return found
}

// renamedField finds a tag's tag_name as its name, project_id as the id of its project, and synonyms.
func renamedField(name string, resource place, collection string) (place, bool) {
	all := words(strings.TrimPrefix(name, "new_"))
	if len(all) < 2 {
		field := resource.spelled(synonyms[name])
		return resource.member(field), synonyms[name] != "" && field != ""
	}
	owner, last := strings.Join(all[:len(all)-1], "_"), all[len(all)-1]
	if field := resource.spelled(owner); field != "" && slices.Contains(idNames, last) {
		to := resource.member(field)
		if id := to.find(last); id != "" {
			to = to.member(id)
		}
		return to, true
	}
	field := resource.spelled(last)
	return resource.member(field), field != "" && sameNoun(owner, collection) && !slices.Contains(idNames, last)
}

// compareWhole compares a body that has no named fields, such as a list or a string, with the whole response.
func compareWhole(sent, remote shape) []comparison {
	if len(sent.fields) == 0 && len(sent.types) > 0 && sent.sharesScalar(remote) || sent.schema == remote.schema && sent.schema != noShape.schema {
		return []comparison{{name: "value", sent: ".", remote: ".", normalize: "tidy"}}
	}
	return nil
}

// compareMerged compares each value of a merge patch with the one in the same place of the resource.
var compareMerged = comparison{
	name: "patch", sent: ".", normalize: "tidy",
	remote: `. as $found | reduce ($body | paths(type != "object")) as $path ($body; setpath($path; $found | getpath($path)))`,
}

// compareFields compares an object of the body with one of the response, the outer fields first.
func compareFields(sent, remote place) []comparison {
	type objects struct{ sent, remote place }
	var found []comparison
	budget := maxComparedPairs
	for queue := []objects{{sent, remote}}; len(queue) > 0 && budget > 0; queue = queue[1:] {
		at := queue[0]
		for i, name := range at.sent.sorted {
			other := name
			if at.remote.fields[name] == nil && at.sent.snakes[i] != "" {
				other = at.remote.spelled(at.sent.snakes[i]) // as FriendlyName in a form, and friendly_name in JSON
			}
			if at.remote.fields[other] == nil || budget == 0 || !comesBack(name, at.sent.field(name), at.remote.field(other)) {
				continue
			}
			budget--
			s, r := at.sent.member(name), at.remote.member(other)
			c := newComparison(s, r)
			if len(at.sent.members) > 0 && len(at.sent.types) > 1 {
				c.sent += "?" // the parent may be sent as something other than an object
			}
			switch {
			case len(s.fields) > 0 && len(r.fields) > 0:
				if len(s.members)-len(sent.members) < maxCompareDepth {
					queue = append(queue, objects{s, r})
				}
			case c.fit(s, r):
				found = append(found, c)
			}
		}
	}
	slices.SortFunc(found, func(a, b comparison) int { return strings.Compare(a.name, b.name) })
	return slices.CompactFunc(found, func(a, b comparison) bool { return a.name == b.name })
}

// comesBack is false for a field that an API is unlikely to return as it was sent.
func comesBack(name string, sent, remote shape) bool {
	format := sent.schema.Format
	secret := format == "password" || hasWord(name, "password", "secret", "token", "authorization")
	cutToDate := format == "date-time" && remote.schema.Format == "date"
	return !secret && !isVersion(name) && !cutToDate && format != "binary" && !sent.schema.ReadOnly && !remote.schema.WriteOnly
}

// isVersion is true for a field that names the version to replace in a request, and the new one in a response.
func isVersion(name string) bool {
	return slices.Contains([]string{
		"sha", "rev", "revision", "etag", "version", "lock_version", "resource_version", "generation", "updated", "updated_at", "modified_at", "last_updated",
	}, snake(name))
}

// fit adapts the comparison to the two shapes, and reports false if they cannot be compared.
func (c *comparison) fit(sent, remote place) bool {
	name := sent.name()
	switch member := reference(sent.shape, remote.shape); {
	case sent.is("object") && remote.is("object"):
		// A free-form map is often merged into what was there, so only the keys that were sent count.
		c.onlySentKeys = " as $found | " + sent.inBody() + " | objects | with_entries(.value = $found[.key])"
		c.remote += c.onlySentKeys
		c.sent += " | objects"
		c.normalize = "tidy"
	case sent.is("array") && remote.is("array"):
		return c.fitList(name, sent.shape, remote.shape)
	case sent.sharesScalar(remote.shape):
		c.normalize = normalizer(name, sent.shape)
	case sent.is("string") && len(sent.enum) == 0 && remote.is("integer", "number") || sent.is("integer", "number") && remote.is("string"):
		c.normalize = "tonumber? // ."
		return slices.Contains([]string{"id", "amount", "price", "total", "quantity"}, lastWord(name))
	case len(sent.types) == 0 && len(remote.types) == 0:
		c.normalize = "tidy"
	case member == "":
		return false
	case sent.is("integer") && remote.field(member).is("integer"):
		c.remote = jqPath(c.remote, member) + " // 0"
	default:
		c.remote = jqPath(c.remote, member) + ` // ""`
	}
	return true
}

// compareWholeMaps is for a write that replaces its resource. All that it does may be to remove a key.
func compareWholeMaps(compare []comparison) {
	for i, c := range compare {
		if c.onlySentKeys != "" {
			compare[i].remote = strings.TrimSuffix(c.remote, c.onlySentKeys) + " // {}"
		}
	}
}

func (c *comparison) fitList(name string, sent, remote shape) bool {
	sentItem, remoteItem := shapeOf(sent.items), shapeOf(remote.items)
	switch member := reference(sentItem, remoteItem); {
	case sentItem.sharesScalar(remoteItem):
		c.remote += " // []"
		var steps []string
		if sentItem.is("string") {
			steps = append(steps, "tidy")
		}
		if sent.schema.UniqueItems || len(sentItem.enum) > 0 || hasWord(name, "tags", "labels", "topics", "scopes", "events") {
			steps = append(steps, "unique")
		}
		c.normalize = strings.Join(steps, " | ")
	case member != "":
		c.remote, c.normalize = "["+jqPath(c.remote+"[]?", member)+"]", "unique"
	default:
		return false
	}
	return true
}

// reference handles a field that is sent as an id or a name and comes back as the whole object. It names
// the member of that object that holds what was sent.
func reference(sent, remote shape) string {
	switch id := remote.find(idNames...); {
	case sent.is("integer") && sent.is("string"):
		return "" // it may be either
	case sent.is("integer"):
		return remote.first([]string{"number", "id"}, func(s shape) bool { return s.is("integer") })
	case sent.is("string") && !remote.isScalar() && !remote.field(id).is("string"): // else it may be the id that is sent
		return remote.first([]string{"login", "username", "value", "slug", "name"}, func(s shape) bool { return s.is("string") })
	}
	return ""
}

func normalizer(name string, sent shape) string {
	switch {
	case !sent.is("string"):
		return ""
	case sent.schema.Format == "uuid":
		return `tostring | ascii_downcase | split("-") | join("")`
	case lastWord(name) == "color":
		return `tidy | ltrimstr("#") | ascii_downcase`
	case sent.schema.Format == "byte" || strings.Contains(strings.ToLower(name+" "+sent.schema.Description), "base64"):
		return `split("\n") | join("")`
	}
	return "tidy"
}

// tellsApart reports whether the comparison is of free text or a number. Unlike a flag or a choice, that can tell one write from another.
func (c comparison) tellsApart() bool {
	return c.from.schema == nil || !c.from.is("boolean") && len(c.from.enum) == 0 && !slices.Contains([]string{"kind", "api_version"}, snake(c.name))
}
