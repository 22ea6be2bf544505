package console

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
)

type taskPage struct {
	frame
	wire.Verdict
	Place place

	// Outcome is what has become of the reader's decision. It is updated with the rest of the page.
	Outcome notice
	// Refusal says why their decision was not stored, and Note is what they had typed. Both stay in view.
	Refusal notice
	Note    string
	// Moved is true if the task has changed since an open page showed it.
	Moved bool
	// Stored holds the decisions that no worker has applied yet.
	Stored []event
	// Flow is set if something holds the target's writes.
	Flow *flow.Status

	Choices []choice
	// ChoicesAt is set in place of Choices when an open page's task has come to wait for a person.
	ChoicesAt string
	// AsksID is true if "Written" can name a resource, and OffersForce once such a name was refused.
	AsksID, OffersForce bool
	NamedID             string
	// Excluded were the Candidates of earlier reviews.
	Candidates, Excluded []string

	// Request is what goes out. If it cannot be made, NoRequest says why and Intent stands in.
	Request           *target.Request
	NoRequest, Intent string
	// Call stands in for the intent, if the proxy or wrap has made the task.
	Call        *callView
	Expires     time.Time
	Comparisons []*comparison
	Check       *operators.Verification
	// Shown says which request and which resource the page has, so that an approval covers those.
	Shown string

	Dependencies []operators.Dependency
	// FirstFailure is the task at the start of a longer chain that has rejected this one.
	FirstFailure *operators.Dependency
	// Behind wait for this task. Dependents are rejected unless it is confirmed, and Rejected have been.
	Behind, Dependents, Rejected operators.Related
	Timeline                     []event

	item operators.TaskWithDecisions
}

// NotBefore is the earliest time for an active task's next request, while that lies ahead. It can be long
// after the end of the target's hold, since the task that was told to wait does so in full.
func (p *taskPage) NotBefore() time.Time {
	if t := p.item.Record; t != nil && p.Status.Active() && time.Now().Before(t.NotBefore) {
		return t.NotBefore
	}
	return time.Time{}
}

// FailedLooks counts an active task's lookups and reads that have failed in a row. Its timeline has one line for them all.
func (p *taskPage) FailedLooks() int {
	if t := p.item.Record; t != nil && p.Status.Active() {
		return t.ObserveFailures
	}
	return 0
}

// Checkable reports whether "Check now" has anything to compare.
func (p *taskPage) Checkable() bool { return operators.Comparable(p.item.Kind(), p.Verdict) }

// Waits reports whether the task waits for a person.
func (p *taskPage) Waits() bool { return !p.Final && !p.Status.Active() }

// FormPath is the address of one of the page's forms.
func (p *taskPage) FormPath(name string) string { return p.Place.in("/tasks/"+p.Task+"/"+name, nil) }

// Path is the address of the page without any banner.
func (p *taskPage) Path() string { return p.Place.taskPath(p.Task, nil) }

// IsToolCall reports whether the request goes to an MCP server.
func (p *taskPage) IsToolCall() bool { return p.Request.Method == "CALL" }

// IsLong reports whether the request fills many screens, so that the decision is far away on a narrow one.
func (p *taskPage) IsLong() bool { return p.Request != nil && len(p.Request.Body) > 4000 }

// HidesText reports whether the request has invisible characters, whose marks are easy to miss.
func (p *taskPage) HidesText() bool {
	return slices.ContainsFunc(append(slices.Collect(maps.Values(p.Request.Header)), p.Request.URL, p.Request.Body), hasHidden)
}

// TargetFailed reports whether the problem is the target's. The worker's own are in the summary.
func (p *taskPage) TargetFailed() bool {
	own := []wire.Reason{wire.InvalidIntent, wire.KeyReused, wire.NotAllowed, wire.QuotaExceeded, wire.DependencyFailed, wire.PossibleDuplicate}
	return p.Problem != nil && !slices.Contains(own, p.Reason) && p.Problem.Title != task.DamageProblem
}

func (c *Console) task(v *visit) error {
	page, err := c.describe(v, v.URL.Query().Get("decided"))
	if err != nil {
		return err
	}
	page.NamedID = v.URL.Query().Get("id")
	return c.render(v, http.StatusOK, "task", page)
}

// alerts updates a page that has a decision on it. Such a page never changes under its reader, apart
// from the banners that say what has happened since. This does not read the target.
func (c *Console) alerts(v *visit) error {
	page, err := c.startTaskPage(v, v.URL.Query().Get("decided"))
	if err != nil {
		return err
	}
	revision, _ := strconv.Atoi(v.URL.Query().Get("revision"))
	page.Moved, page.Source, page.Refresh = page.item.Outdates(revision), v.URL.RequestURI(), 2
	return c.render(v, http.StatusOK, "alerts", page)
}

// startTaskPage starts a task's page with what the store alone can tell. Decided is the id of the decision
// that the reader has just made, if any.
func (c *Console) startTaskPage(v *visit, decided string) (*taskPage, error) {
	item, err := c.decider.GetWithDecisions(v.Context(), v.PathValue("task"))
	if err != nil {
		return nil, err
	}
	page := &taskPage{frame: frame{Title: nameOf(item.Verdict), Section: "tasks"}, Verdict: item.Verdict, item: item, Stored: storedEvents(item.Stored)}
	page.Outcome = outcomeOf(item, decided, v.person.Name)
	if item.Discardable() {
		page.Section = "dead-letters"
	} else if page.Waits() {
		page.Section = "inbox"
	}
	page.Place, err = c.locate(v, item.Item)
	if err == nil && !page.Final {
		page.Flow, err = c.holdOn(v, page.Target)
	}
	page.NextTask = page.Place.in("/next", url.Values{"task": {page.Task}})
	return page, err
}

// describe makes a task's whole page.
func (c *Console) describe(v *visit, decided string) (*taskPage, error) {
	page, err := c.startTaskPage(v, decided)
	if err != nil {
		return nil, err
	}
	item := page.item
	page.Candidates, page.Excluded = item.Candidates(), item.Excluded()
	page.Timeline = timeline(item.Verdict)

	plan := c.addRequest(v, page)
	page.Choices = choices(item, plan, v.person.Name)
	if v.isUpdate() && page.Waits() {
		// An update must never put Approve where the reader was about to press Cancel.
		page.Choices, page.ChoicesAt = nil, v.URL.RequestURI()
	}
	page.AsksID = plan.Kind != task.Update && plan.Kind != task.Delete
	if refusal := item.Refusal(); refusal != nil && page.Status == wire.NeedsReview {
		page.OffersForce = page.AsksID
		page.Comparisons = append(page.Comparisons, refusedDiff(refusal))
	}

	if err := c.addRelated(v.Context(), page); err != nil {
		return nil, err
	}

	switch {
	case page.Status.Active() || item.Decided() || page.MayRejectMore():
		page.Source, page.Refresh = page.Place.taskPath(page.Task, url.Values{"decided": {decided}}), 1
	case page.Waits() || item.Discardable():
		shown := url.Values{"revision": {strconv.Itoa(page.Revision)}, "decided": {decided}}
		page.Source, page.Refresh = page.Place.in("/tasks/"+page.Task+"/alerts", shown), 2
	}
	return page, nil
}

// rejectionsTake is how long a page waits for the next task of a chain to be rejected.
const rejectionsTake = 10 * time.Second

// MayRejectMore reports whether Rejected may still grow. Workers reject a chain one task at a time, after
// its first task has ended, so the page that follows a decision often comes before the last of them.
func (p *taskPage) MayRejectMore() bool {
	if p.item.Record == nil || !p.Final || p.Status == wire.Confirmed {
		return false
	}
	isRecent := func(v wire.Verdict) bool { return time.Since(v.At) < rejectionsTake }
	return isRecent(p.Verdict) || slices.ContainsFunc(p.Rejected.Verdicts, isRecent)
}

// addRelated adds the tasks that this one waits for or has failed with, and the other way round.
func (c *Console) addRelated(ctx context.Context, page *taskPage) (err error) {
	item := page.item.Item
	if page.Dependencies, err = c.Service.Dependencies(ctx, item); err != nil {
		return err
	}
	if page.FirstFailure, err = c.Service.FirstFailure(ctx, item); err != nil {
		return err
	}
	if page.Rejected, err = c.Service.RejectedWith(ctx, item); err != nil {
		return err
	}
	page.Behind.Verdicts, page.Behind.CutShort, err = c.Service.Behind(ctx, item)
	if err == nil && len(page.Behind.Verdicts) > 0 && len(page.Choices) > 0 {
		page.Dependents, err = c.Service.Dependents(ctx, page.Task)
	}
	return err
}

// addRequest adds what the task sends, and how that compares with what the target holds. It returns the
// zero plan if this worker cannot tell what the task sends.
func (c *Console) addRequest(v *visit, page *taskPage) (plan strategies.Plan) {
	item := page.item.Item
	var preview *operators.Preview
	var err error
	switch {
	case page.Final:
	case item.BodyLost():
		page.NoRequest = "its body was lost with the task's record, and is known again once the agent repeats the intent"
	case item.LacksValues():
		page.NoRequest = "it takes values from tasks that are not confirmed yet"
	default:
		if preview, err = c.preview(item, page); err != nil {
			page.NoRequest = err.Error()
		} else {
			plan = preview.Plan
		}
	}
	switch {
	case page.Request != nil || page.Erased:
	case item.Record != nil && item.Record.IsCall():
		page.Call = c.callOf(page.Target, item.Record.Intent)
	case !page.Final || item.IntentKept():
		page.Intent = pretty(item.Intent)
	}

	// A page that updates every second must not read the target each time.
	if page.Status.Active() || page.item.Decided() {
		preview = nil
	}
	if preview != nil && page.Status == wire.AwaitingApproval && (plan.Kind == task.Update || plan.Kind == task.Delete) {
		var shown *comparison
		shown, page.Resource = change(v.Context(), preview)
		page.Comparisons = append(page.Comparisons, shown)
	} else if len(page.Diff) > 0 {
		page.Comparisons = append(page.Comparisons, mismatch(v.Context(), item, preview))
	}
	if preview != nil && page.Status == wire.AwaitingApproval {
		page.Shown = preview.Shown().Text()
	}
	return plan
}

func (c *Console) preview(item service.Item, page *taskPage) (*operators.Preview, error) {
	preview, err := c.Service.Preview(item)
	if err != nil {
		return nil, err
	}
	request, err := preview.Request()
	if err != nil {
		return nil, err
	}
	page.Request, page.Expires = &request, preview.Intent.ExpiresAt
	if page.IsToolCall() || strings.Contains(request.Header["Content-Type"], "json") {
		request.Body = preview.Secrets.Redact(pretty([]byte(request.Body))) // without its escapes, a secret may now show
	}
	return preview, nil
}

// checkTimeout is how long "Check now" waits for a target. It leaves the request time to make the page.
const checkTimeout = 8 * time.Second

// check reads a confirmed write again. It stores nothing, so a viewer may ask for it too.
func (c *Console) check(v *visit) error {
	checking, cancel := context.WithTimeout(v.Context(), checkTimeout)
	defer cancel()
	found, err := c.Service.Verify(checking, service.Ref{Task: v.PathValue("task")})
	switch {
	case errors.Is(err, operators.ErrNotConfirmed):
		return badRequest("Only a confirmed task can be checked.")
	case err != nil && errors.Is(checking.Err(), context.DeadlineExceeded):
		found = operators.Verification{Outcome: operators.Unknown, Detail: "No worker answered in time.", CheckedAt: time.Now()}
	case err != nil:
		return err
	}
	page, err := c.describe(v, "")
	if err != nil {
		return err
	}
	page.Check, page.Address = &found, v.formPage()
	return c.render(v, http.StatusOK, "task", page)
}
