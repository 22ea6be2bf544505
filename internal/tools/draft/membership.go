package draft

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/task"
)

// readMembership is for a write that adds to a list, or takes from it, where only that list shows the result.
func (a *api) readMembership(o *operation, w *endpoint) bool {
	for _, route := range []string{w.route, w.parentRoute()} {
		get := a.getAt(route)
		inPath := route != w.route
		if get == nil || !get.isList() || inPath && !w.isItem() {
			continue
		}
		c := condition{get: get, why: "lists the members.", partial: cmp.Or(pagingOf(get).more, linkedNext)}
		list := listOf(get)
		if inPath && c.ofMemberInPath(o, w, list) || !inPath && c.ofMembersInBody(o, w, list) {
			return a.settleBy(o, w, c)
		}
	}
	return a.readMembersInParent(o, w)
}

// readMembersInParent is for a write such as POST /issues/{id}/assignees, where the issue has the list.
func (a *api) readMembersInParent(o *operation, w *endpoint) bool {
	get := a.getAt(w.parentRoute())
	if get == nil || !get.isItem() || get.isList() || w.responseFor("202") != nil {
		return false
	}
	resource, name := unwrap(get.response, get.noun()), snake(w.lastSegment())
	field := resource.first([]string{name, strings.TrimSuffix(name, "s") + "_ids"}, func(s shape) bool { return s.is("array") })
	c := condition{get: get, why: "lists the members in " + field + "."}
	return field != "" && resource.list == "" && c.ofMembersInBody(o, w, resource.member(field)) && a.settleBy(o, w, c)
}

// itemsOf gives the items of a list that are not deleted.
func itemsOf(w *endpoint, list place) string {
	return withoutDeleted(list.eachItem(), softDeleted(w, whole(shapeOf(list.items))))
}

// ofMemberInPath is for a write such as PUT /teams/{id}/members/{user}.
func (c *condition) ofMemberInPath(o *operation, w *endpoint, list place) bool {
	item, key := shapeOf(list.items), "."
	if !item.isScalar() {
		own, ok := w.key().ownID(item)
		if !ok {
			return false
		}
		key = own.path
	}
	found := itemsOf(w, list) + " | select((" + key + " | " + anySpelling + ") == (" + jqPath("$params", w.lastName()) + " | " + anySpelling + "))"
	c.undone = "[" + found + "] == []"
	if o.kind == task.Delete {
		return true
	}
	c.partial = "(" + c.partial + ") and " + c.undone
	for _, field := range comparisons(w.body(), item, w.noun()) {
		field.remote = "first(" + found + ") | " + field.remote
		c.compare = append(c.compare, field)
	}
	// That the member is there shows a write only if this is what adds it, and not for an action on one that is there.
	mediaType, _ := w.requestBody()
	if w.method == http.MethodPut && mediaType != "" || w.method != http.MethodPatch && w.says(joinVerbs...) {
		c.compare = append(c.compare, holds(w, "listed", "["+found+"] != []")...)
	}
	return len(c.compare) > 0
}

// ofMembersInBody is for a write to the list's own path: one with a list of names or ids, or a DELETE of what its body describes.
func (c *condition) ofMembersInBody(o *operation, w *endpoint, list place) bool {
	item, items := shapeOf(list.items), itemsOf(w, list)
	sent, ok := memberList(w)
	if !ok {
		return o.kind == task.Delete && c.ofDescribedMembers(w, item, items)
	}
	keys := memberKeys(sent, item)
	if len(keys) == 0 {
		return false
	}
	present := "[" + sent.inBody() + "[] as $sent | select(any(" + items + " | " + strings.Join(keys, ", ") + "; . == $sent)) | $sent]"
	field := comparison{name: cmp.Or(sent.name(), "members"), sent: sent.path, remote: present, normalize: "unique"}
	switch {
	case o.kind == task.Delete:
		c.undone = present + " == []"
	case w.method == http.MethodPut && !w.says(joinVerbs...): // it replaces the list, so that any other member is a difference
		field.remote = "[" + items + " | first((" + strings.Join(keys, ", ") + ") | select(IN(" + sent.inBody() + "[]))) // " + keys[0] + "]"
	case !w.says(append(joinVerbs, "create", "creates")...):
		return false
	}
	c.compare = []comparison{field}
	return true
}

// ofDescribedMembers is for a DELETE of the members that have the fields of its body or, without a body, of all.
func (c *condition) ofDescribedMembers(w *endpoint, item shape, items string) bool {
	for _, field := range comparisons(w.body(), item, w.noun()) {
		items += " | select((" + field.remote + " | tidy) == (" + field.from.inBody() + " | tidy))"
	}
	c.undone = "[" + items + "] == []"
	mediaType, _ := w.requestBody()
	return strings.Contains(items, "$body") || mediaType == "" && len(w.parametersIn("query")) == 0
}

// memberList finds the list of names or ids that is all of a body's content.
func memberList(w *endpoint) (place, bool) {
	body := whole(w.body())
	if len(body.fields) == 1 {
		body = body.member(body.sorted[0])
	} else if name := body.named(w.noun(), func(s shape) bool { return s.is("array") }); sameNoun(name, w.noun()) {
		body = body.member(name)
	}
	member := shapeOf(body.items)
	return body, body.is("array") && (member.isScalar() || len(member.types) == 0)
}

// memberKeys gives the paths, in an item, of what may be sent for it: for emails its email, for labels its id or its name.
func memberKeys(sent place, item shape) []string {
	if item.isScalar() {
		return []string{"."}
	}
	member := shapeOf(sent.items)
	fits := func(s shape) bool { return s.isScalar() && (len(member.types) == 0 || s.sharesScalar(member)) }
	if own := item.first([]string{strings.TrimSuffix(lastWord(sent.name()), "s")}, fits); own != "" {
		return []string{jqPath(".", own)}
	}
	var keys []string
	for _, name := range slices.Concat([]string{"name", "login", "username", "slug", "email"}, idNames) {
		if field := item.first([]string{name}, fits); field != "" {
			keys = append(keys, jqPath(".", field))
		}
	}
	return keys
}
