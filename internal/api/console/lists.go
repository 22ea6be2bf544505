package console

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

// onlyTasks is the parameter that leaves out the intents that made no task.
const onlyTasks = "only_tasks"

// listPage is a page of tasks, with the filter that picked them.
type listPage struct {
	frame
	operators.Page
	operators.Filter
	OnlyTasks bool
	// Exact holds the tasks whose key is the very text that was searched for, and Rows the others.
	Exact, Rows []row
	// Queued holds the intents with that key which have no task yet. StillSearching is true if there may be more.
	Queued         []row
	StillSearching bool
	// Cancelled is by agent, and says who has cancelled that key before it had a task.
	Cancelled map[string]task.CancelledKey

	Statuses []wire.Status
	Reasons  []wire.Reason
	Targets  []string

	From operators.Position
	url  *url.URL
}

// row is a task in a list.
type row struct {
	wire.Verdict
	place place
}

// Path is the task's address, with the reader's place in the list.
func (r row) Path() string {
	if r.Task == "" {
		return queuedPath(r.Agent, r.User, r.Key)
	}
	return r.place.taskPath(r.Task, nil)
}

func rowsOf(verdicts []wire.Verdict, p place) []row {
	rows := make([]row, len(verdicts))
	for i, v := range verdicts {
		rows[i] = row{v, p}
	}
	return rows
}

func indexOf(rows []row, taskID string) int {
	return slices.IndexFunc(rows, func(r row) bool { return r.Task == taskID })
}

// Filtered reports whether anything was left out on purpose.
func (p *listPage) Filtered() bool { return p.Filter != operators.Filter{} }

// First is the address of the list's first page.
func (p *listPage) First() string { return p.Starting(operators.Position{}) }

// Starting is the address of the same list from another position.
func (p *listPage) Starting(from operators.Position) string {
	if from.IsZero() {
		return listFrom(p.url, "").RequestURI()
	}
	return listFrom(p.url, from.String()).RequestURI()
}

// WithStatus is the address of the same list's first page, for another status or for all.
func (p *listPage) WithStatus(status string) string {
	query := p.url.Query()
	query.Del("from")
	query.Del("status")
	if status != "" {
		query.Set("status", status)
	}
	return withQuery(p.url.Path, query)
}

// viewOf returns the view that an address shows, if it is a list's.
func viewOf(list *url.URL) (view operators.View, isList bool) {
	switch list.Path {
	case "/":
		return operators.Reviews, true
	case "/dead-letters/list":
		return operators.DeadLetters, true
	case "/tasks":
		if list.Query().Has(onlyTasks) {
			return operators.Tasks, true
		}
		return operators.Search, true
	}
	return 0, false
}

// readList reads the page of a list that an address names.
func (c *Console) readList(ctx context.Context, list *url.URL) (page *listPage, err error) {
	view, _ := viewOf(list)
	page = &listPage{url: list, OnlyTasks: view == operators.Tasks}
	if page.From, err = positionOf(list.Query().Get("from")); err != nil {
		return nil, err
	}
	if page.Filter, err = filterOf(list.Query()); err != nil {
		return nil, err
	}
	if page.Page, err = c.Service.Page(ctx, view, page.Filter, page.From); err != nil {
		return nil, err
	}

	// Exact matches head the first page, and are left out of every page's other rows.
	var exact []row
	if page.Key != "" && list.Path == "/tasks" {
		found, err := c.Service.ByKey(ctx, page.Filter, c.agents())
		if err != nil {
			return nil, err
		}
		page.Cancelled = found.Cancelled
		exact = rowsOf(found.Verdicts, place{List: list.RequestURI(), After: operators.Position{}.String()})
	}
	if page.Previous.IsZero() {
		page.Exact = exact
	}
	for i, v := range page.Verdicts {
		if indexOf(exact, v.Task) < 0 {
			page.Rows = append(page.Rows, row{v, place{List: list.RequestURI(), After: page.After[i].String()}})
		}
	}
	return page, nil
}

func filterOf(query url.Values) (f operators.Filter, err error) {
	get := func(name string) string { return strings.TrimSpace(query.Get(name)) }
	f = operators.Filter{Status: wire.Status(get("status")), Reason: wire.Reason(get("reason")), Agent: get("agent"), Target: get("target")}
	if get("q") != "" {
		f.Key = query.Get("q") // a key may begin or end with a space
	}
	f.User = query.Get("user") // so may a user
	switch {
	case f.Status != "" && !slices.Contains(wire.Statuses(), f.Status):
		return f, badRequest("%.80q is not a status.", f.Status)
	case f.Reason != "" && !slices.Contains(wire.Reasons(), f.Reason):
		return f, badRequest("%.80q is not a reason.", f.Reason)
	case f.Check() != nil:
		return f, badRequest("%v.", f.Check())
	}
	if f.Since, err = timeOf(get("since"), "since", 0); err != nil {
		return f, err
	}
	f.Until, err = timeOf(get("until"), "until", time.Minute-1)
	return f, err
}

const minuteLayout = "2006-01-02T15:04"

// timeOf reads a time, which is zero if the text is empty. Rest is added to one that names only a minute.
func timeOf(text, name string, rest time.Duration) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at, nil
	}
	at, err := time.Parse(minuteLayout, strings.TrimSuffix(text, "Z"))
	if err != nil {
		return at, badRequest("%.80q is not a time. Write %s in UTC, like 2026-01-05T14:30Z.", text, name)
	}
	return at.Add(rest), nil
}

// minute writes a time as filterOf reads it.
func minute(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(minuteLayout)
}

func (c *Console) inbox(v *visit) error {
	return c.showQueue(v, "inbox", frame{Title: "Inbox", Section: "inbox", Refresh: 2})
}

func (c *Console) letters(v *visit) error {
	return c.showQueue(v, "letters", frame{Title: "Dead letters", Section: "dead-letters", Refresh: 5})
}

func (c *Console) showQueue(v *visit, template string, f frame) error {
	page, err := c.readList(v.Context(), v.URL)
	if err != nil {
		return err
	}
	page.frame = f
	page.NextTask = place{List: v.URL.RequestURI()}.in("/next", nil)
	return c.render(v, http.StatusOK, template, page)
}

func (c *Console) search(v *visit) error {
	id := strings.ToLower(strings.TrimSpace(v.URL.Query().Get("q")))
	if _, isID := task.RecordKeyOf(id); isID {
		// A key may look like an id, so one that names no task is still searched for.
		if _, err := c.Service.Get(v.Context(), service.Ref{Task: id}); err == nil {
			return v.redirect(place{}.taskPath(id, nil))
		} else if !errors.Is(err, service.ErrNoTask) {
			return err
		}
	}
	page, err := c.readList(v.Context(), v.URL)
	if err != nil {
		return err
	}
	page.frame = frame{Title: "Tasks", Section: "tasks"}
	page.Statuses, page.Reasons, page.Targets = wire.Statuses(), wire.Reasons(), slices.Sorted(maps.Keys(c.Config().Targets))
	if page.Key != "" && page.From.IsZero() && !page.OnlyTasks {
		queued, cutShort, err := c.Service.QueuedByKey(v.Context(), page.Filter)
		if err != nil {
			return err
		}
		page.Queued, page.StillSearching = rowsOf(queued, place{}), cutShort
	}
	return c.render(v, http.StatusOK, "search", page)
}

func (c *Console) agents() (names []string) {
	for _, m := range c.Config().Access {
		if m.Role == config.RoleAgent {
			names = append(names, m.Name)
		}
	}
	return names
}
