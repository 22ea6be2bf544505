package console

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/consumer/flow"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	// maxGroups bounds the page, since agents can make up any number of unknown targets.
	maxGroups     = 200
	maxCauses     = 8
	maxDependents = 8
)

type groupsPage struct {
	frame
	Groups   []operators.DeadLetterGroup
	CutShort bool
	Running  []kv.Batch
	// Discarded is true just after an invalid intent was discarded, which has no task to show that on.
	Discarded bool
}

func (c *Console) groups(v *visit) (err error) {
	page := &groupsPage{frame: frame{Title: "Dead letters", Section: "dead-letters", Refresh: 5}, Discarded: v.URL.Query().Has("discarded")}
	if page.Running, err = c.Service.RunningBatches(v.Context()); err != nil {
		return err
	}
	if page.Groups, page.CutShort, err = c.Service.Groups(v.Context()); err != nil {
		return err
	}
	if len(page.Groups) > maxGroups {
		page.Groups, page.CutShort = page.Groups[:maxGroups], true
	}
	return c.render(v, http.StatusOK, "groups", page)
}

// verbs has the actions that a group can get, as they are written on a button.
var verbs = map[task.Action]string{task.Replay: "Replay", task.Discard: "Discard"}

// batchOf reads which action is asked for, on which group.
func batchOf(form url.Values) (kv.Batch, error) {
	b := kv.Batch{Action: task.Action(form.Get("action")), Target: form.Get("target"), Reason: wire.Reason(form.Get("reason"))}
	switch {
	case verbs[b.Action] == "" || !wire.ValidName(b.Target) || !slices.Contains(wire.Reasons(), b.Reason):
		return b, badRequest("Replay or discard a group of dead letters from their page: this names none.")
	case b.Action == task.Replay && b.Reason == wire.InvalidIntent:
		return b, badRequest("An invalid intent is never replayed. Its agent must correct it and send it again.")
	}
	return b, nil
}

type confirmPage struct {
	frame
	kv.Batch
	Verb string
	// Counted is when the newest of the counted letters was stored. Later ones are not part of the batch.
	Counted  time.Time
	CutShort bool
	// Causes are the most frequent ones, and OtherCauses counts the letters that have none of them.
	Causes      []causeCount
	OtherCauses int
	Flow        *flow.Status
	// Dependents are the tasks that a discard would reject too.
	Dependents operators.Related
}

// FirstDependents are those that the page names.
func (p *confirmPage) FirstDependents() []wire.Verdict {
	return p.Dependents.Verdicts[:min(len(p.Dependents.Verdicts), maxDependents)]
}

type causeCount struct {
	Cause string
	Count int
}

// confirm asks before a batch is started. While one runs on the group, it shows that one instead.
func (c *Console) confirm(v *visit) error {
	b, err := batchOf(v.URL.Query())
	if err != nil {
		return err
	}
	running, err := c.Service.RunningBatches(v.Context())
	if err != nil {
		return err
	}
	for _, other := range running {
		if other.Target == b.Target && other.Reason == b.Reason {
			return c.showProgress(v, other.ID, true)
		}
	}
	letters, cutShort, err := c.Service.Letters(v.Context(), b.Target, b.Reason)
	if err != nil {
		return err
	}
	// The id is chosen here, so that a form that is sent twice starts one batch.
	b.ID, b.Total = rand.Text(), len(letters)
	page := &confirmPage{frame: frame{Title: verbs[b.Action] + " dead letters", Section: "dead-letters"}, Batch: b, Verb: verbs[b.Action], CutShort: cutShort}
	for _, letter := range letters {
		page.Counted = clock.Later(page.Counted, letter.StoredAt.UTC())
	}
	page.Causes, page.OtherCauses = commonCauses(letters)
	if b.Action == task.Replay {
		page.Flow, err = c.holdOn(v, b.Target)
	} else {
		page.Dependents, err = c.Service.DependentsOfLetters(v.Context(), letters)
	}
	if err != nil {
		return err
	}
	return c.render(v, http.StatusOK, "confirm", page)
}

func commonCauses(letters []kv.Letter) (causes []causeCount, others int) {
	counts := map[string]int{}
	for _, letter := range letters {
		counts[letter.Cause]++
	}
	for cause, n := range counts {
		causes = append(causes, causeCount{cause, n})
	}
	slices.SortFunc(causes, func(a, b causeCount) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Cause, b.Cause)) })
	shown := min(len(causes), maxCauses)
	for _, rare := range causes[shown:] {
		others += rare.Count
	}
	return causes[:shown], others
}

func (c *Console) startBatch(v *visit) error {
	b, err := batchOf(v.Form)
	if err = cmp.Or(err, v.checkNote()); err != nil {
		return err
	}
	count, _ := strconv.Atoi(v.PostFormValue("count"))
	counted, err := time.Parse(time.RFC3339Nano, v.PostFormValue("counted"))
	if err != nil || count < 1 {
		return badRequest("Confirm the count first. Nothing was applied.")
	}
	b.By, b.Note = v.person.Name, v.note()
	b.ID = digest(string(b.Action), b.Target, string(b.Reason), counted.String(), v.PostFormValue("batch"), b.Note)
	id, err := c.decider.StartBatch(v.Context(), b, count, counted)
	switch {
	case errors.Is(err, operators.ErrNoLetters):
		return refusal{http.StatusConflict, "Every one of these dead letters has been dealt with since you opened the page. Nothing was started."}
	case err != nil:
		return err
	case id != b.ID:
		return c.showProgress(v, id, true)
	}
	return v.redirect(batchPath(id))
}
