package draft

import (
	"net/http"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/task"
)

const noneCompared = "nothing that is sent can be compared."

// addRead drafts the read of an update or a delete.
func (a *api) addRead(o *operation, w *endpoint) {
	o.takeIDFromPath(w)
	o.unverified = "the document has no GET that shows what this changes."
	rules := []func(*operation, *endpoint) bool{a.readExistence, a.readOwnPath, a.readState, a.readMembership, a.readByBody, a.readParent}
	for _, rule := range rules {
		if rule(o, w) {
			return
		}
	}
}

// takeIDFromPath makes the path's last parameter the resource's id.
func (o *operation) takeIDFromPath(w *endpoint) {
	if own := w.lastName(); own != "" && own != "id" {
		o.id.value = jqPath("$params", own)
		o.write.path = w.template(fromParams(w.names))
	}
}

// byOwnID gives the variables with which the GET of the write's own path takes the resource's id.
func byOwnID(w *endpoint) []string {
	variables := fromParams(w.names)
	if len(variables) > 0 {
		variables[len(variables)-1] = "id"
	}
	return variables
}

// readOwnPath reads the path that was written.
func (a *api) readOwnPath(o *operation, w *endpoint) bool {
	get := a.getAt(w.route)
	if get == nil {
		return false
	}
	if o.kind == task.Delete {
		return goneAfterDelete(w, get) && a.setRead(o, w, get, byOwnID(w), nil)
	}
	if get.isList() && len(shapeOf(listOf(get).items).fields) > 0 && (w.body().is("array") || !w.isItem() && a.getAt(w.route+"/{}") != nil) {
		return false // the first item of a list says nothing about a write to one or all of them
	}
	compare := compareAtPath(w, get)
	newName, renames := renamedTo(w, get)
	if renames {
		// Another resource may have that name already. With the name left unchecked, the worker takes a match for the
		// lost write only if it has seen the resource there change.
		compare = slices.DeleteFunc(compare, func(c comparison) bool { return c.from.path == newName.path })
	}
	o.unverified = noSharedField
	if len(compare) == 0 || !a.setRead(o, w, get, byOwnID(w), compare) {
		return false
	}
	if renames && w.lastName() != "id" {
		o.id = guess{"(" + newName.inBody() + ` | select(. != "")) // ` + o.id.value, "a new name gives the resource another path."}
	}
	return true
}

// renamedTo finds the member of an update's body that replaces the name in its path.
func renamedTo(w, get *endpoint) (place, bool) {
	own, ok := get.key().in(get.response)
	if !ok || !get.isItem() || slices.Contains(idNames, lastWord(own.path)) {
		return place{}, false
	}
	body, name := whole(w.body()), snake(own.name())
	field := body.find("new_" + name)
	if field == "" && (strings.HasSuffix(snake(w.lastName()), name) || len(body.fields) == 1) {
		field = body.find(name)
	}
	return body.member(field), field != "" && !body.requires(field)
}

// goneAfterDelete reports whether the GET will show that the resource is gone. A list only becomes empty,
// and a GET without content, such as "is this merged?", may ask about something else than the DELETE removes.
func goneAfterDelete(w, get *endpoint) bool {
	if get.isList() {
		return false
	}
	resource := unwrap(get.response, get.noun())
	if w.response.schema == get.response.schema && resource.find(stateNames...) != "" && hasWord(w.Summary+" "+w.Description, "cancel", "cancels") {
		return softDeleted(w, resource) != "" // it stays, with another status
	}
	return w.isItem() || w.item.Put != nil || len(get.response.fields) > 0 && len(w.body().fields) == 0
}

// readByBody reads an update such as PUT /pets, whose body has the resource's id.
func (a *api) readByBody(o *operation, w *endpoint) bool {
	get := a.getAt(w.route + "/{}")
	if get == nil || o.kind != task.Update {
		return false
	}
	id, ok := get.key().in(w.body())
	if !ok || id.list != "" || id.schema.ReadOnly {
		return false
	}
	compare := slices.DeleteFunc(compareContent(w, get.response, get.noun()), func(c comparison) bool { return c.from.path == id.path })
	if len(compare) == 0 || !a.setRead(o, w, get, append(fromParams(w.names), "id"), compare) {
		return false
	}
	// Without the id, one of the path's would be taken for it, and another resource be read.
	o.id, o.write.path = guess{id.inBody(), "the body names the resource."}, w.template(fromParams(w.names))
	if slices.Contains(w.names, "id") {
		o.require.value = strings.TrimPrefix(o.require.value+" and "+o.id.value+" != null", " and ")
	}
	return true
}

// readParent reads an update such as PUT /servers/{id}/name in the resource above it.
func (a *api) readParent(o *operation, w *endpoint) bool {
	get := a.getAt(w.parentRoute())
	if get == nil || w.isItem() || !get.isItem() || o.kind != task.Update {
		return false
	}
	compare := comparisons(w.body(), get.response, get.noun())
	if !slices.ContainsFunc(compare, func(c comparison) bool { return sameNoun(c.name, w.noun()) }) {
		return false
	}
	return a.setRead(o, w, get, w.paramsFor(get), compare)
}

// setRead makes the GET the operation's read. It reports false if that needs something that the write does not have.
func (a *api) setRead(o *operation, w, get *endpoint, variables []string, compare []comparison) bool {
	read, ok := a.companion(w, get, variables)
	if !ok {
		o.unverified = get.String() + " needs a value that this write does not have."
		return false
	}
	read.why = get.String() + " reads what this writes."
	resource := unwrap(get.response, get.noun())
	if url := resource.find("html_url", "web_url", "permalink", "permalink_url"); url != "" {
		read.more = append(read.more, pair("url", scalar(resource.member(url).path)))
	}
	deleted := softDeleted(w, resource)
	if resource.list != "" { // an envelope for a list of one may come empty
		deleted = strings.TrimSuffix(resource.list+" == [] or "+deleted, " or ")
	}
	read.more = append(read.more, absence(deleted))
	o.read, o.compare = read, compare
	// A PUT may drop the fields that it lacks, and any update may replace a map of which only some keys are sent.
	sendsMap := slices.ContainsFunc(compare, func(c comparison) bool { return c.onlySentKeys != "" })
	o.clears = o.kind == task.Update && (w.method == http.MethodPut || sendsMap)
	if o.kind == task.Delete {
		o.doubtRead()
	} else if !alwaysCompares(w, compare) {
		o.sometimesUnverified = noneCompared
	}
	return true
}

// doubtRead has the worker try the read before each send, and do without it if it does not work.
func (o *operation) doubtRead() {
	o.read.more = append(o.read.more, pair("tentative", jsonNode(true)))
	o.sometimesUnverified = "the read does not work just before the send."
}

// companion drafts a GET that goes with a write. It reports false if the GET needs a query parameter that the write has no value for.
func (a *api) companion(w, get *endpoint, variables []string) (*request, bool) {
	headers, err := a.headers(get)
	if err != nil || a.checkEndpoint(get) != nil || get.destroys() {
		return nil, false
	}
	r := &request{path: get.template(variables), headers: headers}
	for _, p := range get.parametersIn("query") {
		value := selector(w, p.Name, p.Required)
		if fixed := fixedValue(p); value == "" && p.Required && fixed != nil {
			value = jqString(jsonNode(fixed).Value)
		}
		if value != "" {
			r.query = append(r.query, pair(p.Name, scalar(value)))
		} else if p.Required {
			return nil, false
		}
	}
	return r, true
}

// selector gives the write's value for a query parameter of its read, if that parameter picks the resource.
// A file that was written to one branch, for instance, must not be read from another.
func selector(w *endpoint, name string, required bool) string {
	names := []string{name}
	if name == "ref" {
		names = []string{"new_branch", "branch", "ref"}
	}
	picks := required || slices.Contains([]string{"ref", "branch", "namespace", "locale", "channel", "environment", "api_version"}, snake(name))
	var values []string
	for _, name := range names {
		if p := w.parameter("query", name); p != nil && (picks || p.Required) {
			values = append(values, jqPath("$params", name))
		} else if picks && w.body().field(name).isScalar() {
			values = append(values, jqPath("$body", name))
		}
	}
	if len(values) > 1 {
		return "first((" + strings.Join(values, ", ") + `) | select(. != null and . != ""))`
	}
	if len(values) == 0 && required && w.method != http.MethodDelete {
		if member, ok := unwrap(w.body(), w.noun()).findNested(snake(name)); ok {
			return member.inBody()
		}
	}
	return strings.Join(values, "")
}
