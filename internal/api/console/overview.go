package console

import (
	"cmp"
	"context"
	"maps"
	"net/http"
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

type overviewPage struct {
	frame
	Period  string
	Periods []string
	// CutAt is where the charts begin, if the period holds more than Most verdicts.
	CutAt time.Time
	Most  int
	// CountsCutShort is true if a queue was too long to count.
	CountsCutShort bool
	Targets        []*targetView
	// Refusal says why a pause or a resume was not applied, and Note is what the person had typed.
	Refusal notice
	Note    string
}

type targetView struct {
	flow.Status
	// The numbers of tasks that wait for people now.
	Approvals, Reviews, DeadLetters int
	// Failure says why the target's writes are failing, if they are and its breaker is closed.
	Failure string
	Chart   *chart
	// Operations is empty if this worker has no profile for the target.
	Operations []operationView

	lastConfirmed time.Time
}

type operationView struct {
	Name string
	profile.Explanation
}

func (c *Console) overview(v *visit) error { return c.showOverview(v, notice{}) }

func (c *Console) showOverview(v *visit, refused notice) error {
	page := &overviewPage{
		frame:  frame{Title: "Overview", Section: "overview", Refresh: 5},
		Period: cmp.Or(v.URL.Query().Get("period"), "24h"), Periods: periods, Most: operators.MaxHistory,
	}
	span, err := duration.Parse(page.Period)
	if err != nil || !slices.Contains(periods, page.Period) {
		return badRequest("%.80q is not a period. Choose 1h, 24h or 30d.", page.Period)
	}
	statuses, err := c.board.Targets(v.Context())
	if err != nil {
		return err
	}
	views, config := map[string]*targetView{}, c.Config()
	for _, status := range statuses {
		views[status.Target] = &targetView{Status: status, Operations: operationsOf(config.Targets[status.Target])}
		page.Targets = append(page.Targets, views[status.Target])
	}

	var reviews map[string]map[wire.Status]int
	var groups []operators.DeadLetterGroup
	var moreReviews, moreLetters bool
	reads, ctx := errgroup.WithContext(v.Context())
	reads.Go(func() (err error) {
		page.CutAt, err = c.drawCharts(ctx, span, views)
		return err
	})
	reads.Go(func() (err error) {
		reviews, moreReviews, err = c.Service.CountReviews(ctx)
		return err
	})
	reads.Go(func() (err error) {
		groups, moreLetters, err = c.Service.Groups(ctx)
		return err
	})
	if err := reads.Wait(); err != nil {
		return err
	}
	page.CountsCutShort = moreReviews || moreLetters
	for name, view := range views {
		view.Approvals, view.Reviews = reviews[name][wire.AwaitingApproval], reviews[name][wire.NeedsReview]
		view.countLetters(groups)
		if err := c.findFailures(v.Context(), view); err != nil {
			return err
		}
	}
	if refused.Title != "" {
		page.Refusal, page.Note, page.Address = refused, v.note(), v.formPage()
		return c.render(v, http.StatusConflict, "overview", page)
	}
	return c.render(v, http.StatusOK, "overview", page)
}

// drawCharts gives each target its chart. If the span holds too many verdicts, it returns where the charts begin.
func (c *Console) drawCharts(ctx context.Context, span time.Duration, views map[string]*targetView) (cutAt time.Time, err error) {
	type verdict struct {
		view   *targetView
		status wire.Status
		at     time.Time
	}
	var history []verdict
	to := time.Now().Truncate(span / chartBars).Add(span / chartBars)
	from := to.Add(-span)
	cutAt, err = c.Service.History(ctx, from, func(target string, status wire.Status, at time.Time) {
		if view := views[target]; view != nil {
			history = append(history, verdict{view, status, at})
		}
	})
	if !cutAt.IsZero() {
		from, to = cutAt, cutAt.Add(max(time.Since(cutAt), chartBars*time.Second))
	}
	for _, view := range views {
		view.Chart = &chart{From: from, To: to}
	}
	for _, h := range history {
		h.view.Chart.add(h.status, h.at)
		if h.status == wire.Confirmed {
			h.view.lastConfirmed = h.at
		}
	}
	return cutAt, err
}

// countLetters also notes a failure if a write has run out of attempts, or was refused for its
// credentials, and none has been confirmed since.
func (t *targetView) countLetters(groups []operators.DeadLetterGroup) {
	since := slices.MaxFunc([]time.Time{t.lastConfirmed, t.Chart.From}, time.Time.Compare)
	for _, g := range groups {
		if g.Target != t.Target || g.Reason == wire.InvalidIntent {
			continue
		}
		t.DeadLetters += g.Count
		if (g.Reason == wire.AttemptsExhausted || g.Reason == wire.Unauthorized) && g.Newest.After(since) && t.Breaker == flow.BreakerClosed {
			since, t.Failure = g.Newest, "No write has been confirmed since its latest dead letter. "+g.Detail
		}
	}
}

// findFailures notes an outage that has met too few tasks to open the breaker.
func (c *Console) findFailures(ctx context.Context, t *targetView) error {
	if t.Backlog == 0 || t.Breaker == flow.BreakerOpen {
		return nil
	}
	failing, err := c.Service.Failing(ctx, t.Target)
	if len(failing) > 0 {
		latest, _ := operators.LastFailure(failing[len(failing)-1])
		t.Failure = "The latest request failed for at least " + count(len(failing), "task") + ": " + cmp.Or(plainCause(latest.Cause, latest.Detail), latest.Outcome) + "."
	}
	return err
}

func operationsOf(t *profile.Target) (views []operationView) {
	if t != nil {
		for _, name := range slices.Sorted(maps.Keys(t.Operations)) {
			views = append(views, operationView{name, t.Operations[name].Explain()})
		}
	}
	return views
}
