package draft

import (
	"net/http"
	"slices"
	"strings"
)

// This file says what of a write, in its body and its query, can be compared with a resource.

const noSharedField = "the document shows no field that is both sent and read."

// controlParams steer a request. A field of the resource with such a name means something else.
var controlParams = []string{"id", "key", "type", "format", "fields", "expand", "include", "limit", "offset", "ref", "force", "locale", "timeout"}

// compareContent lists what the write sends that a response with this shape shows.
func compareContent(w *endpoint, remote shape, noun string) []comparison {
	compare := comparisons(w.body(), remote, noun)
	if members := w.jsonMembers(); len(members) > 0 {
		compare = readFromIntent(compare, members)
	}
	resource := unwrap(remote, noun)
	for _, c := range slices.Concat(compareQuery(w, resource), compareFileName(w, resource)) {
		if !slices.ContainsFunc(compare, func(other comparison) bool { return other.name == c.name || other.remote == c.remote }) {
			compare = append(compare, c)
		}
	}
	return compare
}

// readFromIntent makes the comparisons within these members read the intent's body, since the form has them as text.
func readFromIntent(compare []comparison, members []string) []comparison {
	for i, c := range compare {
		if slices.Contains(members, c.from.members[0]) {
			compare[i].sent = "$body | " + c.sent
		}
	}
	return compare
}

// compareQuery compares the query parameters that are named like fields of the resource.
func compareQuery(w *endpoint, resource place) []comparison {
	var found []comparison
	for _, p := range w.parametersIn("query") {
		field, kind := resource.spelled(snake(p.Name)), shapeOf(p.Schema)
		if field == "" || slices.Contains(controlParams, snake(p.Name)) || !kind.sharesScalar(resource.field(field)) || !comesBack(p.Name, kind, resource.field(field)) {
			continue
		}
		c := comparison{name: p.Name, sent: jqPath("$params", p.Name), remote: resource.member(field).path, normalize: "tostring | tidy", from: whole(kind)}
		if file := w.fileMember(); file != "" && snake(p.Name) == "name" {
			c.sent += " // " + jqPath(".", file, "filename")
		}
		found = append(found, c)
	}
	return found
}

// compareAssigned is for a create such as POST /domains/{id}/list-mappings {list_id}, whose resource takes the id that was sent.
func compareAssigned(w, get *endpoint) []comparison {
	body := unwrap(w.body(), w.noun())
	own, ok := get.key().in(get.response)
	if !ok || len(body.fields) != 1 {
		return nil
	}
	sent, all := body.member(body.sorted[0]), words(body.sorted[0])
	if len(all) < 2 || all[len(all)-1] != snake(own.name()) || !sent.sharesScalar(own.shape) {
		return nil
	}
	if !slices.ContainsFunc(words(w.lastSegment()), func(word string) bool { return sameNoun(word, all[len(all)-2]) }) {
		return nil
	}
	return []comparison{newComparison(sent, own)}
}

// compareFileName compares the name of an uploaded file.
func compareFileName(w *endpoint, resource place) []comparison {
	file, field := w.fileMember(), resource.find("filename", "file_name", "name")
	if file == "" || field == "" {
		return nil
	}
	return []comparison{{name: file + ".filename", sent: jqPath(".", file, "filename"), remote: resource.member(field).path, normalize: "tidy"}}
}

// fileMember names the first file of a multipart form.
func (e *endpoint) fileMember() string {
	if mediaType, _ := e.requestBody(); encodingOf(mediaType) != "multipart" {
		return ""
	}
	for _, name := range e.body().sorted {
		if e.body().field(name).schema.Format == "binary" {
			return name
		}
	}
	return ""
}

// compareAtPath lists what to compare after a write to the path that the GET reads. There, a body can be the whole resource.
func compareAtPath(w, get *endpoint) []comparison {
	mediaType, _ := w.requestBody()
	body, encoding := w.body(), encodingOf(mediaType)
	switch {
	case mediaType == "":
	case encoding == "base64" && get.response.schema.Format == "binary":
		return []comparison{{name: "bytes", sent: ".", remote: "$bytes"}}
	case baseType(mediaType) == mergePatch && len(body.fields) == 0 && get.response.is("object"):
		return []comparison{compareMerged}
	case w.method == http.MethodPut && encoding == "json" && len(body.fields) == 0:
		return compareWhole(body, get.response)
	}
	return compareWithRead(w, get)
}

// compareWithRead is compareContent for the response of a GET. If the document does not describe the resource, each
// plain field of the body is compared with the one in the same place, if there is one.
func compareWithRead(w, get *endpoint) []comparison {
	r := get.response
	if len(r.fields) > 0 || r.isScalar() || r.is("array") || !get.isItem() || get.responseFor("200") == nil {
		return compareContent(w, r, get.noun())
	}
	body := whole(w.body())
	compare := slices.DeleteFunc(compareFields(body, body), func(c comparison) bool { return !c.from.isScalar() })
	for i, c := range compare {
		compare[i].remote, compare[i].optional = "try "+c.from.path+" | values", true
	}
	return compare
}

// comparesMember reports whether a member of the body is compared, or a part of it.
func comparesMember(compare []comparison, member place) bool {
	name := strings.Join(member.members, ".")
	return slices.ContainsFunc(compare, func(c comparison) bool { return c.name == name || strings.HasPrefix(c.name, name+".") })
}

// alwaysCompares reports whether every valid body has a field that is compared.
func alwaysCompares(w *endpoint, compare []comparison) bool {
	body := unwrap(w.body(), w.noun())
	isRequired := func(c comparison) bool {
		return c.sent == "." || c.sent == "true" || len(c.from.members) > 0 && w.body().requiresAll(c.from.members)
	}
	if compare[0].optional {
		return false
	}
	isLeftOut := func(name string) bool {
		return !body.field(name).schema.ReadOnly && !comparesMember(compare, body.member(name))
	}
	return slices.ContainsFunc(compare, isRequired) || len(body.fields) > 0 && !slices.ContainsFunc(body.sorted, isLeftOut)
}

// identifies reports whether an item with the same compared fields is likely to be this write. That takes a field
// that tells writes apart. If the write's main content is not compared, one that the caller may leave out will not do.
func identifies(w *endpoint, compare []comparison) bool {
	body := unwrap(w.body(), w.noun())
	mainIsUnread := slices.ContainsFunc(body.required, func(name string) bool {
		field := body.member(name)
		return field.is("string") && comesBack(name, field.shape, noShape) && len(field.enum) == 0 && !comparesMember(compare, field)
	})
	return slices.ContainsFunc(compare, func(c comparison) bool {
		return c.tellsApart() && (!mainIsUnread || len(c.from.members) > 0 && w.body().requiresAll(c.from.members))
	})
}
