package console

import (
	"cmp"
	"maps"
	"net/url"
	"slices"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
)

// place is where a person is in a list. It travels in the addresses of task pages and their forms,
// so that "back" and "next" still work after the task has left the list.
type place struct {
	// List is the list's address, with its filter and page.
	List string
	// After is the position just after the task, in that list.
	After string
}

func placeOf(query url.Values) (p place) {
	p.After = query.Get("after")
	if query.Has("list") {
		p.List = localPath(query.Get("list"))
	}
	return p
}

// in returns an address with the place, and any further parameters, in its query.
func (p place) in(path string, more url.Values) string {
	query := url.Values{"list": {p.List}, "after": {p.After}}
	maps.Copy(query, more)
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return withQuery(path, query)
}

func (p place) taskPath(id string, more url.Values) string {
	return p.in("/tasks/"+url.PathEscape(id), more)
}

func (p place) list() *url.URL {
	list, _ := url.ParseRequestURI(cmp.Or(p.List, "/")) // localPath has parsed it
	return list
}

// ListName names the list for the link that leads back to it.
func (p place) ListName() string {
	names := map[string]string{"/": "Inbox", "/dead-letters/list": "Dead letters", "/tasks": "Tasks"}
	return cmp.Or(names[p.list().Path], "Back")
}

// locate completes the place of a task that waits in a queue. One that was opened by a bare link gets its queue as its list.
func (c *Console) locate(v *visit, item service.Item) (p place, err error) {
	p, waiting := placeOf(v.URL.Query()), item.Verdict
	view, list := operators.Reviews, "/"
	if item.Discardable() {
		view, list = operators.DeadLetters, withQuery("/dead-letters/list", url.Values{"target": {waiting.Target}, "reason": {string(waiting.Reason)}})
	} else if waiting.Status != wire.AwaitingApproval && waiting.Status != wire.NeedsReview {
		return p, nil
	}
	p.List = cmp.Or(p.List, list)
	if shown, isList := viewOf(p.list()); p.After != "" || !isList || shown != view {
		return p, nil
	}
	after, err := c.Service.QueuePosition(v.Context(), waiting)
	if !after.IsZero() {
		p.After = after.String()
	}
	return p, err
}

// next opens the first task after a place in a list. At the end it shows the list.
func (c *Console) next(v *visit) error {
	p := placeOf(v.URL.Query())
	if _, isList := viewOf(p.list()); !isList {
		p = place{}
	}
	rest, err := c.readList(v.Context(), listFrom(p.list(), p.After))
	if err != nil {
		return err
	}
	// Exact matches all have the start of the list as their position, so the task itself may come again.
	rows := slices.Concat(rest.Exact, rest.Rows)
	if i := indexOf(rest.Exact, v.URL.Query().Get("task")); i >= 0 {
		rows = rows[i+1:]
	}
	switch {
	case len(rows) == 0 && rest.CutShort:
		return v.redirect(rest.url.RequestURI())
	case len(rows) == 0:
		return v.redirect(rest.First())
	}

	// The way back leads to the page that the person came from, for as long as the task is on that page.
	following := rows[0]
	cameFrom, err := c.readList(v.Context(), p.list())
	if err != nil {
		return err
	}
	if indexOf(slices.Concat(cameFrom.Exact, cameFrom.Rows), following.Task) >= 0 {
		following.place.List = cameFrom.url.RequestURI()
	}
	return v.redirect(following.Path())
}

// listFrom is the address of the same list from another position, or from its start if that is empty.
func listFrom(list *url.URL, position string) *url.URL {
	query := list.Query()
	query.Del("from")
	if position != "" {
		query.Set("from", position)
	}
	return &url.URL{Path: list.Path, RawQuery: query.Encode()}
}

func positionOf(text string) (operators.Position, error) {
	position, err := operators.ParsePosition(cmp.Or(text, "0"))
	if err != nil {
		return position, badRequest("%.80q is no place in a list. Start again from its first page.", text)
	}
	return position, nil
}
