package console

import (
	"net/http"
	"net/url"
	"strconv"

	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

func batchPath(id string) string { return "/dead-letters/jobs/" + url.PathEscape(id) }

type progressPage struct {
	frame
	operators.Progress
	// Instead is true if the person asked for a new batch, and is shown the one that runs on the group.
	Instead bool
	// Note is what they had typed for it.
	Note  string
	Flow  *flow.Status
	Lines []stateLine

	// Rows is a page of the letters in the state Shown, and More is the address of the next page.
	Shown operators.LetterState
	Rows  []row
	More  string
}

// stateLine is one line of a batch's tally.
type stateLine struct {
	State      operators.LetterState
	Says, Tone string
	Count      int
}

var stateLines = []stateLine{
	{State: operators.LetterWritten, Says: "confirmed", Tone: "good"},
	{State: operators.LetterDiscarded, Says: "discarded", Tone: "rejected"},
	{State: operators.LetterBack, Says: "back among the dead letters", Tone: "bad"},
	{State: operators.LetterFailed, Says: "failed again, and dealt with by a later decision", Tone: "bad"},
	{State: operators.LetterNotWritten, Says: "ended without being confirmed", Tone: "bad"},
	{State: operators.LetterInInbox, Says: "waiting for a person", Tone: "unsure"},
	{State: operators.LetterUnderWay, Says: "under way", Tone: "person"},
	{State: operators.LetterQueued, Says: "queued for a worker", Tone: "person"},
	{State: operators.LetterSkipped, Says: "skipped: dealt with by someone else, or damaged", Tone: "rejected"},
	{State: operators.LetterForgotten, Says: "no longer on record", Tone: "rejected"},
	{State: operators.LetterUntouched, Says: "not started", Tone: "rejected"},
}

// Heading says how the batch stands. It is done only when every write has an outcome.
func (p *progressPage) Heading() string {
	switch {
	case p.StoppedBy != "" && !p.Ended:
		return "Stopping…"
	case p.Ended && p.Claimed < p.Total:
		return "Stopped"
	case !p.Settled():
		return verbs[p.Action] + "ing…"
	case p.Action == task.Replay && p.Complete():
		return "Done: " + number(p.InState[operators.LetterWritten]) + " of " + number(p.Total) + " confirmed"
	}
	return "Done"
}

// Complete reports whether the store still tells what became of every letter. If not, no total is given.
func (p *progressPage) Complete() bool { return p.InState[operators.LetterForgotten] == 0 }

// Queued counts the decisions that have yet to be applied, which stopping does not take back.
func (p *progressPage) Queued() int { return p.InState[operators.LetterQueued] }

// Handled counts the letters that workers have nothing more to do for.
func (p *progressPage) Handled() int {
	return p.Claimed - p.Queued() - p.InState[operators.LetterUnderWay]
}

func (c *Console) progress(v *visit) error { return c.showProgress(v, v.PathValue("job"), false) }

func (c *Console) showProgress(v *visit, id string, instead bool) error {
	progress, err := c.decider.Progress(v.Context(), id)
	if err != nil {
		return err
	}
	page := &progressPage{frame: frame{Title: verbs[progress.Action] + " dead letters", Section: "dead-letters"}, Progress: progress}
	status := http.StatusOK
	if instead {
		page.Instead, page.Note, page.Address = true, v.note(), batchPath(id)
	}
	if instead && v.Method == http.MethodPost {
		status = http.StatusConflict
	}
	if !progress.Settled() {
		page.Refresh = 1
		if page.Flow, err = c.holdOn(v, progress.Target); err != nil {
			return err
		}
	}
	for _, line := range stateLines {
		line.Count = progress.InState[line.State]
		if line.Count > 0 {
			page.Lines = append(page.Lines, line)
		}
	}
	page.Shown = operators.LetterState(v.URL.Query().Get("show"))
	if page.Shown != "" {
		from, _ := strconv.Atoi(v.URL.Query().Get("from"))
		letters, next, err := c.decider.LettersIn(v.Context(), progress, page.Shown, from)
		if err != nil {
			return err
		}
		page.Rows = rowsOf(letters, place{List: v.URL.RequestURI()})
		if next > 0 {
			page.More = withQuery(batchPath(id), url.Values{"show": {string(page.Shown)}, "from": {strconv.Itoa(next)}})
		}
	}
	return c.render(v, status, "progress", page)
}

func (c *Console) stopBatch(v *visit) error {
	if err := c.decider.StopBatch(v.Context(), v.PathValue("job"), v.person.Name); err != nil {
		return err
	}
	return backToForm(v)
}
