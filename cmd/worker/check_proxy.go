package main

import (
	"fmt"
	"strings"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/config/profile"
)

// describeProxy says which requests to a target's proxy reach which operation. It is empty if there is no proxy.
func describeProxy(t *profile.Target) string {
	if t.Proxy == nil {
		return ""
	}
	var table report.Table
	var keptOut []string
	for _, r := range t.Routes() {
		o := r.Operation
		switch {
		case o == nil && strings.HasPrefix(r.String(), "GET "): // every GET passes
		case o == nil:
			table.Row(requestOf(r), "passes through, as the query "+r.Name())
		case !o.Proxied:
			keptOut = append(keptOut, o.Name)
		case o.Require != nil:
			table.Row(requestOf(r), o.Name+", if its require holds")
		default:
			table.Row(requestOf(r), o.Name)
		}
	}
	table.Row("Any GET, HEAD or OPTIONS", "passes through")
	if t.Proxy.Unlisted == profile.SendUnlisted {
		table.Row("Any other write", "is sent, and not read back")
	} else {
		table.Row("Any other write", `is refused; "unlisted: send" would send it`)
	}

	text := fmt.Sprintf("The proxy of %s listens on %s. Paths are under base_url, and the first line that fits counts.\n%s",
		t.Name, report.Line(t.Proxy.Listen), report.Indent("  ", table.String()))
	if len(keptOut) > 0 {
		text += "  No request reaches " + report.Line(strings.Join(keptOut, ", ")) +
			".\n  An operation with a write.body needs \"proxy: true\", which says that $body is in the API's own format.\n"
	}
	return text + "\n"
}

// requestOf is a route's method and path, without its query.
func requestOf(r *profile.Route) string {
	request, _, _ := strings.Cut(r.String(), "?")
	return strings.TrimSuffix(request, "{") // of a {?name}
}

// proxiedRequests gives, by operation, the requests that reach a target's operations through its proxy.
func proxiedRequests(t *profile.Target) map[string]string {
	requests := map[string]string{}
	for _, r := range t.Routes() {
		if t.Proxy != nil && r.Operation != nil && r.Operation.Proxied {
			requests[r.Name()] = requestOf(r)
		}
	}
	return requests
}
