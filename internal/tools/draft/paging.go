package draft

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

const (
	// usualLargestPage is asked for where a document names no maximum. Most APIs allow it, and the others give less.
	usualLargestPage = 100
	// usualSmallestCap is the least to which an API is taken to cut that.
	usualSmallestCap = 20
	// linkedNext is true of a response whose Link header names a next page.
	linkedNext = `($headers.link // "" | test("rel=\"?next"))`
	// unknownNext stands for a page that cannot be asked for.
	unknownNext = "{}"
	// queryOfAddress turns an address into the object of its query's values.
	queryOfAddress = `split("?")[1] | split("&") | map(capture("(?<key>[^=]*)=?(?<value>.*)") | map_values(gsub("[+]"; " ") | @urid)) | from_entries`
)

var (
	sizeParams   = []string{"per_page", "page_size", "pagesize", "perpage", "limit", "max_results", "page_limit", "count", "max", "size", "top"}
	cursorParams = []string{"cursor", "page_token", "next_token", "next_page_token", "start_cursor", "page_cursor", "continue", "continuation_token", "marker", "after", "page_after"}
	cursorFields = []string{"next_cursor", "next_page_token", "next_token", "next_marker", "continue", "continuation_token", "end_cursor", "after", "cursor"}
	addressNames = []string{"next_page_uri", "next_page_url", "next_url", "next_link", "odata_next_link", "next_href", "next", "next_page"}
)

// paging says how a list goes on.
type paging struct {
	// size is the parameter for the size of a page, or nil. A page with fewer than full items is the last.
	size          *openapi3.Parameter
	largest, full int
	// more is true of a page after which there may be another. It is empty for a list that has no pages.
	more string
	// next gives the query values of the next page. It is empty if the Link header names that.
	next string
	// stable is true if the pages follow a cursor.
	stable bool
}

func pagingOf(get *endpoint) paging {
	p := pageSizes(get)
	list := listOf(get)
	if get.hasResponseHeader("200", "Link") {
		p.more = linkedNext
		return p
	}
	length := "(" + list.path + " | length)"
	more := fmt.Sprintf("%s >= %d or %s", length, p.full, linkedNext)
	if flag := get.response.spelled("has_more", "has_next", "has_next_page", "more"); get.response.field(flag).is("boolean") {
		more = jqPath(".", flag) + " == true"
	}

	cursorParam := get.queryParameter(cursorParams...)
	cursor, hasCursor := pageField(get, list, cursorFields)
	address, hasAddress := pageField(get, list, addressNames)
	afterID, id := get.queryParameter("starting_after"), shapeOf(list.items).find(idNames...)
	page := get.queryParameter("page", "page_number", "page_no", "page_num")
	offset := get.queryParameter("offset", "start_at", "skip", "start_index", "page_offset", "first", "start")
	switch {
	case cursorParam != nil && hasCursor:
		p.more, p.next, p.stable = isGiven(cursor), "{"+jqKey(cursorParam.Name)+": "+cursor.path+"}", true
	case hasAddress && (cursorParam == nil || address.schema.Format == "uri" || address.name() != "next"):
		p.more, p.next = isGiven(address), "("+address.path+" | "+queryOfAddress+")"
	case hasAddress:
		p.more, p.next, p.stable = isGiven(address), "{"+jqKey(cursorParam.Name)+": "+address.path+"}", true
	case afterID != nil && id != "":
		p.more, p.next, p.stable = more, "{"+jqKey(afterID.Name)+": "+jqPath(list.path+"[-1]", id)+"}", true
	case page != nil:
		p.more, p.next = more, advance(page, firstPage(page), "1")
	case offset != nil && shapeOf(offset.Schema).is("integer", "number"):
		p.more, p.next = more, advance(offset, 0, length)
	case p.size != nil || cursorParam != nil || offset != nil:
		// The document does not say how to go on, and a first page must not pass for the whole list.
		p.more, p.next = more, unknownNext
	}
	return p
}

func pageSizes(get *endpoint) paging {
	p := paging{size: get.queryParameter(sizeParams...), full: 1}
	if p.size == nil {
		return p
	}
	kind := shapeOf(p.size.Schema).schema
	p.largest, p.full = usualLargestPage, usualSmallestCap
	if kind.Max != nil && *kind.Max >= 1 {
		p.largest = int(min(*kind.Max, usualLargestPage))
		p.full = p.largest
	} else if usual, ok := kind.Default.(float64); ok && usual >= 1 {
		p.full = int(min(usual, usualLargestPage))
	}
	return p
}

func (p paging) askForLargest(r *request) {
	if p.size != nil {
		r.setQuery(p.size.Name, strconv.Itoa(p.largest))
	}
}

// pageField finds a text beside a list that leads to the next page.
func pageField(get *endpoint, list place, names []string) (found place, ok bool) {
	if list.path == "." {
		return found, false
	}
	whole(get.response).nested(2, func(at place) bool {
		name := at.first(names, func(s shape) bool { return s.is("string") })
		if name == "" && hasWord(at.name(), "next") { // as in {"next_page": {"uri": …}}
			name = at.first([]string{"uri", "url", "href", "link"}, func(s shape) bool { return s.is("string") && slices.Contains(names, "next") })
		}
		if name != "" && !strings.Contains(strings.ToLower(at.name()), "prev") {
			found, ok = at.member(name), true
		}
		return ok
	})
	return found, ok
}

func isGiven(field place) string { return "(" + field.path + ` // "") != ""` }

// firstPage is the number of the page that a request without one gets. If the document does not say, it is
// taken to be 0: where it is 1, that page is then read twice, but none is left out.
func firstPage(page *openapi3.Parameter) int {
	kind := shapeOf(page.Schema).schema
	if kind.Default == float64(1) || kind.Min != nil && *kind.Min == 1 || strings.Contains(page.Description, "1-based") {
		return 1
	}
	return 0
}

// advance adds a step to the value that the last request had for a parameter.
func advance(p *openapi3.Parameter, start int, step string) string {
	return fmt.Sprintf("{%s: ((%s // %d | tonumber) + %s)}", jqKey(p.Name), jqPath("$query", p.Name), start, step)
}
