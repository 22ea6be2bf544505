package console

import (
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

// listPage is a page of tasks, with the filter that picked them.
type listPage struct {
	frame
	operators.Page
	operators.Filter
	// Exact holds the tasks whose key is the very text that was searched for.
	Exact []wire.Verdict

	Statuses []wire.Status
	Reasons  []wire.Reason
	Targets  []string

	From operators.Position
	url  *url.URL
}

// row is a task in a list.
type row struct {
	wire.Verdict
	Path string
}

func rowsOf(verdicts []wire.Verdict, list string) []row {
	rows := make([]row, len(verdicts))
	for i, v := range verdicts {
		rows[i] = row{v, place{List: list}.taskPath(v.Task, nil)}
	}
	return rows
}

// Rows gives tasks the links that keep the reader's place in this list.
func (p *listPage) Rows(verdicts []wire.Verdict) []row { return rowsOf(verdicts, p.url.RequestURI()) }

// Filtered reports whether anything was left out on purpose.
func (p *listPage) Filtered() bool { return p.Filter != operators.Filter{} }

// First is the address of the list's first page.
func (p *listPage) First() string { return p.Starting(operators.Position{}) }

// Starting is the address of the same list from another position.
func (p *listPage) Starting(from operators.Position) string {
	query := p.url.Query()
	query.Del("from")
	if !from.IsZero() {
		query.Set("from", from.String())
	}
	return withQuery(p.url.Path, query)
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

func (c *Console) listPage(v *visit, view operators.View, f frame) (page *listPage, err error) {
	page = &listPage{frame: f, url: v.URL}
	page.NextTask = place{List: v.URL.RequestURI()}.in("/next", nil)
	if page.From, err = positionOf(v.URL.Query().Get("from")); err != nil {
		return nil, err
	}
	if page.Filter, err = filterOf(v.URL.Query()); err != nil {
		return nil, err
	}
	page.Page, err = c.Service.Page(v.Context(), view, page.Filter, page.From)
	return page, err
}

func filterOf(query url.Values) (f operators.Filter, err error) {
	get := func(name string) string { return strings.TrimSpace(query.Get(name)) }
	f = operators.Filter{Status: wire.Status(get("status")), Reason: wire.Reason(get("reason")), Agent: get("agent"), Target: get("target")}
	if get("q") != "" {
		f.Key = query.Get("q") // a key may begin or end with a space
	}
	switch {
	case f.Status != "" && !slices.Contains(wire.Statuses(), f.Status):
		return f, badRequest("%.80q is not a status.", f.Status)
	case f.Reason != "" && !slices.Contains(wire.Reasons(), f.Reason):
		return f, badRequest("%.80q is not a reason.", f.Reason)
	case f.Check() != nil:
		return f, badRequest("%v.", f.Check())
	}
	for name, into := range map[string]*time.Time{"since": &f.Since, "until": &f.Until} {
		if text := get(name); text != "" {
			if *into, err = time.Parse(minuteLayout, strings.TrimSuffix(text, "Z")); err != nil {
				return f, badRequest("%.80q is not a time. Write %s in UTC, like 2026-01-05T14:30Z.", text, name)
			}
		}
	}
	if !f.Until.IsZero() {
		f.Until = f.Until.Add(time.Minute - 1) // the whole of that minute
	}
	return f, nil
}

const minuteLayout = "2006-01-02T15:04"

// minute writes a time as filterOf reads it.
func minute(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(minuteLayout)
}

func (c *Console) inbox(v *visit) error {
	page, err := c.listPage(v, operators.Reviews, frame{Title: "Inbox", Section: "inbox", Refresh: 2})
	if err != nil {
		return err
	}
	return c.render(v, http.StatusOK, "inbox", page)
}

func (c *Console) letters(v *visit) error {
	page, err := c.listPage(v, operators.DeadLetters, frame{Title: "Dead letters", Section: "dead-letters", Refresh: 5})
	if err != nil {
		return err
	}
	return c.render(v, http.StatusOK, "letters", page)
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
	page, err := c.listPage(v, operators.Search, frame{Title: "Tasks", Section: "tasks"})
	if err != nil {
		return err
	}
	page.Statuses, page.Reasons, page.Targets = wire.Statuses(), wire.Reasons(), slices.Sorted(maps.Keys(c.Config().Targets))
	if page.Key != "" {
		// Exact matches head the first page, and are left out of every page's other rows.
		exact, err := c.Service.ByKey(v.Context(), page.Filter, c.agents())
		if err != nil {
			return err
		}
		page.Verdicts = slices.DeleteFunc(page.Verdicts, func(found wire.Verdict) bool {
			return slices.ContainsFunc(exact, func(e wire.Verdict) bool { return e.Task == found.Task })
		})
		if page.Previous.IsZero() {
			page.Exact = exact
		}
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
