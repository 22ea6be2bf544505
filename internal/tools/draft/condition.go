package draft

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/task"
)

// Many writes have no content to read back. They bring about a condition: a user is followed, an issue is
// locked, a list has a member. This file has the first two, and membership.go the last.

// condition is what a GET shows once a write has been made.
type condition struct {
	get *endpoint
	why string
	// compare matches once a create or an update has been made.
	compare []comparison
	// undone is true of a response once a delete has been made. If it is empty, the GET then answers 404.
	undone string
	// partial is true of a response that may not be the whole of a list. It is empty if the GET reads none.
	partial string
}

const partialList = `error("the list has more than one page")`

// settleBy makes the condition the operation's way to see its write.
func (a *api) settleBy(o *operation, w *endpoint, c condition) bool {
	r, ok := a.companion(w, c.get, w.paramsFor(c.get))
	if !ok {
		return false
	}
	r.why = c.get.String() + " " + c.why
	if o.kind == task.Create {
		o.lookUpCondition(r, c)
		return true
	}
	if c.partial != "" {
		r.listEveryState(c.get)
		pagingOf(c.get).askForLargest(r)
	}
	absent := ""
	switch {
	case o.kind == task.Delete && c.partial != "":
		absent = "if " + c.partial + " then " + partialList + " else " + c.undone + " end"
	case o.kind == task.Delete && c.undone != "":
		absent = "$status == 404 or (" + c.undone + ")"
	case c.partial != "":
		absent = "if " + c.partial + " then " + partialList + " else false end"
	}
	r.more = append(r.more, pair("absent", text(absent)))
	o.read = r
	if o.kind == task.Update {
		o.compare = c.compare
	}
	o.doubtRead()
	return true
}

// lookUpCondition is for a POST, which may do more each time that it is sent. So a condition that held before the
// send proves nothing. To have the worker see to that, the lookup gives the compared values as one item.
func (o *operation) lookUpCondition(r *request, c condition) {
	var members []string
	o.compare = slices.Clone(c.compare)
	for i, field := range c.compare {
		members = append(members, jqKey(field.name)+": ("+field.remote+")")
		o.compare[i].remote = jqPath(".", field.name)
	}
	absent := pair("absent", scalar("$status == 404"))
	if c.partial != "" {
		r.listAll(c.get)
		absent = entry{}
	}
	o.setLookup(r, "content", "{"+strings.Join(members, ", ")+"}", absent)
	o.id, o.sometimesUnverified = guess{}, "the lookup cannot tell."
}

// holds is the comparison that a condition is true. If the write is given a query parameter, which the
// condition says nothing about, there is nothing to compare.
func holds(w *endpoint, name, condition string) []comparison {
	var unset []string
	for _, p := range w.parametersIn("query") {
		if !p.Required {
			unset = append(unset, jqPath("$params", p.Name)+" == null")
		}
	}
	sent := "true"
	if len(unset) > 0 {
		sent = "if " + strings.Join(unset, " and ") + " then true else null end"
	}
	return []comparison{{name: name, sent: sent, remote: condition}}
}

// exists is the comparison that the GET finds something. A page about maintenance is not something.
func exists(w, get *endpoint) []comparison {
	if get.responseFor("204") != nil {
		return holds(w, "exists", `$status == 204 or type == "object"`)
	}
	return holds(w, "exists", `type == "object"`)
}

var (
	joinVerbs = []string{"add", "adds", "assign", "attach", "link", "grant", "follow", "star", "watch", "subscribe", "block", "enable"}
	onFlags   = []string{"enabled", "subscribed", "watching", "following", "starred"}
)

// readExistence is for a write such as PUT /following/{user}, where the GET of the same path says only whether that is so.
func (a *api) readExistence(o *operation, w *endpoint) bool {
	get := a.getAt(w.route)
	if get == nil || get.isList() {
		return false
	}
	mediaType, _ := w.requestBody()
	c := condition{get: get, why: "says whether this is so.", compare: exists(w, get)}
	flag := get.response.first(onFlags, func(s shape) bool { return s.is("boolean") })
	isCheck := !get.hasContent && get.responseFor("204") != nil
	isSwitch := w.item.Put != nil && w.item.Delete != nil && w.item.Put.RequestBody == nil
	switch {
	case isSwitch && flag != "" && (w.method == http.MethodPut || o.kind == task.Delete):
		c.compare, c.undone = holds(w, flag, jqPath(".", flag)), jqPath(".", flag)+" == false"
	case o.kind == task.Delete:
		return false
	case isCheck && (w.method == http.MethodPut || get.responseFor("404") != nil):
	case w.method != http.MethodPut || !isSwitch || mediaType != "" || !w.isItem() || !w.says(joinVerbs...):
		return false
	}
	return a.settleBy(o, w, c)
}

// stateVerbs gives, for a verb that puts a resource in a state, what APIs call that state.
var stateVerbs = map[string][]string{
	"lock": {"locked"}, "archive": {"archived"}, "enable": {"enabled"}, "disable": {"disabled"}, "activate": {"active"},
	"deactivate": {"inactive", "deactivated"}, "suspend": {"suspended"}, "pause": {"paused"}, "close": {"closed"},
	"cancel": {"canceled", "cancelled"}, "dismiss": {"dismissed"}, "dismissals": {"dismissed"}, "publish": {"published"},
	"pin": {"pinned"}, "void": {"void", "voided"}, "resolve": {"resolved"}, "expire": {"expired"},
}

// readState is for a write such as POST /orders/{id}/cancel, where the resource above it has a flag or a state of that name.
func (a *api) readState(o *operation, w *endpoint) bool {
	get := a.getAt(w.parentRoute())
	verb, undoes := strings.CutPrefix(strings.ToLower(w.lastSegment()), "un")
	states := stateVerbs[verb]
	if get == nil || !get.isItem() || get.isList() || states == nil || w.responseFor("202") != nil {
		return false
	}
	resource := unwrap(get.response, get.noun())
	flag := resource.first([]string{states[0], "is_" + states[0]}, func(s shape) bool { return s.is("boolean") })
	field := resource.find(stateNames...)
	test := ""
	if state := resource.field(field).enumValue(states...); flag != "" {
		test = resource.member(flag).path + " == true"
	} else if state != "" {
		test = resource.member(field).path + " == " + jqString(state)
	} else {
		return false
	}
	opposite := strings.Replace(test, " == ", " != ", 1)
	name := cmp.Or(flag, field)
	if undoes {
		test, opposite = opposite, test
	}
	return a.settleBy(o, w, condition{get: get, why: "shows this in " + name + ".", compare: holds(w, name, test), undone: opposite})
}
