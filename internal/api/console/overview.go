package console

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/duration"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/service/operators"
)

// periods are the times that the charts can cover.
var periods = []string{"1h", "24h", "30d"}

// maxUnknownTargets bounds the page, since agents can make up any number of them.
const maxUnknownTargets = 20

type overviewPage struct {
	frame
	Period  string
	Periods []string
	// CutAt is set if the store holds too many tasks to count. Of those that last changed before it,
	// only the ones that wait for a person are counted.
	CutAt time.Time
	// CountsCutShort is true if a queue was too long to count.
	CountsCutShort bool
	Targets        []*targetView
	// MoreUnknown counts the unknown targets that have tasks, and no room on the page.
	MoreUnknown int
	// Refusal says why a pause or a resume was not applied, and Note is what the person had typed.
	Refusal notice
	Note    string
}

type targetView struct {
	flow.Status
	// Unknown is true if only tasks name the target: no worker has had its profile, or that has been forgotten.
	Unknown bool
	Chart   *chart
	// InvalidIntents counts those among the dead letters. They are no tasks.
	InvalidIntents int
	// Operations is empty if this worker has no profile for the target.
	Operations []operationView

	// unfinished counts tasks by status. If Partial is true, it may lack active ones that have not changed for long.
	// If QueuesPartial is true, it may lack some that wait for a person too.
	unfinished             map[wire.Status]int
	Partial, QueuesPartial bool
}

type operationView struct {
	Name string
	profile.Explanation
}

// total is a count of tasks, with the address of the list that has just those.
type total struct {
	Status  wire.Status
	Count   int
	AtLeast bool
	Path    string
}

// Says is what follows the number.
func (t total) Says() string {
	switch {
	case t.Status == wire.NeedsReview:
		return "in review"
	case t.Status == wire.DeadLetter && t.Count != 1:
		return "dead letters"
	case t.Status == wire.Conflict && t.Count != 1:
		return "conflicts"
	}
	return statusWords(t.Status)
}

// Now counts the target's tasks that have not ended.
func (t *targetView) Now() (totals []total) {
	for _, status := range charted {
		list := "/tasks"
		if status == wire.AwaitingApproval || status == wire.NeedsReview {
			list = "/"
		}
		if n := t.unfinished[status]; n > 0 {
			path := withQuery(list, url.Values{"target": {t.Target}, "status": {string(status)}})
			totals = append(totals, total{Status: status, Count: n, AtLeast: t.QueuesPartial || t.Partial && status.Active(), Path: path})
		}
	}
	return totals
}

// InPeriod is the chart's legend.
func (t *targetView) InPeriod() []total {
	totals := t.Chart.totals()
	for i, counted := range totals {
		totals[i].Path = withQuery("/tasks", url.Values{
			"target": {t.Target}, "status": {string(counted.Status)}, "since": {t.Chart.From.UTC().Format(time.RFC3339)}, onlyTasks: {"on"},
		})
	}
	return totals
}

func (c *Console) overview(v *visit) error { return c.showOverview(v, notice{}) }

func (c *Console) showOverview(v *visit, refused notice) error {
	page := &overviewPage{
		frame:  frame{Title: "Overview", Section: "overview", Refresh: 5},
		Period: cmp.Or(v.URL.Query().Get("period"), "24h"), Periods: periods,
	}
	span, err := duration.Parse(page.Period)
	if err != nil || !slices.Contains(periods, page.Period) {
		return badRequest("%.80q is not a period. Choose 1h, 24h or 30d.", page.Period)
	}

	var statuses []flow.Status
	var census operators.Census
	var groups []operators.DeadLetterGroup
	reads, ctx := errgroup.WithContext(v.Context())
	reads.Go(func() (err error) {
		statuses, err = c.board.Targets(ctx)
		return err
	})
	reads.Go(func() (err error) {
		census, err = c.Service.Census(ctx)
		return err
	})
	reads.Go(func() (err error) {
		groups, page.CountsCutShort, err = c.Service.Groups(ctx)
		return err
	})
	if err := reads.Wait(); err != nil {
		return err
	}

	profiles := c.Config().Targets
	for _, status := range statuses {
		page.Targets = append(page.Targets, &targetView{Status: status, Operations: operationsOf(profiles[status.Target])})
	}
	page.addUnknownTargets(census, time.Now().Add(-span))
	page.count(census, groups, span)
	if refused.Title != "" {
		page.Refusal, page.Note, page.Address = refused, v.note(), v.formPage()
		return c.render(v, http.StatusConflict, "overview", page)
	}
	return c.render(v, http.StatusOK, "overview", page)
}

// addUnknownTargets adds the targets that only tasks name, if one of those is unfinished or has changed since a time.
func (p *overviewPage) addUnknownTargets(census operators.Census, since time.Time) {
	unknown := map[string]bool{}
	for _, t := range census.Tasks {
		if !t.Status.Final() || t.ChangedAt.After(since) {
			unknown[t.Target] = true
		}
	}
	for _, view := range p.Targets {
		delete(unknown, view.Target)
	}
	names := slices.Sorted(maps.Keys(unknown))
	shown := min(len(names), maxUnknownTargets)
	for _, name := range names[:shown] {
		p.Targets = append(p.Targets, &targetView{Status: flow.Status{Target: name}, Unknown: true})
	}
	p.MoreUnknown = len(names) - shown
}

// count gives each target its counts, and its chart over a span of time.
func (p *overviewPage) count(census operators.Census, groups []operators.DeadLetterGroup, span time.Duration) {
	to := time.Now().Truncate(span / chartBars).Add(span / chartBars)
	from := to.Add(-span)
	if !census.Since.IsZero() {
		p.CutAt = census.Since.Truncate(time.Second).Add(time.Second) // links have whole seconds
	}
	if p.CutAt.After(from) {
		from = p.CutAt
		to = from.Add(max(time.Since(from), chartBars*time.Second))
	}
	p.CountsCutShort = p.CountsCutShort || census.QueuesCutShort

	views := map[string]*targetView{}
	for _, view := range p.Targets {
		view.Chart = &chart{From: from, To: to}
		view.unfinished = map[wire.Status]int{}
		view.Partial, view.QueuesPartial = !p.CutAt.IsZero(), census.QueuesCutShort
		views[view.Target] = view
	}
	for _, t := range census.Tasks {
		view := views[t.Target]
		if view == nil {
			continue
		}
		if !t.Status.Final() {
			view.unfinished[t.Status]++
		}
		if !t.ChangedAt.Before(from) {
			view.Chart.add(t.Status, t.ChangedAt)
		}
	}
	for _, group := range groups {
		if view := views[group.Target]; view != nil && group.Reason == wire.InvalidIntent {
			view.InvalidIntents = group.Count
		}
	}
}

func operationsOf(t *profile.Target) (views []operationView) {
	if t != nil {
		for _, name := range slices.Sorted(maps.Keys(t.Operations)) {
			views = append(views, operationView{name, t.Explain(name)})
		}
	}
	return views
}
