package draft

import (
	"slices"
	"strings"
)

// A drafted lookup never keeps a write from being sent, and the worker takes what it finds for a lost write only if
// that is new. Finding nothing is the danger: under the target's settles_in, a lookup by name then has the write sent
// again. So it is by name only where the API itself searches for the name, and by content in any other list.

var (
	// nameWords end the name of a field with which a caller names a resource.
	nameWords = []string{"slug", "sku", "reference", "ref", "key", "code", "handle", "username", "login", "email", "name", "label", "title"}
	// foreignIDs are the caller's own ids.
	foreignIDs = []string{"external_id", "external_reference_id", "client_reference_id", "reference_id", "client_id", "unique_id"}
	// scopeWords end the name of a field that says where a resource belongs.
	scopeWords = []string{"id", "workspace", "project", "customer", "account", "organization", "team", "parent", "to", "from"}

	creationTimes = []string{
		"created_at", "created", "created_on", "created_time", "created_date", "date_created", "create_time", "creation_time", "creation_date",
		"creation_timestamp", "created_timestamp", "created_date_time", "time_created", "inserted_at",
	}
)

func isName(field string) bool {
	return slices.Contains(nameWords, lastWord(field)) || slices.Contains(foreignIDs, snake(field))
}

// setLookup completes a lookup. By is "name" or "content".
func (o *operation) setLookup(r *request, by, matches string, more ...entry) {
	r.more = slices.Concat([]entry{pair("by", scalar(by)), pair("before_write", jsonNode(false)), pair("matches", scalar(matches))}, more, r.more)
	o.lookup = r
}

// lookUpAtPath drafts a lookup at the path of the new resource. Name is the member of the body that ends that
// path. It is empty if the params name the resource.
func (a *api) lookUpAtPath(o *operation, w, get *endpoint, variables []string, name place) {
	id := ""
	if len(name.members) > 0 {
		variable := "body." + strings.Join(name.members, ".")
		if !paramName.MatchString(variable) || strings.Count(variable, ".") != len(name.members) {
			return
		}
		variables = append(slices.Clone(variables[:len(variables)-1]), variable)
		id = name.inBody()
	}
	r, ok := a.companion(w, get, variables)
	if !ok {
		return
	}
	r.why = "the caller chooses the name by which " + get.String() + " reads it."
	resource := unwrap(get.response, get.noun())
	matches := withoutDeleted(".", softDeleted(w, resource))
	if !get.response.is("object") {
		matches = "{}"
	}
	o.setLookup(r, "name", matches, pair("id", text(id)), pair("created_at", text(creationTime(w, resource))), pair("absent", scalar("$status == 404")))
}

// lookUpInList drafts a lookup in the list of the collection. Read is the GET of the operation's read, or nil.
func (a *api) lookUpInList(o *operation, w, get, read *endpoint) {
	list := listOf(get)
	item := unwrap(shapeOf(list.items), get.noun())
	if item.list != "" || len(item.fields) == 0 {
		return
	}
	inList := compareContent(w, shapeOf(list.items), get.noun())
	// From here on, an item is as "compare" reads it: as the read shows it or, without one, as the list does.
	found, reshape, id := item, "", item.idField(get.noun())
	if id != "" {
		id = item.member(id).path
	}
	if read != nil {
		found = unwrap(read.response, read.noun())
		own, ok := read.key().ownID(item.shape)
		if !ok {
			return // what the lookup finds could not be read
		}
		id = jqPath(found.path, own.members...)
		if found.path != item.path {
			reshape = strings.TrimSuffix(strings.TrimPrefix(item.path+" | "+found.wrap, ". | "), " | .")
		}
		found.shape = item.shape
	}
	compare := inList
	if read != nil {
		compare = o.compare
	}
	batch := unwrap(w.body(), w.noun()).list
	isBatch := batch != "" && slices.ContainsFunc(compare, func(c comparison) bool { return c.from.list != "" })
	r, ok := a.companion(w, get, w.paramsFor(get))
	if !ok || !identifies(w, inList) || isBatch && read == nil {
		return
	}

	name := r.filterBy(w, get, inList)
	by, matches := "content", list.everyItem()
	r.why = get.String() + " lists what this makes. A new item with the same content is the write."
	if name != nil && !isBatch {
		by, matches = "name", list.eachItem()+" | select(("+name.remote+" | "+anySpelling+") == ("+name.from.inBody()+" | "+anySpelling+"))"
		r.why = get.String() + " finds what this makes by its " + name.name + ". A new item with that is the write."
	} else {
		r.listRecent(get)
	}
	if isBatch { // the first of several says nothing about the others
		matches += " | select($body | " + batch + " | length == 1)"
	}
	if reshape != "" {
		matches += " | " + reshape
	}
	matches = withoutDeleted(matches, softDeleted(w, found))
	if read != nil && leaveToRead(compare, inList) {
		matches += " | .in_list = true"
	}
	created := creationTime(w, found)
	if read == nil && len(a.byResource[item.schema]) > 0 {
		created = "" // the write may add a resource that was made elsewhere, long ago
	}
	if read == nil && len(a.byResource[unwrap(w.response, w.noun()).schema]) > 0 {
		o.id = guess{} // the response may be the resource that has the list
	}
	r.listAll(get)
	o.setLookup(r, by, matches, pair("id", text(id)), pair("created_at", text(created)))
	o.compare = compare
	if read == nil {
		o.sometimesUnverified = "the list is long."
	}
}

// leaveToRead keeps a default, as in ".tags // []", from standing for a field that the list does not show.
// It reports whether there was such a field.
func leaveToRead(compare, inList []comparison) (found bool) {
	for i, c := range compare {
		isListed := slices.ContainsFunc(inList, func(listed comparison) bool { return listed.name == c.name })
		if !isListed && strings.ContainsAny(c.remote, " ?") {
			compare[i].remote, found = "select(.in_list | not) | "+c.remote, true
		}
	}
	return found
}

// anySpelling makes a name equal to what an API may have stored for it.
const anySpelling = "tostring | tidy | ascii_downcase"

// filterBy narrows a list by the compared fields that name the resource or say where it belongs. If the body
// must have such a name, it gives that field.
func (r *request) filterBy(w, list *endpoint, compare []comparison) (name *comparison) {
	for _, c := range compare {
		field := c.from.name()
		p := list.queryParameter(snake(field), "filter_"+snake(field))
		if field == "" || p == nil || !c.from.isScalar() || !c.tellsApart() || !isName(field) || c.from.list != "" || !w.body().requiresAll(c.from.members) {
			continue
		}
		// No other filter: one that is a wrong guess would hide the resource.
		r.setQuery(p.Name, c.from.inBody()+" | tidy")
		return &c
	}
	for _, at := range unwrap(w.body(), w.noun()).withOwnParts() {
		for i, field := range at.sorted {
			p, member := list.queryParameter(at.snakes[i]), at.member(field)
			narrows := isName(field) || slices.Contains(scopeWords, lastWord(field)) && at.snakes[i] != "id"
			if p != nil && narrows && member.sharesScalar(shapeOf(p.Schema)) && !member.schema.ReadOnly && !r.hasQuery(p.Name) && field != "key" {
				r.setQuery(p.Name, member.inBody()+" | tidy")
			}
		}
	}
	return nil
}

// creationTime gives the path of the time at which the API made a resource, unless a caller can set that.
func creationTime(w *endpoint, resource place) string {
	for _, at := range resource.withOwnParts() {
		name := at.find(creationTimes...)
		if name == "" || at.field(name).schema.Format == "date" {
			continue
		}
		if sent, ok := unwrap(w.body(), w.noun()).findAny(name); !ok || sent.schema.ReadOnly {
			return at.member(name).path
		}
	}
	return ""
}
