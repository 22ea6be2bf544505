package console

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/service/operators"
)

var anyTag = regexp.MustCompile(`<[^>]*>`)

// overviewText is what the overview of one target, "blog", says about the last day.
func overviewText(t *testing.T, census operators.Census) string {
	t.Helper()
	c := &Console{Options: Options{Config: func() *config.Config { return &config.Config{} }}}
	templates, err := c.parseTemplates()
	if err != nil {
		t.Fatal(err)
	}
	page := &overviewPage{Targets: []*targetView{{Status: flow.Status{Target: "blog", Served: true}}}}
	page.count(census, nil, 24*time.Hour)
	var out strings.Builder
	if err := templates.ExecuteTemplate(&out, "overview.html", page); err != nil {
		t.Fatal(err)
	}
	return anyTag.ReplaceAllString(out.String(), "")
}

func TestOverviewSaysWhatItDidNotCount(t *testing.T) {
	t.Parallel()
	now := time.Now().UTC().Truncate(time.Second)
	after := func(at time.Time) string { return at.Add(time.Second).Format("Jan 2, 15:04:05 UTC") }
	hourAgo, weekAgo := now.Add(-time.Hour), now.Add(-7*24*time.Hour)
	tasks := map[string]operators.CountedTask{
		"a": {Target: "blog", Status: wire.Pending, ChangedAt: now},
		"b": {Target: "blog", Status: wire.DeadLetter},
	}
	const uncounted = "older pending and submitted tasks are not counted"
	for name, c := range map[string]struct {
		census     operators.Census
		says, omit []string
	}{
		"all is counted": {
			says: []string{"no unfinished task"},
			omit: []string{"partial", uncounted},
		},
		"cut within the period": {
			census: operators.Census{Since: hourAgo},
			says:   []string{"before " + after(hourAgo) + " are left out", uncounted, "No task has changed since " + after(hourAgo)},
			omit:   []string{"no unfinished task"},
		},
		"cut before the period": {
			census: operators.Census{Since: weekAgo, Tasks: tasks},
			says:   []string{"before " + after(weekAgo) + " are left out", uncounted, "at least 1 pending"},
			omit:   []string{"at least 1 dead letter"},
		},
		"the queues are cut too": {
			census: operators.Census{Since: hourAgo, QueuesCutShort: true, Tasks: tasks},
			says:   []string{"at least 1 dead letter"},
		},
		"the queues are cut before this target's entries": {
			census: operators.Census{Since: hourAgo, QueuesCutShort: true},
			says:   []string{"more may wait"},
			omit:   []string{"no task waits", "no unfinished task"},
		},
	} {
		text := overviewText(t, c.census)
		for _, want := range c.says {
			if !strings.Contains(text, want) {
				t.Errorf("%s: the page lacks %q", name, want)
			}
		}
		for _, untrue := range c.omit {
			if strings.Contains(text, untrue) {
				t.Errorf("%s: the page says %q", name, untrue)
			}
		}
	}
}
