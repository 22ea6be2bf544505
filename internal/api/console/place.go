package console

import (
	"cmp"
	"maps"
	"net/url"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
)

// place is where a person is in a list. It travels in the addresses of task pages and their forms,
// so that "back" and "next" still work after the task has left the list.
type place struct {
	// List is the list's address, with its filter and page.
	List string
	// After is the position just after the task, in the queue that the list shows.
	After string
}

// queues are the lists that people work through, by path.
var queues = map[string]operators.View{"/": operators.Reviews, "/dead-letters/list": operators.DeadLetters}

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
	if shown, isQueue := queues[p.list().Path]; p.After != "" || !isQueue || shown != view {
		return p, nil
	}
	after, err := c.Service.QueuePosition(v.Context(), waiting)
	if !after.IsZero() {
		p.After = after.String()
	}
	return p, err
}

// next opens the first task after a place that the list's filter matches. At the end it shows the list.
func (c *Console) next(v *visit) error {
	p := placeOf(v.URL.Query())
	if _, isQueue := queues[p.list().Path]; !isQueue {
		p = place{}
	}
	path, query := p.list().Path, p.list().Query()
	filter, err := filterOf(query)
	if err != nil {
		return err
	}
	after, err := positionOf(p.After)
	if err != nil {
		return err
	}
	page, err := c.Service.Page(v.Context(), queues[path], filter, after)
	if err != nil {
		return err
	}
	query.Del("from")
	if !after.IsZero() && (len(page.Verdicts) > 0 || page.CutShort) {
		query.Set("from", p.After)
	}
	if len(page.Verdicts) == 0 {
		return v.redirect(withQuery(path, query))
	}
	return v.redirect(place{List: withQuery(path, query)}.taskPath(page.Verdicts[0].Task, nil))
}

func positionOf(text string) (operators.Position, error) {
	position, err := operators.ParsePosition(cmp.Or(text, "0"))
	if err != nil {
		return position, badRequest("%.80q is no place in a list. Start again from its first page.", text)
	}
	return position, nil
}
