package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

// An intent that is still queued has no task and no id, so its pages name it by its agent, user and key.

func queuedPath(agent, user, key string) string {
	return withQuery("/queued", keyQuery(agent, user, key))
}

func keyQuery(agent, user, key string) url.Values {
	query := url.Values{"agent": {agent}, "key": {key}}
	if user != "" {
		query.Set("user", user)
	}
	return query
}

func refOf(query url.Values) (service.Ref, error) {
	ref := service.Ref{Agent: query.Get("agent"), User: query.Get("user"), Key: query.Get("key")}
	if !wire.ValidName(ref.Agent) || service.CheckCancelKey(ref.Key) != nil {
		return ref, badRequest("A queued intent is named by its agent and its key.")
	}
	return ref, nil
}

type queuedPage struct {
	frame
	// Verdict has a task's id once the intent has been admitted.
	wire.Verdict
	Intent string
	Flow   *flow.Status
}

// CancelPath is the address of the page's form.
func (p *queuedPage) CancelPath() string {
	return withQuery("/queued/cancel", keyQuery(p.Agent, p.User, p.Key))
}

func (c *Console) findQueued(v *visit) (service.Ref, service.Item, error) {
	ref, err := refOf(v.URL.Query())
	if err != nil {
		return ref, service.Item{}, err
	}
	searching, cancel := context.WithTimeout(v.Context(), requestTimeout/2)
	defer cancel()
	item, err := c.Service.Find(searching, ref)
	if cancelled, ok := errors.AsType[*task.CancelledKey](err); ok {
		err = refusal{http.StatusNotFound, "This key has no task and no queued intent: " + cancelled.By + " has cancelled it, so its intent will not be sent."}
	} else if errors.Is(err, service.ErrNoTask) {
		err = refusal{http.StatusNotFound, "This key has no task and no queued intent. Its intent never came or was invalid, or its task has been removed."}
	}
	return ref, item, err
}

func (c *Console) queued(v *visit) error {
	_, item, err := c.findQueued(v)
	if err != nil {
		return err
	}
	if item.Verdict.Task != "" && !v.isUpdate() {
		return v.redirect(place{}.taskPath(item.Verdict.Task, nil))
	}
	page := &queuedPage{frame: frame{Title: nameOf(item.Verdict), Section: "tasks", Refresh: 2}, Verdict: item.Verdict, Intent: pretty(item.Intent)}
	if page.Flow, err = c.holdOn(v, page.Target); err != nil {
		return err
	}
	return c.render(v, http.StatusOK, "queued", page)
}

// cancelQueued also cancels the task, if the intent has got one since its page was loaded.
func (c *Console) cancelQueued(v *visit) error {
	if err := v.checkNote(); err != nil {
		return err
	}
	ref, _, err := c.findQueued(v)
	if err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(v.Context(), decisionWait)
	defer cancel()
	reply, err := c.Service.Cancel(waiting, ref, v.person.Name, v.note())
	switch {
	case errors.Is(err, service.ErrNotApplied): // the task's page shows the stored decision
		return backToForm(v)
	case err != nil:
		return err
	case !reply.Cancelled:
		return refusal{http.StatusConflict, "It is too late to cancel: the write may have been made."}
	}
	_, item, err := c.findQueued(v)
	if err != nil {
		return err
	}
	if last, _ := lastDecision(item.Verdict.Evidence); last.By != v.person.Name || last.Detail != v.note() {
		return refusal{http.StatusConflict, "It had ended already, without writing. Your decision was not recorded."}
	}
	return backToForm(v)
}

type backlogPage struct {
	frame
	operators.QueuedPage
	operators.Filter
	Rows []row
	// Flow is set if something holds the target's writes.
	Flow *flow.Status
	// More is the address of the next page.
	More string
}

func (c *Console) backlog(v *visit) error {
	query := v.URL.Query()
	filter, err := filterOf(query)
	if err != nil {
		return err
	}
	if filter.Target == "" {
		return badRequest("Open a target's backlog from the overview.")
	}
	from, _ := strconv.ParseUint(query.Get("from"), 10, 64)
	page := &backlogPage{frame: frame{Title: "Queued intents", Section: "tasks"}, Filter: filter}
	if page.QueuedPage, err = c.Service.Queued(v.Context(), filter, from); err != nil {
		return err
	}
	if page.Flow, err = c.holdOn(v, filter.Target); err != nil {
		return err
	}
	page.Rows = rowsOf(page.Verdicts, place{})
	if page.Next != 0 {
		page.More = listFrom(v.URL, strconv.FormatUint(page.Next, 10)).RequestURI()
	}
	return c.render(v, http.StatusOK, "backlog", page)
}
