package draft

import (
	"slices"
	"strings"
)

// This file asks a list for all of its items, with the newest first.

// isList reports whether the GET returns many resources. At the path of one, {"notes": […]} is only an envelope.
func (e *endpoint) isList() bool {
	list, ok := listIn(e.response, e.noun())
	return ok && (!e.isItem() || list.path == "." || pagingOf(e).more != "")
}

func listOf(get *endpoint) place {
	list, _ := listIn(get.response, get.noun())
	return list
}

// everyItem gives the items of a list. Many servers write an empty one as null, or leave it out.
func (p place) everyItem() string { return p.path + " // [] | .[]" }

// eachItem is everyItem where finding nothing has consequences. It fails for a response that lacks the list.
func (p place) eachItem() string {
	if len(p.members) == 0 {
		return p.everyItem()
	}
	holder := jqPath(".", p.members[:len(p.members)-1]...)
	has := strings.TrimPrefix(holder+" | has("+jqString(p.name())+")", ". | ")
	return "if " + has + " then " + p.path + ` // [] else error("the list is missing") end | .[]`
}

// listFor gives the GET that lists what a create makes, or nil.
func (a *api) listFor(w *endpoint) *endpoint {
	route := collectionRoute(w)
	for _, route := range []string{route, route + "/list", route + "/search"} {
		if get := a.getAt(route); get != nil && get.isList() {
			return get
		}
	}
	return nil
}

func (r *request) hasQuery(name string) bool {
	return slices.ContainsFunc(r.query, func(e entry) bool { return e.key == name })
}

func (r *request) setQuery(name, value string) {
	r.query = append(slices.DeleteFunc(r.query, func(e entry) bool { return e.key == name }), pair(name, scalar(value)))
}

// listAll makes a lookup ask for the items in every state, the newest first, in the largest pages, and for each page.
func (r *request) listAll(get *endpoint) {
	r.listEveryState(get)
	r.listNewestFirst(get)
	p := pagingOf(get)
	p.askForLargest(r)
	if p.next != "" {
		r.more = append(r.more, pair("next", scalar("if "+p.more+" then "+p.next+" else null end")))
	}
	if p.next == unknownNext {
		r.more = append(r.more, pair("max_pages", jsonNode(1.0)).commented("The document does not say how to ask for the next page."))
	}
	if p.stable {
		r.more = append(r.more, pair("stable_pages", jsonNode(true)))
	}
}

// listEveryState lifts a default such as state=open, which would hide a resource that was made closed, or closed since.
func (r *request) listEveryState(get *endpoint) {
	for _, name := range []string{"state", "status", "type"} {
		p := get.queryParameter(name)
		if p == nil || r.hasQuery(p.Name) {
			continue
		}
		kind := shapeOf(p.Schema)
		value := kind.enumValue("all", "any")
		if value == "" && len(kind.enum) == 0 && kind.is("string") && hasWord(p.Description, "all") && hasWord(p.Description, "open") {
			value = "all" // as in "open, closed or all"
		}
		if value != "" {
			r.setQuery(p.Name, jqString(value))
		}
	}
}

func (r *request) listNewestFirst(get *endpoint) {
	var newest []string
	for _, time := range []string{"created", "created_at", "createdAt", "created_on", "id"} {
		newest = append(newest, "-"+time, time+":desc", time+"_desc", time+"-desc", time+" desc")
	}
	sort := get.queryParameter("sort", "sort_by", "order_by", "orderby", "ordering", "sort_field", "order")
	direction := get.queryParameter("direction", "sort_order", "sort_direction", "sort_dir", "order", "sort")
	byTime := sort == nil || sort == direction // a list without a choice is in the order of creation
	if sort != nil {
		choices := shapeOf(sort.Schema)
		if value := choices.enumValue(append(newest, "newest")...); value != "" {
			r.setQuery(sort.Name, jqString(value))
			return
		}
		if order := get.queryParameter("order_by"); order != nil && sort == direction {
			sort, choices = order, shapeOf(order.Schema)
		}
		if value := choices.enumValue(slices.Concat(creationTimes, []string{"createdAt", "id"})...); value != "" && direction != nil && sort != direction {
			r.setQuery(sort.Name, jqString(value))
			byTime = true
		}
	}
	if direction == nil || !byTime {
		return
	}
	if value := shapeOf(direction.Schema).enumValue("desc", "descending"); value != "" {
		r.setQuery(direction.Name, jqString(value))
	}
}

// listRecent leaves out what is more than a day older than the send, which allows for a server's clock that is off.
func (r *request) listRecent(get *endpoint) {
	p := get.queryParameter("since", "created_after", "created_since", "created_at_min", "updated_after", "updated_since", "modified_since")
	if p != nil && !r.hasQuery(p.Name) && strings.EqualFold(shapeOf(p.Schema).schema.Format, "date-time") {
		r.setQuery(p.Name, "$sent_at | strings | fromdate - 86400 | todate")
	}
}
